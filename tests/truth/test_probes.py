import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr

from qsweep_algos import EnvSpec
from qsweep_algos.mdp import bisimulate, solve
from qsweep_algos.truth.probes import probe_of


def probe(env_id, gamma=0.9, **args):
    return probe_of(EnvSpec(id=env_id, args=args), gamma)


def agent_pixels(pictures):
    return np.argwhere(pictures == 255)[:, 2:].astype(float)


def measured(donut, latents):
    return donut.measure(donut.rewards, latents, np.zeros_like(donut.rewards))


def test_an_encoder_of_position_scores_well_and_one_of_pixels_tells_the_tracks_apart():
    donut = probe("qsweep/DonutWorld-v0", tracks=4)
    pixels = agent_pixels(donut.observations)
    good = measured(donut, pixels % 32)
    assert good.keys() == donut.metrics(latent=True).keys()
    assert good["position_r2"] > 0.98
    assert good["copy_distance_ratio"] == 0
    assert good["reward_error"] == pytest.approx(0.13, abs=0.01)  # of predicting nothing
    assert measured(donut, pixels)["copy_distance_ratio"] > 1


def test_useless_encoders_score_badly():
    donut = probe("qsweep/DonutWorld-v0", tracks=4)
    row, column = agent_pixels(donut.observations).astype(int).T % 32
    hashed = np.random.default_rng(0).random((32, 32, 2))[row, column]
    assert measured(donut, hashed)["position_r2"] < 0.05
    collapsed = measured(donut, 0 * hashed)
    assert collapsed["position_r2"] < 0.05
    assert collapsed["copy_distance_ratio"] == 1
    assert np.isnan(list(measured(donut, np.nan * hashed).values())).all()


def test_exact_metrics_on_a_listed_env():
    grid = probe("qsweep/PixelGrid-v0", reward="goal")
    mdp, q_star = grid.mdp, solve(grid.mdp, 0.9).q
    latents = np.random.default_rng(0).random((16, 3)).repeat(3, axis=0)
    found = grid.measure(q_star + 0.25, latents, mdp.expected_reward - 0.5)
    truth = squareform(bisimulate(mdp, 0.9).metric[:45, :45]).round(9)
    agreement = spearmanr(pdist(latents[:45]), truth).statistic
    expected = {"q_error": 0.25, "regret": 0, "reward_error": 0.5}
    assert found == pytest.approx(expected | {"bisimulation_agreement": agreement})
    assert grid.measure(-q_star)["regret"] == pytest.approx(solve(mdp, 0.9).value)
    assert grid.measure(solve(mdp, 0.9, 0.5, "kl").q, temperature=0.5, form="kl")["q_error"] == 0


def test_metrics_are_absent_where_they_are_unknown_or_slow():
    assert probe("CartPole-v1") is None
    assert probe("Taxi-v3", fickle_passenger=True) is None
    assert probe("Taxi-v3", gamma=1.0) is None
    assert probe("qsweep/Chain-v0", states=30_000) is None
    assert list(probe("Taxi-v3").metrics(latent=False)) == ["q_error", "regret"]
    assert "bisimulation_agreement" in probe("Taxi-v3", is_rainy=True).metrics(latent=True)
    assert "bisimulation_agreement" not in probe("qsweep/RandomDense-v0").metrics(latent=True)


class AnyStart(FrozenLakeEnv):
    def __init__(self):
        super().__init__()
        del self.initial_state_distrib

    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        self.s = int(self.np_random.integers(2))
        return self.s, {}


def test_regret_says_when_its_start_states_are_estimated():
    probe = probe_of(EnvSpec(id="AnyStart", factory=lambda _: AnyStart()), 0.9)
    assert "estimated start states" in probe.metrics(latent=False)["regret"].label
