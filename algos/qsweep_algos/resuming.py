"""Tries briefly whether an agent that is saved and restored goes on as it would have.

It blames the agent only for what chance, the clock and the env cannot explain.
"""

import contextlib
import copy
import io
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from qsweep_algos.agent import ENVS, Agent, Settings, State, Task, obeys_masks
from qsweep_algos.checkpoint import read_checkpoint, write_checkpoint
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.stepping import STRAYED, SeedEnvs, batched

Observed = dict[str, Any]  # what can be seen of an agent, by a name for each part

_OBSERVATIONS = 64  # on which actions are compared
_SECONDS, _MOST_STEPS = 0.2, 20_000  # of training, before the save and again after it
_REPEATS = 4  # of a difference, before it counts
_ACTIONS, _RETURN, _STATE = "its actions", "the metric 'return'", "the state's "
_CURE = (
    "get_state() must return all that training changes (weights, optimiser, replay, counters and "
    "random generators), and set_state() must put it back, as in "
    '`return {"weights/q": self.q, "steps": self.steps}` and '
    '`self.q, self.steps = state["weights/q"].copy(), state["steps"]`'
)


class _UnsavableError(Exception):
    pass


def resume_fault(agent_type: type[Agent], settings: Settings, task: Task) -> str | None:
    """What is wrong and what to write, if anything is. Raises whatever its training raises."""
    try:
        fault = _Experiment(agent_type, settings, task).fault()
    except _UnsavableError as error:
        return (
            f"cannot be resumed: {error}. A state is a flat dict of NumPy arrays and JSON's types"
        )
    return fault and f"does not resume as it ran: {fault}. {_CURE}"


