"""Plays an env at random, to find the habits that would break what the learners assume."""

import contextlib
import copy
import random
import sys
import time
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import passive_env_checker
from gymnasium.utils.env_checker import data_equivalence

from qsweep_algos.envs import masks
from qsweep_algos.envs.guard import Guard, shown
from qsweep_algos.envs.running_statistics import keeper_of
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.envs.vector.factory import offers_vector, why_not_vector
from qsweep_algos.errors import InputError

STEPS = 500
SECONDS = 2  # after which a slow env has been played enough
_EPISODE_STEPS = 200  # then it is reset, so that resets are tried too

Trace = list[tuple[Any, ...]]


class _Raised(Exception):
    """The env raised after a good start. Its text says where."""


def notes_on(spec: EnvSpec, masked: bool) -> Iterator[str]:
    """Raises `InputError` for a habit that would spoil the results."""
    with contextlib.ExitStack() as stack:

        def player(first_seed: int = 0) -> _Player:
            _set_generators(start)
            return _Player(stack.enter_context(spec.make()), spec.label, masked, first_seed)

        stack.callback(_set_generators, _generators())
        _check_spaces(env := stack.enter_context(spec.make()), spec.label)
        try:
            _Player(env, spec.label, masked, 0).play(2)  # which may import torch
            start = _generators()
            first = player()
            made = _generators()
            alone = first.play(STEPS, deadline=time.monotonic() + SECONDS)
            after = _generators()
            _set_generators(made)
            again = first.play(len(alone))
            disturbed = not _repeats_beside(alone, player(first_seed=10**6), player())
            if disturbed and _same(alone, player().play(len(alone))):
                raise InputError(
                    f"instances of the env {spec.label} share state: stepping one changed "
                    "another's episode. A trial keeps one for each seed and for each evaluation "
                    "episode, side by side. Make the simulator and all that changes in __init__, "
                    "and not in the module or the class",
                    ("env",),
                )
        except _Raised as raised:
            yield f"{raised}. A trial that meets this will fail"
            return
    if used := [name for name in start if not data_equivalence(start[name], after[name], True)]:
        yield (
            f"the env {spec.label} uses the global random generator of {' and '.join(used)}, which "
            "all its instances share. So a seed's result depends on the other seeds and on the "
            "evaluations, and a rerun or a resume does not repeat it. Draw from self.np_random, "
            "after super().reset(seed=seed)"
        )
    if disturbed or not _same(alone, again):
        yield (
            f"the env {spec.label} does not repeat an episode from the same seed and actions. So "
            "results may not repeat, a resume restarts the episodes in progress, and state that "
            "instances share can go unnoticed. Draw from self.np_random, after "
            "super().reset(seed=seed), and let reset clear all that the last episode left"
        )
    yield from first.notes.values()
    if not masked and offers_vector(spec) and (why := why_not_vector(spec)):
        yield (
            f"the vector entry point of {spec.label} is not used, which costs only speed: {why}. "
            "As Gymnasium's SyncVectorEnv does, it must take a list with a seed for each copy, "
            'reset only those of options["reset_mask"], and give arrays'
        )


