"""PQN's returns against a naive twin, its promises, and that it learns."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from deep.parts import PARTS
from deep.toys import Counting, Cues, assert_same, snapshot, toy, weights
from gymnasium import spaces

from qsweep_algos import EnvSpec, Evaluation, InputError, Task
from qsweep_algos.deep import PQNAgent, PQNSettings
from qsweep_algos.deep.pqn.loop import rectification
from qsweep_algos.deep.replay.batch import Batch

SMALL = {"lanes": 3, "rollout_steps": 7, "minibatches": 3, "epochs": 2, "hidden": [19, 5]}
INVERSE = {"class": "deep.toys:InverseDynamics"}
CARTPOLE = EnvSpec(id="CartPole-v1")


def make(env, seeds=(0,), **config):
    task = Task(env, tuple(seeds), 1_000, Evaluation(episodes=2))
    return PQNAgent(PQNSettings.from_config(SMALL | config), task)


def recorded(log):
    class Wandering(gym.Env):
        """Ends at random, in either way. Each state forbids one action."""

        observation_space, action_space = spaces.Box(-9, 9, (2,)), spaces.Discrete(3, start=4)

        def move(self):
            self.state = self.np_random.uniform(-9, 9, 2).astype(np.float32)
            self.mask = np.arange(3) != self.np_random.integers(3)
            return self.state, {"action_mask": self.mask}

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return self.move()

        def step(self, action):
            before, legal = self.state, self.mask[action - 4]
            state, info = self.move()
            reward, (ends, cut) = self.np_random.normal(), self.np_random.random(2) < 0.2
            log.append((self, before, legal, reward, state, self.mask, ends, cut))
            return state, reward, bool(ends), bool(cut), info

    return toy(Wandering)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("td_lambda", [0, 0.65, 1])
def test_returns_are_the_weighted_means_of_n_step_returns_within_an_episode(td_lambda, masked):
    log, batches, gamma = [], [], 0.9
    config = {"td_lambda": td_lambda, "action_mask": masked, "epsilon": 0.5, "gamma": gamma}
    agent = make(recorded(log), (0, 1), epochs=1, **config)
    agent._loops[0]._update = lambda _, __, *batch: batches.append(batch)
    log.clear()
    for steps in 5, 17, 1, 40:  # three rollouts
        agent.train(steps)
    lanes = list(dict.fromkeys(entry[0] for entry in log))
    assert len(log) == 2 * 63 and len(lanes) == 6
    assert all(entry[2] for entry in log) == masked
    found = {
        seen.numpy().tobytes(): (member, float(value))
        for batch in batches
        for member in (0, 1)
        for seen, value in zip(batch[0][member], batch[4][member], strict=True)
    }
    for lane in lanes:
        own = [entry[1:] for entry in log if entry[0] is lane]
        for t, (seen, *_) in enumerate(own):
            member, value = found.pop(seen.tobytes())
            expected = earned = 0.0
            for n, (_, _, reward, state, mask, ends, cut) in enumerate(own[t:]):
                earned += gamma**n * reward
                q = agent.q_values([state], member)[0]
                n_step = earned + gamma ** (n + 1) * (not ends) * q[mask | (not masked)].max()
                longest = ends or cut or (t + n + 1) % 7 == 0
                expected += td_lambda**n * (1 if longest else 1 - td_lambda) * n_step
                if longest:
                    break
            assert value == pytest.approx(expected, abs=1e-5)
    assert not found


CASES = {
    "compiled": (CARTPOLE, {"step_size": {"kind": "linear", "start": 0.01}}),
    "losses": (CARTPOLE, {"losses": {"inverse": INVERSE, "mico": {"class": "mico"}}}),
    "parts": (CARTPOLE, PARTS),
    "masked": (EnvSpec(id="Taxi-v3"), {"action_mask": True}),
    "images": (toy(Cues, look="first"), {"shift_pixels": 1}),
}


@pytest.mark.parametrize(("env", "config"), CASES.values(), ids=CASES)
def test_cuts_evaluations_resumes_and_other_seeds_change_nothing(env, config):
    config = config | {"epsilon": {"kind": "linear", "steps": 60}}
    whole, cut, alone = (make(env, seeds, **config) for seeds in [(0, 1), (0, 1), (1,)])
    untrained = weights(whole)
    whole.train(100)
    for steps in 1, 19, 1, 23, 4, 52:  # within a row of lanes, and at a rollout's end
        cut.train(steps)
        results, state, cut = cut.evaluate(), cut.get_state(), make(env, (0, 1), **config)
        cut.set_state(state)
        assert not cut.notes
        assert_same(results, cut.evaluate())
    assert_same(snapshot(whole), snapshot(cut))
    alone.train(100)
    assert_same(weights(alone, 0), weights(whole, 1))
    assert all((untrained[key] != value).any() for key, value in weights(whole).items())


def test_a_loss_changes_the_run_unless_its_weight_is_0():
    runs = [make(CARTPOLE, losses={"inverse": INVERSE | {"weight": w}}) for w in (0, 1)]
    for agent in (plain := make(CARTPOLE), *runs):
        agent.train(100)
    off, on = ({key: weights(agent)[key] for key in weights(plain)} for agent in runs)
    assert_same(weights(plain), off)
    assert all(np.abs(on[key] - off[key]).max() > 1e-6 for key in on if "encoder" in key)
    assert runs[1].evaluate()["inverse_loss"] > 0


def test_without_a_target_network_target_latents_are_the_online_ones():
    agent = make(CARTPOLE)
    agent.train(100)
    parameters = agent._loops[0].parameters
    assert all(torch.equal(w, parameters.current[name]) for name, w in parameters.target.items())
    assert not any(key.startswith("target/") for key in agent.get_state())


def test_the_step_is_rectified_as_by_torchs_radam():
    weight = torch.zeros(1, dtype=torch.float64, requires_grad=True)
    optimiser, steps = torch.optim.RAdam([weight], lr=1), []
    for _ in range(300):  # Under a constant gradient, Adam's own step is 1.
        before, weight.grad = weight.item(), torch.ones_like(weight)
        optimiser.step()
        steps.append(before - weight.item())
    assert [rectification(n) for n in range(1, 301)] == pytest.approx([0] * 5 + steps[5:], 1e-5)


@pytest.mark.parametrize(("terminates", "q"), [(True, [1.75, 1.5, 1]), (False, [2, 2, 2])])
def test_it_learns_q_and_bootstraps_through_a_time_limit(terminates, q):
    class Looping(Counting):  # What it shows at the limit is a state that it also acts in.
        def step(self, action):
            observation, *rest = super().step(action)
            return observation % 3, *rest

    step_size = {"kind": "linear", "start": 0.03, "steps": 6_000}
    config = {"gamma": 0.5, "hidden": [16], "step_size": step_size}
    agent = make(toy(Looping, terminates=terminates), **config)
    agent.train(6_000)
    np.testing.assert_allclose(agent.q_values([[0], [1], [2]]).max(1), q, atol=0.02)


def test_its_defaults_balance_the_pole():
    agent = PQNAgent(PQNSettings(), Task(CARTPOLE, (0, 1, 2, 3)))
    agent.train(100_000)
    assert agent.evaluate()["return"].mean() > 150  # Random play scores 22.


@pytest.mark.parametrize(
    ("config", "message"),
    [({"minibatches": 4}, "does not split into 4"), ({"replay_capacity": 9}, "replay_capacity")],
)
def test_bad_settings_are_refused(config, message):
    with pytest.raises(InputError, match=message):
        make(CARTPOLE, **config)


def test_a_state_with_other_lanes_is_refused():
    with pytest.raises(InputError, match="has 3 lanes and 7 rollout_steps"):
        make(CARTPOLE, lanes=7, rollout_steps=3).set_state(make(CARTPOLE).get_state())


def test_sequences_follow_a_lane_to_the_end_of_its_episode_or_of_the_rollout():
    log, batches = [], []
    agent = make(recorded(log), (0, 1), epochs=1, losses={"spr": {"class": "spr", "horizon": 3}})
    agent._loops[0]._update = lambda _, __, *batch: batches.append(Batch(*batch))
    log.clear()
    agent.train(42)
    expected = {}
    for lane in {entry[0] for entry in log}:
        own = [entry[1:] for entry in log if entry[0] is lane]
        for t, (seen, *_) in enumerate(own):
            steps = expected[seen.tobytes()] = []
            for _, _, reward, state, _, ends, cut in own[t : min(t + 3, 7 * (t // 7 + 1))]:
                steps.append([reward, *state])
                if ends or cut:
                    break
    for batch in batches:
        found = torch.cat([batch.ahead_reward[..., None], batch.ahead_observation], 3)
        for at in np.ndindex(2, 7):
            steps = expected.pop(batch.observation[at].numpy().tobytes())
            np.testing.assert_allclose(found[at][batch.ahead_valid[at]], steps, rtol=1e-6)
    assert not expected
