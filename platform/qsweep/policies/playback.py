"""Plays a checkpoint of any algorithm, through the agent's `act`."""

import dataclasses
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from qsweep.policies import video_files
from qsweep.policies.restore import restore_agent, source_folder
from qsweep.spec.planning.agent_arguments import task_of
from qsweep.spec.user_code.sources import beside
from qsweep.store.record import SweepRecord, TrialRecord
from qsweep_algos import seeding
from qsweep_algos.envs.atari.scores import random_and_human
from qsweep_algos.envs.running_statistics import freeze
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.envs.vector.base import SerialVectorEnv
from qsweep_algos.errors import InputError
from qsweep_algos.evaluation import Episodes, evaluation_rules

_USUAL_FRAME_RATE = 30


@dataclass(frozen=True)
class Episode:
    score: float
    steps: int
    capped: bool  # stopped by us, not by the env


@dataclass(frozen=True)
class Playback:
    config_id: str
    label: str
    env: str
    seed: int
    step: int
    episodes: list[Episode]
    method: str | None = None

    @property
    def mean(self) -> float:
        return float(np.mean([episode.score for episode in self.episodes]))

    @property
    def human_normalised(self) -> float | None:
        scale = random_and_human(self.env)
        return (self.mean - scale[0]) / (scale[1] - scale[0]) if scale else None

    def as_data(self) -> dict[str, Any]:
        summary = {"return": self.mean, "human_normalised": self.human_normalised}
        return dataclasses.asdict(self) | summary

    def as_text(self) -> str:
        label = f"{self.method}: {self.label}" if self.method else self.label
        lines = [
            f"{self.config_id} ({label}) on {self.env}, seed {self.seed}, step {self.step:,}",
            f"{'episode':>7} {'return':>10} {'steps':>8}",
        ]
        for number, episode in enumerate(self.episodes, 1):
            remark = "  stopped at the step cap" * episode.capped
            lines.append(f"{number:7} {episode.score:10.6g} {episode.steps:8,}{remark}")
        normalised = self.human_normalised
        remark = "" if normalised is None else f", human-normalised {normalised:.3f}"
        return "\n".join([*lines, f"Mean return {self.mean:.6g}{remark}"])


def play(
    record: SweepRecord,
    stored: TrialRecord,
    member: int,
    episodes: int | None,
    video: Path | None,
    tell: Callable[[str], None],
) -> Playback:
    trial, evaluation, folder = stored.trial, record.spec.evaluation, source_folder(record, stored)
    spec, seed = (
        task_of(record.spec, trial.env, trial.seeds, folder=folder).env,
        trial.seeds[member],
    )
    played, video = [], video and video.absolute()
    with (
        beside(folder),
        _filmed(spec) if video else spec.make() as env,
        closing(restore_agent(record, stored)) as agent,
    ):
        freeze(env, agent.wrapper_statistics(member))
        lanes, rules = SerialVectorEnv([env]), evaluation_rules(spec, evaluation)
        stackable = isinstance(env.observation_space, gym.spaces.Box | gym.spaces.Discrete)

        def policy(_: list[int], observations: Sequence[Any]) -> Any:
            return agent.act(np.array(observations) if stackable else list(observations), member)

        for number in range(episodes or evaluation.episodes):
            game = Episodes(lanes, [seeding.generator(seed, "playback", number)], rules)
            moments = game.moments(policy)
            if video and number == 0:
                frames: Iterator[Any] = (env.render() for _ in moments)
                video_files.write(
                    video, frames, env.metadata.get("render_fps") or _USUAL_FRAME_RATE
                )
                tell(f"Wrote {video}, of {game.steps[0]:,} steps")
            for _ in moments:
                pass
            played.append(Episode(game.scores.item(), game.steps.item(), game.capped.item()))
    step = stored.checkpoint_step
    return Playback(trial.config_id, trial.label, trial.env.label, seed, step, played, trial.method)


def _filmed(spec: EnvSpec) -> gym.Env:
    # pygame would greet on standard output, and look for a sound card and a screen.
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    warnings.filterwarnings("ignore", module="pygame")
    with spec.make() as env:
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            raise InputError(f"--video needs the render mode rgb_array, which {spec.label} lacks")
    return spec.make(render_mode="rgb_array")
