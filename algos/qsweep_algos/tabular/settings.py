"""The `config` keys of TabularQ and SoftQ, and what follows from them alone."""

from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from qsweep_algos.agent import Settings
from qsweep_algos.errors import InputError
from qsweep_algos.fields import Number, Positive
from qsweep_algos.mdp.finite import Mask
from qsweep_algos.schedules import (
    BaseSchedule,
    Constant,
    Convergence,
    Custom,
    Harmonic,
    Polynomial,
    RescaledLinear,
    Schedule,
    UnitSchedule,
)

__all__ = ["SoftQSettings", "TabularQSettings"]

_ONE_OVER_N = (Harmonic(), Polynomial(power=1))


class TabularQSettings(Settings):
    gamma: Annotated[Number, Field(ge=0, lt=1)] = 0.99
    step_size: UnitSchedule = RescaledLinear()
    variant: Literal["standard", "double", "speedy", "averaged"] = "standard"
    sampling: Literal["trajectory", "synchronous"] = "trajectory"
    exploration: Literal["epsilon_greedy", "boltzmann"] = "epsilon_greedy"
    epsilon: UnitSchedule = Constant(value=0.3)
    exploration_temperature: Schedule = Constant(value=1.0)
    initial_q: Number = 0.0
    action_mask: bool = False

    @property
    def synchronous(self) -> bool:
        return self.sampling == "synchronous"

    def kernel_schedules(self, *, by_visits: bool) -> dict[str, BaseSchedule]:
        """Those in use that count visits, or that count steps, by their field in `Rule`."""
        return {
            name: schedule
            for name, schedule in self._in_use().items()
            if self._counts_visits(name, schedule) == by_visits
        }

    def action_weights(self, states: int, actions: int) -> NDArray[np.float64]:
        """(S, A): w in the policy ∝ w·exp(q/τ), and in v = τ·log Σ w·exp(q/τ)."""
        return np.broadcast_to(1.0, (states, actions))

    def among_legal(self, weights: NDArray[np.float64], legal: Mask) -> NDArray[np.float64]:
        """Rows of `action_weights`, with 0 for the illegal actions."""
        return weights * legal

    @property
    def counts_visits_exactly(self) -> bool:
        return any(isinstance(s, Custom) for s in self.kernel_schedules(by_visits=True).values())

    def _in_use(self) -> dict[str, BaseSchedule]:
        if self.synchronous:
            return {"step_size": self.step_size}
        boltzmann = self.exploration == "boltzmann"
        exploration = self._boltzmann_temperature() if boltzmann else self.epsilon
        return {"step_size": self.step_size, "exploration": exploration}

    def _boltzmann_temperature(self) -> BaseSchedule:
        return self.exploration_temperature

    def _counts_visits(self, name: str, schedule: BaseSchedule) -> bool:
        # A ramp that lasts as long as the run counts steps: no pair is visited at every one.
        if self.synchronous or schedule.needs_total_steps:
            return False
        return schedule.count == "visits" or (schedule.count is None and name == "step_size")

    def check(self, total_steps: int | None) -> None:
        """Refuses the combinations that make no sense."""
        if self.variant == "speedy" and not self.synchronous:
            raise InputError(
                "Speedy Q updates every pair at once. Add `sampling: synchronous`",
                ("config", "variant"),
            )
        for name, schedule in self.schedules().items():
            schedule.check(total_steps)
            if schedule.needs_total_steps and total_steps is None:
                raise InputError(
                    f"give {name} its `steps`: the run has no length", ("config", name)
                )
            if schedule.count == "visits" and schedule.needs_total_steps and not self.synchronous:
                raise InputError(
                    f"{name} counts visits, so give `steps`: the visits after which it ends",
                    ("config", name),
                )

    def convergence(self) -> Convergence:
        count = "visits" if self._counts_visits("step_size", self.step_size) else "steps"
        schedule = self.step_size.model_copy(update={"count": count})
        convergence = schedule.convergence(self.gamma, every_pair_each_step=self.synchronous)
        if self.variant == "speedy":
            if self.step_size.model_copy(update={"count": None}) in _ONE_OVER_N:
                return Convergence(
                    "converges", "Speedy Q with α = 1/n: the error falls as n^-0.5", -0.5
                )
            return Convergence("unproven", "Speedy Q's guarantee is for α = 1/n")
        if self.variant == "averaged" and convergence.label == "converges":
            reason = (
                "Σα = ∞ and Σα² < ∞; unless best actions tie, the average's error falls as n^-0.5"
            )
            return Convergence("converges", reason, -0.5)
        return convergence


class SoftQSettings(TabularQSettings):
    temperature: Schedule = Constant(value=0.1)
    form: Literal["entropy", "kl"] = "entropy"
    prior: tuple[Positive, ...] | tuple[tuple[Positive, ...], ...] | None = None
    # By default `temperature`, so that Boltzmann exploration follows the soft policy itself.
    exploration_temperature: Schedule | None = None  # type: ignore[assignment]

    def _in_use(self) -> dict[str, BaseSchedule]:
        return super()._in_use() | {"temperature": self.temperature}

    def _boltzmann_temperature(self) -> BaseSchedule:
        return self.exploration_temperature or self.temperature

    def check(self, total_steps: int | None) -> None:
        super().check(total_steps)
        if self.temperature.count == "visits":
            raise InputError(
                "temperature counts steps, not visits: all states share one fixed point",
                ("config", "temperature"),
            )

    def action_weights(self, states: int, actions: int) -> NDArray[np.float64]:
        """1 for `entropy`, and the prior for `kl`."""
        rows = np.array([1 / actions] * actions if self.prior is None else self.prior, object)
        if rows.shape not in ((actions,), (states, actions)):
            raise InputError(
                f"prior needs {actions} probabilities, one for each action, "
                f"or {states} such lists, one for each state",
                ("config", "prior"),
            )
        prior = rows.astype(np.float64)
        sums = prior.sum(axis=-1, keepdims=True)
        # Loose enough for thirds typed as 0.33.
        if (wrong := sums[np.abs(sums - 1) > 0.0101]).size:
            raise InputError(f"prior must sum to 1, not {wrong[0]:g}", ("config", "prior"))
        return np.broadcast_to(prior / sums if self.form == "kl" else 1.0, (states, actions))

    def among_legal(self, weights: NDArray[np.float64], legal: Mask) -> NDArray[np.float64]:
        kept = weights * legal
        return kept / kept.sum(axis=1, keepdims=True) if self.form == "kl" else kept