class _Player:
    def __init__(self, env: gym.Env, label: str, masked: bool, first_seed: int) -> None:
        self._env, self._label, self._masked, self._first_seed = env, label, masked, first_seed
        self.notes = env.notes if isinstance(env, Guard) else {}
        self._keeper = keeper_of(env)
        self._statistics = self._keeper.statistics() if self._keeper else {}

    def play(
        self, count: int, neighbour: "_Player | None" = None, deadline: float = np.inf
    ) -> Trace:
        """The neighbour moves between our moves, and the global generators are kept from it."""
        trace, theirs = [], neighbour._moves() if neighbour else None
        for seen in self._moves():
            if theirs:
                ours = _generators()
                next(theirs)
                _set_generators(ours)
            trace.append(copy.deepcopy(seen))
            if len(trace) == count or (len(trace) > 10 and time.monotonic() > deadline):
                break
        return trace

    def _moves(self) -> Iterator[tuple[Any, ...]]:
        env, actions = self._env, copy.deepcopy(self._env.action_space)
        actions.seed(self._first_seed)
        if self._keeper:  # as a resume does
            self._keeper.restore(self._statistics)
        steps = 0
        while True:
            with self._blamed("reset", steps):
                observation, info = env.reset(seed=self._first_seed + steps)
            yield (observation,)
            for _ in range(_EPISODE_STEPS):
                self._look_at(observation, env.observation_space, "the observation")
                action, illegal = self._choose(actions, info)
                with self._blamed("step", steps, illegal):
                    observation, *outcome, info = env.step(action)
                steps += 1
                yield observation, *outcome
                if outcome[1] or outcome[2]:
                    break

    def _choose(self, actions: Any, info: dict[str, Any]) -> tuple[Any, bool]:
        """An action, and whether the env's mask forbids it."""
        if self._masked:
            return int(actions.sample(masks.legal_actions(info, actions).astype(np.int8))), False
        action = actions.sample()
        if not isinstance(actions, gym.spaces.Discrete):
            return action, False
        mask = np.ravel(info.get(masks.KEY, ()))
        if illegal := bool(mask.size == actions.n and not mask[action - actions.start]):
            self.notes["mask"] = (
                f'the env {self._label} forbids some actions in info["action_mask"], and they are '
                "taken all the same. To obey it, set `action_mask: true` under `config`"
            )
        return int(action), illegal

    def _look_at(self, value: Any, space: Any, name: str) -> None:
        if isinstance(space, gym.spaces.Dict):
            for key, part in space.items():
                self._look_at(value[key], part, f"the field {key!r} as")
        elif isinstance(space, gym.spaces.Tuple):
            for each, part in zip(value, space, strict=True):
                self._look_at(each, part, "a part of an observation as")
        elif isinstance(space, gym.spaces.Text):
            self.notes["text"] = (
                f"the env {self._label} gives {name} text. A network reads it letter by letter, "
                "and a table cannot hold it. To leave it out, add `wrappers: [{class: "
                "gymnasium.wrappers:FilterObservation, filter_keys: [the others]}]` to `env`"
            )
        elif isinstance(space, gym.spaces.Box) and "bounds" not in self.notes:
            cast = np.asarray(value, space.dtype)
            if ((cast < space.low) | (cast > space.high)).any():
                self.notes["bounds"] = (
                    f"the env {self._label} gave {name} {shown(value)}, outside its space "
                    f"{shown(space, 200)}. A network takes it as it is, and a table cannot"
                )

    @contextlib.contextmanager
    def _blamed(self, method: str, steps: int, illegal: bool = False) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (Exception, SystemExit) as error:  # The user's code.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            text = (
                f"the env {self._label} raised {type(error).__name__}: {error!s:.300} in {method} "
                f"({Path(frame.filename).name}, line {frame.lineno})"
            )
            if illegal:
                raise InputError(
                    f'{text}, on an action that its info["action_mask"] forbids. '
                    "To obey the mask, set `action_mask: true` under `config`",
                    ("env",),
                ) from error
            if not steps:
                raise InputError(text, ("env",)) from error
            raise _Raised(f"{text}, after {steps:,} random steps") from error


def _check_spaces(env: gym.Env, label: str) -> None:
    with warnings.catch_warnings(action="ignore"):
        try:
            passive_env_checker.check_observation_space(env.observation_space)
            passive_env_checker.check_action_space(env.action_space)
        except (AssertionError, AttributeError) as error:
            message = f"Gymnasium's checker refuses the env {label}: {error}"
            raise InputError(message, ("env",)) from error


def _repeats_beside(alone: Trace, neighbour: _Player, player: _Player) -> bool:
    try:
        return _same(alone, player.play(len(alone), neighbour=neighbour))
    except (InputError, _Raised):  # Shared state may lead where no episode would.
        neighbour.play(len(alone))  # Unless the neighbour meets the same by itself.
        return False


def _same(one: Trace, other: Trace) -> bool:
    return data_equivalence(tuple(one), tuple(other))


def _generators() -> dict[str, Any]:
    states: dict[str, Any] = {"numpy.random": np.random.get_state()}  # noqa: NPY002
    states["random"] = random.getstate()
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.get_rng_state().numpy()
    return states


def _set_generators(states: dict[str, Any]) -> None:
    np.random.set_state(states["numpy.random"])  # noqa: NPY002
    random.setstate(states["random"])
    if "torch" in states:
        torch = sys.modules["torch"]
        torch.set_rng_state(torch.from_numpy(states["torch"]))
