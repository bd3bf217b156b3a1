"""`until`: a race on fresh seeds, and what each of its trials stores. See docs/racing.md."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from qsweep.stats.samples import Aggregate
from qsweep_algos.fields import MAX_SEEDS, Count, Model, Positive

ScaleKind = Literal["human", "table", "range", "none"]


class Until(Model):
    max_seeds: Annotated[Count, Field(ge=2, le=MAX_SEEDS)]  # fresh ones, for each entrant
    within: Positive | None = None  # a gap too small to matter, in the objective's units


class FrozenScale(BaseModel, frozen=True):
    """How scores on one env are normalised, as fixed before the race's first round."""

    kind: ScaleKind = "none"
    zero: float = 0.0
    one: float = 1.0
    negligible: float | None = None  # if given, log(score + this) stands for the score
    is_level: bool = False  # if so it is left out: every run of the search had the same score


class RaceRound(BaseModel, frozen=True):
    """A trial's place in a race. The entrants and envs are those of the trials of round 1."""

    number: int  # of the race: other entrants, envs, steps or weights begin another
    round: int
    seeds: int  # that each survivor has when this round ends
    first_seed: int
    steps: int  # at which the race is judged, so its trials need go no further
    within: float | None = None  # as asked then, for when `until` is left out later
    scale: FrozenScale = FrozenScale()
    aggregate: Aggregate | None = None  # a race that does not say takes the sweep's
