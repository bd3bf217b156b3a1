"""Training envs for an agent of the user's own: they reset themselves, and can be saved."""

import copy
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from qsweep_algos import seeding
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.envs.vector.base import VectorEnv
from qsweep_algos.envs.vector.factory import make_vector_env

STRAYED = "the env does not repeat from its reset seed, so episodes in progress were restarted"


class Transition(NamedTuple):
    observation: Any  # that the action led to: at an ending, the episode's last
    reward: float
    terminated: bool
    truncated: bool
    mask: NDArray[np.bool_] | None  # the legal actions at `observation`, under `action_mask`


class SeedEnv:
    """One seed's env and random numbers.

    An env cannot be saved. So each episode has a reset seed that follows from its number, and its
    actions so far lead from there to the present.
    """

    observation: Any  # on which to act next
    mask: NDArray[np.bool_] | None  # the legal actions there, under `action_mask`

    def __init__(self, lanes: VectorEnv, lane: int, seed: int, masked: bool) -> None:
        self._lanes, self._lane, self._seed, self._masked = lanes, lane, seed, masked
        self._actions: list[Any] = []
        self.random = seeding.generator(seed, "agent")
        self.steps = self.episodes = 0  # taken and ended, over the whole run
        self._replay([])

    def step(self, action: Any) -> Transition:
        """After an ending, `self.observation` is the next episode's first."""
        step = self._lanes.step([self._lane], [action])
        self._actions.append(np.asarray(action).tolist())
        self._arrive(step.observations[0])
        self.steps += 1
        ended = bool(step.terminated[0]), bool(step.truncated[0])
        transition = Transition(self.observation, float(step.rewards[0]), *ended, self.mask)
        if any(ended):
            self.episodes += 1
            self._replay([])
        return transition

    def _arrive(self, observation: Any) -> None:
        # Copied, since an env may write its next observation into the same array.
        self.observation = copy.deepcopy(observation)
        self.mask = self._lanes.masks([self._lane])[0] if self._masked else None

    def _replay(self, actions: NDArray[Any] | list[Any]) -> bool:
        """False if they now end the episode."""
        seed = seeding.integer(self._seed, "episode", self.episodes)
        if (reached := self._lanes.restore(self._lane, seed, actions)) is not None:
            self._actions = np.asarray(actions).tolist()
            self._arrive(reached[0])
        return reached is not None


class SeedEnvs(Sequence[SeedEnv]):
    def __init__(self, spec: EnvSpec, seeds: Sequence[int], masked: bool) -> None:
        self._lanes = make_vector_env(spec, len(seeds), masked)
        self._envs = [SeedEnv(self._lanes, i, seed, masked) for i, seed in enumerate(seeds)]

    def __getitem__(self, member: Any) -> Any:
        return self._envs[member]

    def __iter__(self) -> Iterator[SeedEnv]:
        return iter(self._envs)

    def __len__(self) -> int:
        return len(self._envs)

    def statistics(self, member: int) -> dict[str, Any]:
        return self._lanes.statistics(member)

    def get_state(self) -> dict[str, Any]:
        """The seeds' actions stand end to end, and `lengths` says where each stops."""
        actions = [action for env in self for action in env._actions]
        saved = [self._lanes.saved_statistics(lane) for lane in range(len(self))]
        return {
            "actions": np.array(actions, self._lanes.action_space.dtype),
            "lengths": np.array([len(env._actions) for env in self]),
            "counts": np.array([(env.steps, env.episodes) for env in self]),
            "random": [env.random.bit_generator.state for env in self],
            "observations": [_digest(env.observation) for env in self],
        } | ({"statistics": saved} if any(saved) else {})

    def set_state(self, state: dict[str, Any]) -> list[str]:
        """Replays the episodes in progress. Returns what the user should be told."""
        episodes, strayed = np.split(state["actions"], np.cumsum(state["lengths"])[:-1]), False
        for i, (env, actions) in enumerate(zip(self, episodes, strict=True)):
            env.steps, env.episodes = state["counts"][i].tolist()
            env.random.bit_generator.state = state["random"][i]
            if "statistics" in state:
                self._lanes.load_statistics(i, state["statistics"][i])
            if not env._replay(actions) or _digest(env.observation) != state["observations"][i]:
                env._replay([])
                strayed = True
        return [STRAYED] if strayed else []

    def close(self) -> None:
        self._lanes.close()


def batched(space: gym.Space, observations: Sequence[Any]) -> Any:
    """As an agent's `act` gets them: one array, or a list if they are tuples or dicts."""
    is_array = space.shape is not None
    return np.array(observations) if is_array else list(observations)


def _digest(observation: Any) -> int:
    if isinstance(observation, dict):
        observation = [observation[key] for key in sorted(observation)]
    if isinstance(observation, list | tuple):
        return zlib.crc32(repr([_digest(part) for part in observation]).encode())
    return zlib.crc32(repr(np.asarray(observation).tolist()).encode())
