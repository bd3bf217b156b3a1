"""Every option still finds Q* of a small task, and DeepMDP's heads learn what they should."""

import numpy as np
import pytest
from deep.toys import Counting, Cues, make, make_mdp, toy, weights
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr

from qsweep_algos import EnvSpec
from qsweep_algos.deep import DeepMDPAgent, DeepQAgent
from qsweep_algos.envs.exact.model import model_of
from qsweep_algos.mdp import bisimulate

GAMMA = 0.5
Q_STAR = np.array([[GAMMA, 0], [0, GAMMA], [1, 0], [0, 1]])
SETTLING = {"kind": "linear", "start": 0.005, "end": 0, "steps": 400}
COMMON = {"gamma": GAMMA, "epsilon": 1, "step_size": SETTLING, "hidden": [32]}
IMAGES = {"look": "first"}


def learnt(env_args, kind, config):
    agent = make(toy(Cues, **env_args), kind=kind, **(COMMON | config))
    agent.train(400)
    return agent, Cues(**env_args).every_observation()


@pytest.mark.parametrize(
    ("env_args", "config"),
    [
        ({}, {"double": False}),
        ({}, {"double": True}),
        ({}, {"dueling": True}),
        ({}, {"td_loss": "squared", "max_gradient_norm": None}),
        ({}, {"max_gradient_norm": 0.01}),
        ({}, {"atoms": 5, "v_min": 0, "v_max": 1, "dueling": True}),
        ({}, {"quantiles": 4}),
        ({}, {"priority": {}, "noisy": True, "atoms": 5, "v_min": 0, "v_max": 1}),
        ({}, {"target_period_steps": 1}),
        ({}, {"updates_per_burst": 10}),
        ({}, {"precision": "bf16"}),
        ({}, {"latent_dim": 4}),
        ({}, {"encoder": "deep.toys:NormedEncoder"}),
        ({"look": "state"}, {}),
        ({"look": "tuple"}, {}),
        ({"look": "dict"}, {}),
        ({"look": "grey"}, {}),
        (IMAGES | {"side": 2}, {}),
        ({"look": "last"}, {"subtract_background": True, "input_scale": 2}),
        (IMAGES | {"side": 4}, {"encoder": "grid"}),
        (IMAGES, {"shift_pixels": 1}),
        (IMAGES, {"encoder": "mlp", "input_scale": 0.1}),
        (IMAGES, {"encoder": "deep.toys:ConvEncoder"}),
        (IMAGES | {"side": 26}, {"encoder": "small"}),
        (IMAGES | {"side": 36}, {"encoder": "nature", "batch_size": 8}),
    ],
    ids=str,
)
def test_finds_q_star(env_args, config):
    agent, observations = learnt(env_args, DeepQAgent, config)
    np.testing.assert_allclose(agent.q_values(observations), Q_STAR, atol=0.06)
    assert agent.act(observations).tolist() == [5, 6, 5, 6]
    assert agent.evaluate()["return"] == 1


def test_n_step_returns_value_the_behaviour_in_between():
    agent, observations = learnt({}, DeepQAgent, {"n_step": 2})
    # Uniform actions follow the second cue half of the time.
    np.testing.assert_allclose(
        agent.q_values(observations), Q_STAR * [[0.5], [0.5], [1], [1]], atol=0.08
    )


@pytest.mark.parametrize("atoms", [1, 9])
@pytest.mark.parametrize(("form", "prior"), [("entropy", 1), ("kl", 0.5)])
def test_soft_targets_find_their_own_fixed_point(form, prior, atoms):
    config = {"temperature": 2, "form": form, "atoms": atoms, "v_min": 0, "v_max": 2}
    agent, observations = learnt({}, DeepQAgent, config)
    value = 2 * np.log(prior * (np.exp(1 / 2) + 1))
    expected = Q_STAR * [[value], [value], [1], [1]]
    np.testing.assert_allclose(agent.q_values(observations), expected, atol=0.06)


@pytest.mark.parametrize(
    ("env_args", "config"),
    [
        ({}, {}),
        ({}, {"square_transition_loss": True, "detach_transition_target": True}),
        ({}, {"atoms": 5, "v_min": 0, "v_max": 1, "reconstruction_loss_weight": 1}),
        (IMAGES, {}),
        (IMAGES, {"transition_model": "conv1"}),
        (IMAGES, {"transition_model": "conv2"}),
    ],
    ids=str,
)
def test_deepmdp_finds_q_star_and_the_rewards(env_args, config):
    agent, observations = learnt(env_args, DeepMDPAgent, config)
    np.testing.assert_allclose(agent.q_values(observations), Q_STAR, atol=0.06)
    np.testing.assert_allclose(agent.predicted_rewards(observations), Q_STAR == 1, atol=0.06)
    assert agent.evaluate()["collapsed"] == 0
    assert not agent.notes


def test_munchausen_widens_the_action_gaps_of_a_colder_soft_learner():
    config = {"munchausen": {"alpha": 0.5, "temperature": 2, "clip": -99}, "double": False}
    agent, observations = learnt({}, DeepQAgent, config)
    value = np.log(np.exp(1) + 1)  # of the second cue, at the temperature (1 − α)·τ
    gaps = np.abs(np.diff(agent.q_values(observations))).ravel()
    np.testing.assert_allclose(gaps, np.array([GAMMA * value] * 2 + [1, 1]) / 0.5, atol=0.06)