class _Experiment:
    def __init__(self, agent_type: type[Agent], settings: Settings, task: Task) -> None:
        self._task, self._masked = task, obeys_masks(settings)
        self._new = lambda: contextlib.closing(agent_type(settings, task))
        self._batch = _unless_it_fails(lambda: some_observations(task.env, self._masked))
        self._cuts: list[int] = []  # the calls of `train` on either side of the save
        self._strayed = False

    def fault(self) -> str | None:
        state, at_save, at_end = self._unbroken()
        restored, resumed = self._resumed(state)
        saved = f"saved at step {sum(self._cuts):,}"
        if _ACTIONS in _differing(at_save, restored) and self._forgets_its_actions():
            return f"{saved} and restored, it takes other actions"
        is_hollow = _RETURN in _differing(at_save, restored) and self._saves_nothing(state)
        if not is_hollow and not difference(at_end, resumed):
            return None

        others = [self._unbroken() for _ in range(_REPEATS - 1)]
        unsteady = set().union(*(_differing(at_end, end) for _, _, end in others))
        if unsteady & {_ACTIONS, _RETURN} or any(part.startswith(_STATE) for part in unsteady):
            return None  # No two of its runs are alike, so no later step can tell.
        parts = _differing(at_end, resumed) - unsteady  # such as steps a second
        for _ in range(_REPEATS - 1 if parts else 0):
            parts &= _differing(at_end, self._resumed(state)[1])
        if self._strayed or not _env_resumes(self._task, self._masked, sum(self._cuts)):
            return None
        if parts:
            return f"{saved} and resumed, it ends with another value of {min(parts)}"
        if is_hollow:
            return f"{saved} and restored, it has another return: its state holds nothing it learnt"
        return None

    def _unbroken(self) -> tuple[State, Observed, Observed]:
        with self._new() as agent:
            if self._cuts:
                self._train(agent)
            else:
                self._train_briefly(agent)
            state, at_save = _saved(agent), self._look(agent)
            self._train(agent)
            return state, at_save, self._look(agent)

    def _resumed(self, state: State) -> tuple[Observed, Observed]:
        with self._new() as agent:
            _restore(agent, state)
            self._strayed |= STRAYED in agent.notes
            restored = self._look(agent)
            self._train(agent)
            return restored, self._look(agent)

    def _train_briefly(self, agent: Agent) -> None:
        """The first call may compile, and is not timed."""
        most = max(1, min(_MOST_STEPS, (self._task.total_steps or _MOST_STEPS) // 2))
        self._cuts = [1]
        agent.train(1)
        deadline = time.monotonic() + _SECONDS
        while (done := sum(self._cuts)) < most and time.monotonic() < deadline:
            self._cuts.append(min(done // 2 + 1, most - done))
            agent.train(self._cuts[-1])

    def _train(self, agent: Agent) -> None:
        for steps in self._cuts:
            agent.train(steps)

    def _forgets_its_actions(self) -> bool:
        """This shows even if no two of its runs are alike."""
        with self._new() as agent:
            self._train(agent)
            state, (first, *later) = _saved(agent), self._actions(agent, 4 * _REPEATS)
        with self._new() as agent:
            _restore(agent, state)
            restored = self._actions(agent, 4 * _REPEATS)
        is_steady = not any(difference(first, each) for each in later)
        return is_steady and all(difference(first, each) for each in restored)

    def _saves_nothing(self, trained: State) -> bool:
        with self._new() as agent:
            untrained = _saved(agent)
        return not difference({k: v for k, v in trained.items() if ENVS not in k}, untrained)

    def _look(self, agent: Agent) -> Observed:
        """Bytes are left out, since equal things can be pickled differently."""
        outcome = {f"{_STATE}{k!r}": v for k, v in _saved(agent).items() if not _is_bytes(v)}
        outcome |= {f"the metric {k!r}": np.array(v) for k, v in agent.evaluate().items()}
        return outcome | self._actions(agent, 1)[0]

    def _actions(self, agent: Agent, times: int) -> list[Observed]:
        """An agent may bring its own simulator, or have no policy to show."""

        def act() -> Observed:
            observations, *masks = self._batch
            members = range(len(self._task.seeds))
            return {_ACTIONS: np.array([agent.act(observations, m, *masks) for m in members])}

        return [_unless_it_fails(act) or {} for _ in range(times)]


def _env_resumes(task: Task, masked: bool, steps: int) -> bool:
    """Whether a random walk that is saved and restored meets what it would have met."""

    def walk(envs: SeedEnvs, space: Any) -> list[Any]:
        space.seed(0)
        env = envs[0]
        return [tuple(env.step(_random_action(space, env.mask))) for _ in range(steps)]

    def differs() -> str | None:
        with (
            task.env.make() as made,
            contextlib.closing(SeedEnvs(task.env, task.seeds[:1], masked)) as first,
            contextlib.closing(SeedEnvs(task.env, task.seeds[:1], masked)) as second,
        ):
            walk(first, made.action_space)
            second.set_state(first.get_state())
            return difference(*({"walk": walk(e, made.action_space)} for e in (first, second)))

    return not _unless_it_fails(differs)


def _saved(agent: Agent) -> State:
    try:
        return through_a_file(agent.get_state())
    except Exception as error:  # This runs the user's code.
        raise _UnsavableError(f"saving get_state() raised {error!r:.300}") from error


def _restore(agent: Agent, state: State) -> None:
    try:
        agent.set_state(copy.deepcopy(state))
    except Exception as error:
        raise _UnsavableError(f"set_state() raised {error!r:.300}") from error


def _unless_it_fails(call: Callable[[], Any]) -> Any:
    with contextlib.suppress(Exception):
        return call()
    return None


def _is_bytes(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.ndim == 1


def through_a_file(state: State) -> State:
    """As it comes back from a checkpoint."""
    file = io.BytesIO()
    write_checkpoint(file, state, {})
    file.seek(0)
    return read_checkpoint(file)[0]


def difference(one: Observed, other: Observed) -> str | None:
    """The name of a part that both have, and in which they differ."""
    for name in filter(other.__contains__, one):
        try:
            np.testing.assert_equal(one[name], other[name])
        except AssertionError:
            return name
    return None


def _differing(one: Observed, other: Observed) -> set[str]:
    return {name for name, value in one.items() if difference({name: value}, other)}


def some_observations(env: EnvSpec, masked: bool) -> tuple[Any, ...]:
    """From a random walk, as the arguments of `act` but for the member."""
    with env.make() as made:
        observation_space, action_space = made.observation_space, made.action_space
    action_space.seed(0)
    with contextlib.closing(SeedEnvs(env, [0], masked)) as envs:
        walker, seen = envs[0], []
        for _ in range(_OBSERVATIONS):
            seen.append((walker.observation, walker.mask))
            walker.step(_random_action(action_space, walker.mask))
    observations, masks = zip(*seen, strict=True)
    return batched(observation_space, observations), *([np.array(masks)] if masked else [])


def _random_action(space: Any, mask: Any) -> Any:
    return space.sample(None if mask is None else mask.astype(np.int8))
