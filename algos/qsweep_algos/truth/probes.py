"""Measures a network against the truth, from its outputs on a fixed set of observations."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist, pdist

from qsweep_algos.envs.builtin import donut
from qsweep_algos.envs.builtin.listed import ListedEnv
from qsweep_algos.envs.exact.model import changing_wrappers, model_of
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.importing import cached_until_unload
from qsweep_algos.mdp.bisimulation import bisimulate, takes_seconds
from qsweep_algos.mdp.finite import FiniteMDP, Floats, Ints, Mask
from qsweep_algos.mdp.planning import Form, q_error, regret, solve
from qsweep_algos.metrics import Metric
from qsweep_algos.truth.values import exact_metrics

MAX_STATES = 20_000  # each goes through the network at every evaluation
MAX_PAIRS = 20_000  # of states, on which distances are compared
DONUT_POSITIONS = 768
NEIGHBOURS = 5

REWARD_ERROR = Metric("Mean error of the predicted reward, on fixed states", "min", log_scale=True)
AGREEMENT = Metric("Rank correlation of latent and bisimulation distance", "max")
POSITION_R2 = Metric("R² of position from the latent", "max")
COPY_RATIO = Metric("Latent distance of copies over that of random states", "min", log_scale=True)


@dataclass(frozen=True, eq=False)
class Probe:
    observations: NDArray[Any]  # as the env gives them
    rewards: Floats  # (observations, actions), the expected ones
    gamma: float
    mdp: FiniteMDP | None = None  # if there is one, the observations are of its states
    positions: donut.Points | None = None  # on a donut; the observations repeat them for each track

    @property
    def masks(self) -> Mask | None:
        """(observations, actions): the legal ones, where the agent is to obey a mask."""
        return self.mdp.legal if self.mdp else None

    def regret(self, actions: Any) -> float:
        """Of the policy that takes these actions, counted from 0, on `observations`."""
        assert self.mdp is not None
        return float(regret(self.mdp, self.gamma, actions))

    def q_error(self, q: Any, temperature: float | None = None, form: Form = "entropy") -> float:
        """A soft learner gives its temperature and form, to be held to its own fixed point."""
        assert self.mdp is not None
        return float(q_error(self.mdp, q, solve(self.mdp, self.gamma, temperature, form).q))

    def metrics(self, latent: bool, rewards: bool | None = None) -> dict[str, Metric]:
        """What `measure` gives with latents or without, and with predicted rewards or without."""
        metrics = exact_metrics(self.mdp) if self.mdp else {}
        if latent if rewards is None else rewards:
            metrics["reward_error"] = REWARD_ERROR
        if latent:
            if self.has_metric:
                metrics["bisimulation_agreement"] = AGREEMENT
            if self.positions is not None:
                metrics["position_r2"] = POSITION_R2
                if len(self.observations) > len(self.positions):
                    metrics["copy_distance_ratio"] = COPY_RATIO
        return metrics

    def measure(
        self,
        q: NDArray[Any],
        latents: NDArray[Any] | None = None,
        rewards: NDArray[Any] | None = None,
        temperature: float | None = None,
        form: Form = "entropy",
    ) -> dict[str, float]:
        """For one seed, from its Q-values, latents and predicted rewards on `observations`."""
        names = self.metrics(latents is not None, rewards is not None)
        if not all(np.isfinite(part).all() for part in (q, latents, rewards) if part is not None):
            return dict.fromkeys(names, np.nan)
        values = {}
        if self.mdp:
            allowed = q if self.masks is None else np.where(self.masks, q, -np.inf)
            values["q_error"] = self.q_error(q, temperature, form)
            values["regret"] = self.regret(allowed.argmax(axis=1))
        if rewards is not None:
            errors = np.abs(rewards - self.rewards)[self.states]
            legal = ... if self.masks is None else self.masks[self.states]
            values["reward_error"] = float(errors[legal].mean())
        if latents is None:
            return values
        latents = np.asarray(latents, np.float64).reshape(len(q), -1)
        if self.has_metric:
            values["bisimulation_agreement"] = self._agreement(latents)
        if self.positions is not None:
            by_track = latents.reshape(-1, len(self.positions), latents.shape[1])
            values["position_r2"] = _position_r2(by_track, self.positions)
            if len(by_track) > 1:
                values["copy_distance_ratio"] = _copy_ratio(by_track)
        return values

    @cached_property
    def states(self) -> Ints:
        """The observations that count: those in which an agent acts."""
        return np.flatnonzero(self.mdp.live) if self.mdp else np.arange(len(self.observations))

    @cached_property
    def has_metric(self) -> bool:
        """The metric compares states action by action, so it needs every action to be legal."""
        if self.mdp is None or self.masks is not None:
            return False
        return self.states.size > 2 and takes_seconds(self.mdp)

    @cached_property
    def metric(self) -> Floats:
        """The bisimulation metric, where `has_metric`."""
        assert self.mdp is not None
        return bisimulate(self.mdp, self.gamma).metric

    @cached_property
    def _ranked_pairs(self) -> tuple[Ints, Ints, Floats]:
        s, t = (self.states[side] for side in np.triu_indices(self.states.size, 1))
        some = np.random.default_rng(0).choice(s.size, min(s.size, MAX_PAIRS), replace=False)
        distances = self.metric[s[some], t[some]]
        # Rounded, so that equal distances tie.
        return s[some], t[some], _centred_ranks((distances / (distances.max() or 1)).round(9))

    def _agreement(self, latents: Floats) -> float:
        """Spearman's correlation, and 0 for a collapsed encoder."""
        s, t, truth = self._ranked_pairs
        ranks = _centred_ranks(np.linalg.norm(latents[s] - latents[t], axis=1))
        scale = np.linalg.norm(ranks) * np.linalg.norm(truth)
        return float(ranks @ truth / scale) if scale else 0.0