def test_quantiles_find_the_spread_of_a_return():
    class Gamble(Counting):
        def step(self, action):
            self.turn = getattr(self, "turn", 0) + 1
            return np.zeros(1, np.float32), 10.0 * (self.turn % 2), True, False, {}

    settling = {"kind": "linear", "start": 0.1, "steps": 400}
    agent = make(Gamble, quantiles=2, hidden=[], epsilon=1, step_size=settling)
    agent.train(400)
    # Under the Huber loss, each stops where the near outcome's pull meets the far one's: ⅓ inside.
    found = weights(agent)["weights/q/dense0/bias"].reshape(2, 2)
    np.testing.assert_allclose(found, [[1 / 3, 10 - 1 / 3]] * 2, atol=0.15)


def test_noisy_layers_explore_without_epsilon_and_are_evaluated_without_noise():
    def second_actions_share(noisy):
        agent = make(Counting, noisy=noisy, epsilon=0, warmup_steps=0, step_size=0, hidden=[])
        state = agent.get_state()
        state["weights/q/dense0/weight"][:], state["weights/q/dense0/bias"][:] = 0, [0.1, 0]
        agent.set_state(state)
        agent.train(100)
        assert agent.act([[0], [1], [2]]).tolist() == [0, 0, 0]
        return agent.get_state()["replay/0/action"].mean()

    assert second_actions_share(False) == 0
    assert 0.25 < second_actions_share(True) < 0.6


@pytest.mark.parametrize(("terminates", "value"), [(True, 1 + GAMMA + GAMMA**2), (False, 2)])
def test_a_time_limit_bootstraps_and_a_termination_does_not(terminates, value):
    class Blind(Counting):
        """Its last observation looks like its first, so Q can be learnt for it."""

        def step(self, action):
            observation, *rest = super().step(action)
            return observation % 3, *rest

    agent = make(toy(Blind, terminates=terminates), n_step=3, **COMMON)
    agent.train(400)
    np.testing.assert_allclose(agent.q_values([[0]]), value, atol=0.05)


def test_the_transition_model_predicts_one_step_under_n_step_targets():
    agent = make_mdp(
        Counting, n_step=3, detach_transition_target=True, lipschitz_target=9, **COMMON
    )
    agent.train(400)
    latents, predicted = (
        agent.latents([[0], [1], [2], [3]]),
        agent.predicted_next_latents([[0], [1], [2]]),
    )
    errors = np.linalg.norm(predicted - latents[1:, None], axis=2)
    assert errors.max() < 0.1 * np.linalg.norm(np.diff(latents, axis=0), axis=1).min()


def test_the_transition_loss_alone_collapses_the_latents_and_is_warned_of_once():
    class Noise(Counting):
        """Only a constant latent can be predicted."""

        def step(self, action):
            return 10 * self.np_random.random(1, np.float32), 0.0, False, False, {}

    only = {"q_loss_weight": 0, "reward_loss_weight": 0, "transition_loss_weight": 1}
    only["detach_transition_target"] = False
    agent = make_mdp(
        Noise, (4,), latent_dim=2, **only, **COMMON, evaluation={"max_episode_steps": 1}
    )
    untrained = weights(agent)["weights/q/dense0/weight"]
    agent.train(41)
    assert agent.evaluate()["collapsed"] == 0
    agent.train(359)
    agent.evaluate()
    assert agent.evaluate()["collapsed"] == 1
    warned = [note.partition(":")[0] for note in agent.notes if "collapse" in note]
    assert warned == ["latent collapse in seed 4 by step 400"]
    assert (weights(agent)["weights/q/dense0/weight"] == untrained).all()


def test_the_penalty_holds_the_slopes_down():
    slopes = []
    for weight in (0, 100):
        agent, _ = learnt(
            {}, DeepMDPAgent, {"gradient_penalty_weight": weight, "lipschitz_target": 0.1}
        )
        results = agent.evaluate()
        slopes.append(np.hstack([results["reward_lipschitz"], results["transition_lipschitz"]]))
    assert slopes[1].max() < 0.15 and slopes[0].min() > 0.3


def test_the_autoencoder_reconstructs():
    off = {"q_loss_weight": 0, "reward_loss_weight": 0, "transition_loss_weight": 0}
    agent, _ = learnt({"look": "grey"}, DeepMDPAgent, off | {"reconstruction_loss_weight": 1})
    assert agent.evaluate()["reconstruction_loss"] < 1e-3  # The mean picture would give 0.19.


@pytest.mark.parametrize("soft", [{}, {"temperature": 0.5}], ids=["hard", "soft"])
def test_exact_errors_fall_where_the_states_can_be_listed(soft):
    spec = EnvSpec(id="qsweep/Chain-v0", args={"states": 4, "slip": 0, "max_episode_steps": 20})
    agent = make_mdp(spec, **COMMON, **soft)
    before = agent.evaluate()
    agent.train(400)
    after = agent.evaluate()
    assert after["q_error"] < 0.05 < 0.5 < before["q_error"]
    assert after["regret"] == 0
    assert -1 <= after["bisimulation_agreement"] <= 1


def test_plain_dqn_is_graded_against_the_bisimulation_metric_too():
    spec = EnvSpec(id="qsweep/Chain-v0", args={"states": 6, "slip": 0, "max_episode_steps": 20})
    agent, mdp = make(spec, gamma=GAMMA), model_of(spec)
    live = np.flatnonzero(mdp.live)
    truth = squareform(bisimulate(mdp, GAMMA).metric[np.ix_(live, live)], checks=False).round(9)
    expected = spearmanr(pdist(agent.latents(live)), truth).statistic
    results = agent.evaluate()
    assert results["bisimulation_agreement"] == pytest.approx(expected)
    assert "reward_error" not in results
