"""The replay against a naive twin that keeps every observation whole."""

import numpy as np
import pytest
import torch
from deep.toys import Counting, make, toy
from gymnasium import spaces
from hypothesis import example, given
from hypothesis import strategies as st

from qsweep_algos.deep.networks.observations import Packer
from qsweep_algos.deep.replay.frames import Replay, replay_bytes

CPU, GAMMA = torch.device("cpu"), 0.5
ATARI = Packer(spaces.Box(0, 255, (4, 84, 84), np.uint8), stack=4)
STACKS = Packer(spaces.Box(0, 255, (4, 16, 16), np.uint8), stack=4)
VECTORS = Packer(spaces.Box(0, 255, (2,)))


@pytest.mark.parametrize("given_as", [np.array, list])
def test_a_stack_of_frames_is_packed_with_the_newest_last(given_as):
    stacks = np.random.default_rng(0).integers(256, size=(3, 4, 84, 84), dtype=np.uint8)
    packed = ATARI.pack(given_as(stacks))
    assert packed.dtype == np.uint8
    assert np.array_equal(packed, stacks.transpose(0, 2, 3, 1))
    assert np.array_equal(ATARI.newest_frames(packed), stacks[:, -1].reshape(3, -1))


def naive_sample(history, index, n_step):
    observation, action, reward, following, first = history[index]
    total, discount = 0.0, 1.0
    for _, _, paid, bootstrap, event in history[index : index + n_step]:  # noqa: B007
        total += discount * paid
        discount *= 0 if event in ("terminated", "life lost") else GAMMA
        if event != "goes on":
            break
    step_discount = 0 if first in ("terminated", "life lost") else GAMMA
    return observation, action, reward, following, total, discount, bootstrap, step_discount


def naive_sequence(history, index, horizon):
    """Actions, rewards, the states that they lead to, and which of those are real."""
    steps = []
    for _, action, reward, following, event in history[index : index + horizon]:
        steps.append((action, reward, following, True))
        if event != "goes on":
            break
    steps += [(0, 0, steps[-1][2], False)] * (horizon - len(steps))
    return tuple(zip(*steps, strict=True))


def fill(packer, capacity, events, *, indexed_by_torch=False):
    """Plays `events` (steps, members) into a replay, and into a list for each member."""
    members, random = len(events[0]), np.random.default_rng(0)
    replay = Replay(members, capacity, packer)
    if indexed_by_torch:  # as on a GPU
        replay._host_frames = None

    def after(observation):
        fresh = random.integers(1, 256, packer.shape).astype(packer.dtype)
        return np.dstack([observation[..., 1:], fresh[..., 0]]) if packer.stack > 1 else fresh

    black, histories = np.zeros(packer.shape, packer.dtype), [[] for _ in range(members)]
    now = [after(black) for _ in range(members)]
    replay.begin(np.arange(members), np.array(now))
    for happened in events:
        actions, rewards = random.integers(9, size=members), random.integers(9, size=members) * 1.0
        following = [after(observation) for observation in now]
        terminals = np.isin(happened, ["terminated", "life lost"])
        replay.add(actions, rewards, terminals, np.array(following))
        for m, event in enumerate(happened):
            histories[m].append((now[m], actions[m], rewards[m], following[m], event))
            now[m] = following[m]
            if event in ("terminated", "truncated"):
                now[m] = after(black)
                replay.begin(np.array([m]), now[m][None])
    return replay, histories


def assert_holds_the_last(count, replay, histories, n_step):
    uniforms = np.tile((np.arange(count) + 0.5) / count, (len(histories), 1))
    batch = replay.sample(uniforms, n_step, GAMMA, horizon=n_step)
    for m, history in enumerate(histories):
        expected = [naive_sample(history[-count:], i, n_step) for i in range(count)]
        for found, column in zip(batch[:8], zip(*expected, strict=True), strict=True):
            np.testing.assert_array_equal(found[m], column)
        sequences = [naive_sequence(history[-count:], i, n_step) for i in range(count)]
        ahead = batch.ahead_action, batch.ahead_reward, batch.ahead_observation, batch.ahead_valid
        for found, column in zip(ahead, zip(*sequences, strict=True), strict=True):
            np.testing.assert_array_equal(found[m], column)


EVENT = st.sampled_from(["goes on"] * 4 + ["terminated", "truncated", "life lost"])
LIMIT_OF_3 = [("goes on",) * 2, ("goes on",) * 2, ("truncated", "terminated")] * 15


@given(
    packer=st.sampled_from([VECTORS, STACKS]),
    capacity=st.integers(1, 12),
    n_step=st.integers(1, 5),
    events=st.lists(st.tuples(EVENT, EVENT), min_size=1, max_size=50),
    indexed_by_torch=st.booleans(),
)
@example(VECTORS, 10, 1, LIMIT_OF_3, False)
@example(VECTORS, 10, 3, LIMIT_OF_3, False)
@example(STACKS, 10, 3, LIMIT_OF_3, True)
@example(STACKS, 10, 3, [("truncated", "terminated")] * 40, False)
def test_every_sample_equals_the_naive_one(packer, capacity, n_step, events, indexed_by_torch):
    replay, histories = fill(packer, capacity, events, indexed_by_torch=indexed_by_torch)
    assert_holds_the_last(min(capacity, len(events)), replay, histories, n_step)
    copy, _ = fill(packer, capacity, events[:1], indexed_by_torch=indexed_by_torch)
    for member in (0, 1):
        copy.set_state(member, replay.get_state(member))
    assert_holds_the_last(min(capacity, len(events)), copy, histories, n_step)


def test_short_episodes_of_large_frames_lose_old_transitions_and_corrupt_none():
    replay, histories = fill(ATARI, 20, [("goes on",), ("truncated",)] * 30)
    # 26 frames: the first of a new episode, 8 episodes of 3, and a last frame that is of no use.
    assert_holds_the_last(16, replay, histories, 3)


@pytest.mark.parametrize("capacity", [1_000, 100_000, 1_000_000])
def test_an_atari_transition_takes_at_most_7300_bytes(capacity):
    assert 84 * 84 < replay_bytes(capacity, ATARI) / capacity <= 7_300


def test_the_stated_size_is_the_allocated_one():
    replay = Replay(2, 1_000, ATARI)
    assert replay._frames.nbytes + replay._transitions.nbytes == 2 * replay_bytes(1_000, ATARI)


@pytest.mark.parametrize("terminates", [True, False])
def test_an_agent_stores_true_last_observations_and_no_reset_step(terminates):
    agent = make(toy(Counting, terminates=terminates), (0, 1), replay_capacity=10)
    agent.train(99)
    batch = agent._loops[0].replay.sample(np.tile(np.arange(0.05, 1, 0.1), (2, 1)), 1, GAMMA)
    counts = np.tile([2, 0, 1, 2, 0, 1, 2, 0, 1, 2], (2, 1))
    np.testing.assert_array_equal(batch.observation[..., 0], counts)
    np.testing.assert_array_equal(batch.next_observation[..., 0], counts + 1)
    np.testing.assert_array_equal(batch.discount, np.where((counts == 2) & terminates, 0, GAMMA))
    results = agent.evaluate()
    assert [*results["return"], *results["train_return"]] == [3] * 4
