"""The unit of a sweep's work, as it is planned and stored."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from qsweep.spec.file.model import SweepSpec
from qsweep.spec.file.race import RaceRound
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.schedules import Convergence

Phase = Literal["search", "confirm", "race"]


class Trial(BaseModel, frozen=True, serialize_by_alias=True):
    """One configuration, on one env, for a group of seeds.

    A configuration has several trials on one env under `seeds_per_trial`, or after more seeds
    were added. Its `confirm` and `race` trials use seeds that no `search` trial has.
    """

    id: str
    config_id: str  # c000, c001, ...
    label: str  # the swept settings in a few words
    method: str | None = None  # None in a sweep without `methods`
    algorithm: str
    phase: Phase = "search"
    race: RaceRound | None = None
    held_out: bool = False  # whether it was planned under `test`
    steps: int | None = None  # those of that `test`
    env: EnvSpec
    seeds: tuple[int, ...]
    config: dict[str, Any]  # the sweep file's `config` with every domain drawn
    resolved: dict[str, Any]  # the same with the algorithm's defaults filled in
    # The settings that were left to the env to decide, as they stood before: {"encoder": "auto"}
    left_open: dict[str, Any] = {}
    # What varies in the sweep, by dotted name. A choice among mappings is text, and the domains
    # inside the chosen one follow: {"step_size": "polynomial(power=0.6)", "step_size.power": 0.6}
    swept: dict[str, Any]
    draws: dict[str, float] = {}  # what each domain drew, for the searcher to learn from
    spared_by_optuna: bool = False  # its method has nothing to sample, and runs its grid
    convergence: Convergence | None = Field(None, alias="verdict")
    facts: dict[str, str] = {}
    notes: tuple[str, ...] = ()  # what planning found: a habit of the env, say
    memory_bytes: int = 0

    @property
    def settings(self) -> dict[str, Any]:
        """Those of its configuration, which are the same on every env."""
        return self.resolved | self.left_open

    def is_asked_for(self, spec: SweepSpec) -> bool:
        """False for one on fresh seeds under another `test` than the sweep has now."""
        if self.phase == "search" or not spec.test:
            return not self.held_out
        return self.held_out and self.steps == spec.test.steps and self.env in spec.as_tested.env

    @property
    def title(self) -> str:
        label = f"{self.method}: {self.label}" if self.method else self.label
        return f"{self.config_id} {label} on {self.env.label}"
