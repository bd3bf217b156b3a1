"""Tries an agent against the promises on which a sweep's statistics and its resuming rest."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

import numpy as np

from qsweep_algos.agent import ENVS, Agent, State, Task, obeys_masks
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.errors import InputError
from qsweep_algos.evaluation import Evaluation
from qsweep_algos.resuming import Observed, difference, some_observations, through_a_file

_SEEDS = (3, 7)
_LEAST_STEPS = 10
_OWN_RANDOMS = "Draw only from a generator of that seed's own, such as self.envs[member].random"


def check_agent(
    agent_type: type[Agent],
    env: str | EnvSpec = "FrozenLake-v1",
    config: Mapping[str, Any] | None = None,
    steps: int = 2_000,
) -> None:
    """Raises `AssertionError`, with the promise that was broken and the usual cause.

    `config` is as in a sweep file, and `steps` must be enough for the agent to begin learning.
    """
    if not (isinstance(agent_type, type) and issubclass(agent_type, Agent)):
        raise InputError(f"check_agent takes a subclass of Agent, not {agent_type!r}")
    if steps < _LEAST_STEPS:
        raise InputError(f"check_agent needs at least {_LEAST_STEPS} steps")
    spec = EnvSpec(id=env) if isinstance(env, str) else env
    _Suite(agent_type, dict(config or {}), Task(spec, _SEEDS, steps, Evaluation(episodes=3))).run()


class _Suite:
    def __init__(self, agent_type: type[Agent], config: dict[str, Any], task: Task) -> None:
        self._type, self._task = agent_type, task
        self._settings = agent_type.settings_type.from_config(config)
        self._described = agent_type.describe(self._settings, task).metrics
        self._batch = some_observations(task.env, obeys_masks(self._settings))

    def run(self) -> None:
        steps = self._task.total_steps or 0
        cuts = (1, steps // 3 - 1, steps // 2 - steps // 3 + 1, steps - steps // 2 - 1)
        with self._agent() as agent:
            untrained = self._outcome(agent)
        whole = self._trained(steps)
        if not difference(untrained, whole):
            self._fail(f"{steps:,} steps change nothing", "Give more `steps`, or another `config`")
        counts = whole.get(_of_state(f"{ENVS}counts"))
        if counts is not None and (taken := counts[:, 0].tolist()) != [steps] * len(_SEEDS):
            advice = "Step each seed's env exactly that often, or methods get unlike budgets"
            self._fail(f"train({steps}) took {taken} steps on the seeds' envs", advice)
        self._expect(whole, self._trained(steps), "two equal runs differ", _OWN_RANDOMS)
        self._check_seeds(whole, steps)
        self._expect(
            whole,
            self._trained(*cuts),
            "the result depends on how the steps are cut into calls of train()",
            "Carry the episode, the step count and the next action over from call to call",
        )
        self._expect(
            whole,
            self._trained(*cuts, evaluating=True),
            "evaluate() or act() changes what is learnt afterwards",
            "They must not use the training envs or random generators",
        )
        for stop in (steps // 3, steps // 2 + 1):
            self._check_resume(whole, stop, steps - stop)

    def _check_seeds(self, whole: Observed, steps: int) -> None:
        first, second = (_of_member(whole, member) for member in range(len(_SEEDS)))
        alone = self._trained(steps, seeds=_SEEDS[1:])
        self._expect(
            second,
            _of_member(alone, 0),
            f"seed {_SEEDS[1]} gives another result beside seed {_SEEDS[0]} than alone",
            f"Share nothing between seeds. {_OWN_RANDOMS}",
        )
        other = self._trained(steps, seeds=_SEEDS[:1])
        self._expect(
            first,
            _of_member(other, 0),
            f"seed {_SEEDS[0]} gives another result beside seed {_SEEDS[1]} than alone",
            f"Share nothing between seeds. {_OWN_RANDOMS}",
        )
        if not difference(alone, other):
            self._fail("two seeds make the very same run", _OWN_RANDOMS)

    def _check_resume(self, whole: Observed, before: int, after: int) -> None:
        with self._agent() as agent:
            agent.train(before)
            state = self._stored(agent.get_state())
            agent.train(after)
            broken = "get_state() changes what is learnt afterwards"
            self._expect(whole, self._outcome(agent), broken, "It must only read")
        with self._agent() as agent:
            agent.set_state(state)
            agent.train(after)
            self._expect(
                whole,
                self._outcome(agent),
                f"a run that is saved at step {before:,} and resumed ends otherwise",
                "get_state() and set_state() must carry all that training changes",
            )

    @contextlib.contextmanager
    def _agent(self, seeds: tuple[int, ...] = _SEEDS) -> Iterator[Agent]:
        task = dataclasses.replace(self._task, seeds=seeds)
        with contextlib.closing(self._type(self._settings, task)) as agent:
            yield agent

    def _trained(
        self, *cuts: int, seeds: tuple[int, ...] = _SEEDS, evaluating: bool = False
    ) -> Observed:
        with self._agent(seeds) as agent:
            for steps in cuts:
                if evaluating:
                    self._outcome(agent)
                agent.train(steps)
            return self._outcome(agent)

    def _outcome(self, agent: Agent) -> Observed:
        """All that can be seen of an agent, by a name for each part."""
        seeds, state = len(agent.task.seeds), self._stored(agent.get_state())
        metrics = agent.evaluate()
        for name in {*self._described, *metrics}:
            if np.shape(metrics.get(name, ())) != (seeds,):
                advice = "Return an array under every metric's name, with NaN for no value yet"
                self._fail(f"evaluate() has no {name!r} for each of {seeds} seeds", advice)
        observations, *masks = self._batch
        outcome = {_of_state(key): value for key, value in state.items()}
        outcome |= {f"the metric {name!r}": np.array(values) for name, values in metrics.items()}
        outcome["the actions"] = np.array(
            [agent.act(observations, m, *masks) for m in range(seeds)]
        )
        if callable(getattr(type(agent), "q_values", None)) and "q_error" in self._described:
            q_values: Any = getattr(agent, "q_values")  # noqa: B009
            outcome["the Q-values"] = np.array([q_values(observations, m) for m in range(seeds)])
        outcome[""] = seeds
        return outcome

    def _stored(self, state: State) -> State:
        try:
            return through_a_file(state)
        except (TypeError, ValueError) as error:
            self._fail(f"its state cannot be saved: {error}", "Use NumPy arrays and JSON's types")

    def _expect(self, one: Observed, other: Observed, broken: str, advice: str) -> None:
        if part := difference(one, other):
            self._fail(f"{broken}, in {part}", advice)

    def _fail(self, broken: str, advice: str) -> NoReturn:
        raise AssertionError(
            f"{self._type.__name__} on {self._task.env.label}: {broken}. {advice}."
        )


def _of_state(key: str) -> str:
    return f"the state's {key!r}"


def _of_member(outcome: Observed, member: int) -> Observed:
    """Of the state, only the weights, and only if they have a row for each seed."""
    return {
        name: value[member]
        for name, value in outcome.items()
        if not name.startswith("the state's") or name.startswith("the state's 'weights/")
        if isinstance(value, np.ndarray) and value.shape[:1] == (outcome[""],)
    }
