"""Prioritised replay against a naive twin, which keeps a plain list of priorities."""

import numpy as np
import pytest
import torch
from deep.toys import Counting, make
from gymnasium import spaces

from qsweep_algos.deep.networks.heads import ScalarHead, td_loss
from qsweep_algos.deep.networks.observations import Packer
from qsweep_algos.deep.replay.frames import Replay
from qsweep_algos.deep.replay.priorities import Priorities


# Large frames in episodes of one step push transitions out before the capacity is reached.
@pytest.mark.parametrize(
    ("capacity", "size", "alpha"), [(1, 1, 0.5), (8, 1, 1.0), (70, 1, 0.6), (70, 2_000, 0.5)]
)
def test_draws_and_weights_are_the_naive_ones(capacity, size, alpha):
    random, members = np.random.default_rng(0), np.arange(2)
    replay = Replay(2, capacity, Packer(spaces.Box(0, 1, (size,))))
    priorities, frames = Priorities(replay, 2, capacity, alpha), np.zeros((2, size), np.float32)
    naive, largest = [[], []], [1.0, 1.0]
    for turn in range(60):
        for _ in range(random.integers(turn == 0, 9)):
            replay.begin(members, frames)
            replay.add(members, np.full(2, float(replay.added)), np.ones(2, bool), frames)
            for m in members:
                naive[m].append(largest[m])
        if turn % 7 == 0:  # as a resume does
            states = [priorities.get_state(m) for m in members]
            priorities = Priorities(replay, 2, capacity, alpha)
            for m in members:
                priorities.set_state(m, states[m])
        uniforms, errors = random.random((2, 5)), random.exponential(2, (2, 5)).astype(np.float32)
        uniforms[:, :2] = 0, 1 - 2**-53
        places, weights = priorities.draw(uniforms, beta=0.4)
        drawn = replay.sample(places, 1, 0.9).reward.numpy().astype(int)
        priorities.update(errors)
        for m in members:
            held = sorted(range(replay.oldest[m], replay.added), key=lambda i: i % capacity)
            chance = np.array(naive[m])[held] / np.array(naive[m])[held].sum()
            picks = np.searchsorted(chance.cumsum(), uniforms[m], "right").clip(max=len(held) - 1)
            assert drawn[m].tolist() == [held[pick] for pick in picks]
            expected = (len(held) * chance[picks]) ** -0.4
            np.testing.assert_allclose(weights[m], expected / expected.max(), rtol=1e-5)
            for number, error in zip(drawn[m], errors[m].tolist(), strict=True):
                naive[m][number] = (error + 1e-6) ** alpha
                largest[m] = max(largest[m], naive[m][number])
    assert (replay.oldest > replay.added - capacity).all() == (size > 1)


@pytest.mark.parametrize("kind", ["huber", "squared", "mse"])
def test_a_scalar_heads_priority_is_the_size_of_its_error(kind):
    errors = torch.tensor([0, -0.3, 1, 4, -70])
    found = ScalarHead(kind).error(td_loss(errors, 0 * errors, kind))
    torch.testing.assert_close(found, errors.abs())


class Lottery(Counting):
    """One state, whose every fifth step pays 1. So Q is 0.2, and the paid steps err the most."""

    paid = 0

    def step(self, action):
        self.paid += 1
        return np.zeros(1, np.float32), float(self.paid % 5 == 0), True, False, {}


# Without weights, Q settles where 0.2·(1 − Q)² = 0.8·Q².
@pytest.mark.parametrize(("beta", "value"), [(1, 0.2), (0, 1 / 3)])
def test_importance_weights_undo_the_bias(beta, value):
    settling = {"kind": "linear", "start": 0.005, "steps": 500}
    config = {"priority": {"alpha": 1, "beta": beta}, "batch_size": 64, "replay_capacity": 200}
    agent = make(Lottery, step_size=settling, epsilon=1, hidden=[8], **config)
    agent.train(500)
    assert agent.q_values([[0]]).mean() == pytest.approx(value, abs=0.03)


def test_a_diverged_seed_still_draws_from_its_replay():
    agent = make("CartPole-v1", (0, 1), priority=True)
    state = agent.get_state()
    state["weights/encoder/dense0/weight"][1, 0, 0] = np.nan
    agent.set_state(state)
    agent.train(60)
    assert agent.evaluate()["diverged"].tolist() == [0, 1]
    assert np.isfinite(agent.get_state()["replay/1/priorities"]).all()
