"""Grades any agent from outside: by playing its greedy actions, and against an exact model."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qsweep_algos.envs.running_statistics import Statistics
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.evaluation import Evaluation, Evaluator
from qsweep_algos.metrics import RETURN, Metric
from qsweep_algos.stepping import batched
from qsweep_algos.truth.values import exact_metrics

if TYPE_CHECKING:
    from qsweep_algos.truth.probes import Probe

OfMember = Callable[..., Any]
"""An agent's `act`, `q_values` or `wrapper_statistics`."""


def graded_metrics(
    env: EnvSpec, gamma: float | None, masked: bool, has_q: bool
) -> dict[str, Metric]:
    probe = _exact_probe(env, gamma, masked)
    exact = exact_metrics(probe.mdp) if probe and probe.mdp else {}
    return {"return": RETURN} | {k: v for k, v in exact.items() if has_q or k != "q_error"}


class Grader:
    def __init__(
        self, env: EnvSpec, evaluation: Evaluation, gamma: float | None, masked: bool
    ) -> None:
        self._evaluator = Evaluator(env, evaluation, masked)
        self._probe = _exact_probe(env, gamma, masked)
        with env.make() as made:
            self._observation_space = made.observation_space
            self._first_action = getattr(made.action_space, "start", 0)

    def grade(
        self,
        act: OfMember,
        q_values: OfMember | None,
        seeds: Sequence[int],
        step: int | None,
        statistics: OfMember,
    ) -> dict[str, NDArray[np.float64]]:
        """The step, where it is known, gives each evaluation other episodes."""
        rows = [
            self._of_member(act, q_values, member, seed, step or 0, statistics(member))
            for member, seed in enumerate(seeds)
        ]
        return {name: np.array([row[name] for row in rows], np.float64) for name in rows[0]}

    def take_notes(self) -> list[str]:
        return [note.replace(" at step 0 ", " ") for note in self._evaluator.take_notes()]

    def close(self) -> None:
        self._evaluator.close()

    def _of_member(
        self,
        act: OfMember,
        q_values: OfMember | None,
        member: int,
        seed: int,
        step: int,
        seen: Statistics,
    ) -> dict[str, float]:
        def policy(_: Any, observations: Any, *masks: Any) -> NDArray[Any]:
            actions = np.asarray(
                act(batched(self._observation_space, observations), member, *masks)
            )
            if actions.shape[:1] != (len(observations),):
                raise ValueError(
                    f"act() must give one action for each of a batch of {len(observations)} "
                    f"observations, but gave the shape {actions.shape}"
                )
            return actions

        values = {"return": self._evaluator.returns(lambda: policy, [seed], step, [seen]).mean()}
        values |= {k: v[0] for k, v in self._evaluator.rules.cuts(self._evaluator.capped).items()}
        if (probe := self._probe) is None:
            return values
        masks = [] if probe.masks is None else [probe.masks]
        values["regret"] = probe.regret(
            policy(None, probe.observations, *masks) - self._first_action
        )
        if q_values is None:
            return values
        q = np.asarray(q_values(probe.observations.copy(), member), np.float64)
        if q.shape != probe.rewards.shape:
            raise ValueError(f"q_values() must give {probe.rewards.shape} here, not {q.shape}")
        values["q_error"] = probe.q_error(q)
        diverged = not np.isfinite(values["q_error"])
        return {k: np.nan if diverged else v for k, v in values.items()} | {"diverged": diverged}


def _exact_probe(env: EnvSpec, gamma: float | None, masked: bool) -> "Probe | None":
    from qsweep_algos.truth.probes import probe_of  # slow to import

    probe = None if gamma is None else probe_of(env, gamma, masked)
    return probe if probe and probe.mdp else None