def probe_of(spec: EnvSpec, gamma: float, masked: bool = False) -> Probe | None:
    """None where no truth is known. Cached."""
    mdp = model_of(spec, masked)
    if mdp and (gamma >= 1 or mdp.states > MAX_STATES):
        mdp = None
    return _probe(spec, gamma, mdp)


def list_observations(env: gym.Env) -> NDArray[Any]:
    """Of every state of an env that has a model."""
    if isinstance(env.unwrapped, ListedEnv):
        return env.unwrapped.observations()
    space = env.observation_space
    assert isinstance(space, gym.spaces.Discrete)
    return int(space.start) + np.arange(int(space.n))


@cached_until_unload(8)
def _probe(spec: EnvSpec, gamma: float, mdp: FiniteMDP | None) -> Probe | None:
    with spec.make() as env:
        world = env.unwrapped
        if mdp:
            positions = world.positions if isinstance(world, donut.DonutGrid) else None
            return Probe(list_observations(env), mdp.expected_reward, gamma, mdp, positions)
        if not isinstance(world, donut.DonutWorld) or changing_wrappers(env):
            return None
    positions = donut.draw_positions(np.random.default_rng(0), DONUT_POSITIONS)
    pixels, before = donut.pixel_of(positions), positions[:, None]
    pictures = [world.picture(pixel, track) for track in range(world.tracks) for pixel in pixels]
    rewards = donut.clockwise_angle(before, donut.move(before, donut.DIRECTIONS))
    return Probe(np.stack(pictures), np.tile(rewards, (world.tracks, 1)), gamma, None, positions)


def _centred_ranks(values: Floats) -> Floats:
    """Ties share their mean rank. Importing scipy.stats for this would take most of a second."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2 - values.size / 2)[inverse]


def _position_r2(by_track: Floats, positions: donut.Points) -> float:
    """Predicts each position from those of its nearest neighbours in the latent space.

    Each pixel is used once, on one track. Otherwise an encoder that merely told pictures apart
    would find the answer in the picture's own repeats.
    """
    once = np.sort(np.unique(donut.pixel_of(positions), return_index=True)[1])
    latents, truth = by_track[np.arange(once.size) % len(by_track), once], positions[once]
    distances = cdist(latents, latents)
    np.fill_diagonal(distances, np.inf)
    guess = truth[np.argpartition(distances, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]].mean(axis=1)
    return float(1 - np.mean(np.abs(guess - truth) ** 2) / truth.var())


def _copy_ratio(by_track: Floats) -> float:
    """1 for a collapsed encoder, to which copies are no closer than any other states."""
    one, other = np.triu_indices(len(by_track), 1)
    copies = np.linalg.norm(by_track[one] - by_track[other], axis=-1).mean()
    each = np.arange(by_track.shape[1])
    anywhere = pdist(by_track[each % len(by_track), each]).mean()
    return float(copies / anywhere) if anywhere else 1.0
