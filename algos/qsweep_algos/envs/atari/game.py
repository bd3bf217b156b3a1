"""Atari games on ALE's own `AtariVectorEnv`, under a named protocol."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec as Registration
from numpy.typing import NDArray

from qsweep_algos.errors import InputError, suggestion

FRAMES_PER_STEP = 4
STACK = 4


@dataclass(frozen=True)
class Protocol:
    sticky_probability: float
    most_noops: int
    life_loss_is_terminal: bool
    summary: str


PROTOCOLS = {
    "sticky": Protocol(0.25, 0, False, "sticky actions (0.25), no no-ops, no life-loss terminals"),
    "noops": Protocol(0.0, 30, False, "no sticky actions, up to 30 no-ops, no life-loss terminals"),
    "atari100k": Protocol(0.0, 30, True, "no sticky actions, up to 30 no-ops, life-loss terminals"),
}


def game_of(entry: Registration) -> str | None:
    """The ROM behind a registered id, as `ALE/Pong-v5` or `PongNoFrameskip-v4`; else None."""
    return entry.kwargs["game"] if entry.entry_point == "ale_py.env:AtariEnv" else None


def protocol_of(entry: Registration) -> str:
    """The one with the sticky actions that this id has in Gymnasium."""
    return "sticky" if entry.kwargs.get("repeat_action_probability", True) else "noops"


@dataclass(frozen=True)
class GameRules:
    """All that an Atari env's arguments decide."""

    protocol_name: str
    full_action_space: bool
    most_frames: int  # of a game

    @classmethod
    def of(
        cls,
        protocol: str = "sticky",
        full_action_space: bool = False,
        max_num_frames_per_episode: int = 108_000,
        render_mode: str | None = None,
        **unknown: Any,
    ) -> "GameRules":
        if unknown:
            raise InputError(
                f"an Atari game takes protocol, full_action_space and max_num_frames_per_episode, "
                f"not {', '.join(unknown)}: the protocol sets the rest",
                ("env",),
            )
        if not isinstance(protocol, str) or protocol not in PROTOCOLS:
            hint = suggestion(str(protocol), PROTOCOLS)
            raise InputError(f"unknown Atari protocol {protocol!r}. {hint}", ("env",))
        if max_num_frames_per_episode < 1:
            raise InputError("max_num_frames_per_episode must be at least 1", ("env",))
        return cls(protocol, full_action_space, max_num_frames_per_episode)

    @property
    def protocol(self) -> Protocol:
        return PROTOCOLS[self.protocol_name]

    def emulator(self, game: str, lanes: int = 1, threads: int = 1, **screen: Any) -> Any:
        from ale_py.vector_env import AtariVectorEnv

        return AtariVectorEnv(
            game,
            num_envs=lanes,
            num_threads=threads,
            frameskip=FRAMES_PER_STEP,
            stack_num=STACK,
            repeat_action_probability=self.protocol.sticky_probability,
            noop_max=self.protocol.most_noops,
            full_action_space=self.full_action_space,
            max_num_frames_per_episode=self.most_frames,
            reward_clipping=False,
            use_fire_reset=False,
            **screen,
        )


class AtariGame(gym.Env):
    """Whole games with unclipped rewards, seen as the last four 84×84 grey pictures.

    The protocol alone sets the frame skip and sticky actions. Where it treats a
    lost life as terminal, `info["life_lost"]` tells the learner, and the game goes on.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 60 // FRAMES_PER_STEP}  # noqa: RUF012

    def __init__(self, game: str, **args: Any) -> None:
        rules = GameRules.of(**args)
        self.protocol_name, self.protocol = rules.protocol_name, rules.protocol
        self.render_mode = args.get("render_mode")
        self.max_episode_steps = -(-rules.most_frames // FRAMES_PER_STEP)
        self._emulators = [rules.emulator(game)]
        if self.render_mode:
            # The vector emulator cannot render, so a twin plays the same game in full colour.
            screen = {"grayscale": False, "img_height": 210, "img_width": 160}
            self._emulators.append(rules.emulator(game, 1, 1, **screen))
        self.observation_space = self._emulators[0].single_observation_space
        self.action_space = self._emulators[0].single_action_space
        self._lives = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.uint8], dict[str, Any]]:
        """A seed reloads the ROM, which costs as much as a few hundred steps."""
        first = self._np_random is None
        super().reset(seed=seed)
        seeds = self.np_random.integers(2**31, size=1) if first or seed is not None else None
        results: list[Any] = [emulator.reset(seed=seeds) for emulator in self._emulators]
        self._screens = results[-1][0]
        observations, info = results[0]
        self._lives = int(info["lives"][0])
        return observations[0], self._info(info)

    def step(self, action: Any) -> tuple[NDArray[np.uint8], float, bool, bool, dict[str, Any]]:
        results = [emulator.step(np.array([action])) for emulator in self._emulators]
        self._screens = results[-1][0]
        observations, rewards, terminated, truncated, info = results[0]
        ending = bool(terminated[0]), bool(truncated[0])
        return observations[0], float(rewards[0]), *ending, self._info(info)

    def render(self) -> Any:
        return self._screens[0, -1] if self.render_mode else None

    def close(self) -> None:
        self._emulators.clear()  # ALE stops an emulator's thread when the object is freed.

    def _info(self, info: dict[str, Any]) -> dict[str, Any]:
        before, self._lives = self._lives, int(info["lives"][0])
        return {
            "lives": self._lives,
            "life_lost": self.protocol.life_loss_is_terminal and self._lives < before,
            "episode_frame_number": int(info["episode_frame_number"][0]),
        }
