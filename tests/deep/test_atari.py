"""The protocols on the real emulator."""

import numpy as np
import pytest
from deep.toys import assert_same, make, snapshot, weights

from qsweep_algos import EnvSpec, Evaluation, InputError, Task, seeding
from qsweep_algos.deep import DeepMDPAgent, DeepMDPSettings
from qsweep_algos.envs.vector.emulators import SharedEmulator
from qsweep_algos.evaluation import Evaluator, Rules, evaluation_rules
from qsweep_algos.upgrade import CONVENTIONS, upgraded_state

INVADERS = EnvSpec(id="ALE/SpaceInvaders-v5", args={"protocol": "atari100k"})


@pytest.mark.parametrize("env_id", ["ALE/Pong-v5", "PongNoFrameskip-v4"])
def test_100_steps_are_400_frames(env_id):
    with EnvSpec(id=env_id).make() as env:
        _, first = env.reset(seed=0)
        for _ in range(100):
            observation, *_, last = env.step(0)
    assert last["episode_frame_number"] - first["episode_frame_number"] == 400
    assert observation.shape == (4, 84, 84)


@pytest.mark.parametrize(("protocol", "sticky"), [("sticky", True), ("atari100k", False)])
def test_only_the_default_protocol_has_sticky_actions(protocol, sticky):
    endings = []
    with EnvSpec(id="ALE/Pong-v5", args={"protocol": protocol}).make() as env:
        noops = env.reset(seed=0)[1]["episode_frame_number"]
        for _ in range(2):
            while env.reset()[1]["episode_frame_number"] != noops:
                pass
            endings.append([env.step(2 + step % 2)[0][-1] for step in range(30)])
    assert np.array_equal(*endings) != sticky


def test_training_clips_rewards_and_ends_at_a_lost_life_but_scores_the_whole_game():
    agent = make(
        INVADERS, encoder="small", warmup_steps=10_000, evaluation={"max_episode_steps": 1}
    )
    while not len(agent.get_state()["env/0/recent_returns"]):
        agent.train(50)
    state = agent.get_state()
    # The same game again, straight on the env.
    env = INVADERS.make()
    env.reset(seed=int(seeding.sequence(0, "env").generate_state(1)[0]) % 2**31)
    rewards, lives = [], [3]
    for action in state["replay/0/action"]:
        _, reward, terminated, _, info = env.step(action)
        rewards.append(reward)
        lives.append(info["lives"])
        if terminated:
            break
    steps = len(rewards)
    assert max(rewards) > 1 and lives[-1] == 0
    assert state["env/0/recent_returns"].tolist() == [sum(rewards)]
    np.testing.assert_array_equal(state["replay/0/reward"][:steps], np.sign(rewards))
    np.testing.assert_array_equal(state["replay/0/terminal"][:steps], np.diff(lives) < 0)
    assert state["replay/0/terminal"][:steps].sum() == 3


def test_a_lost_life_clears_the_stack_for_acting_the_replay_and_a_resume():
    config = {"encoder": "tiny", "warmup_steps": 10_000, "clear_stack": True}
    breakout = EnvSpec(id="ALE/Breakout-v5", args={"protocol": "atari100k"})
    agent, resumed = make(breakout, **config), make(breakout, **config)
    loop, seen = agent._loops[0], []
    while not (lost := np.flatnonzero(agent.get_state()["replay/0/terminal"])).size:
        seen.append(loop.collector.observations[0].copy())
        agent.train(1)
    resumed.set_state(agent.get_state())
    for _ in range(5):
        seen.append(loop.collector.observations[0].copy())
        agent.train(1)
    assert [int(stack.any((0, 1)).sum()) for stack in seen[lost[0] :]] == [4, 1, 2, 3, 4, 4]
    batch = loop.replay.sample((np.arange(len(seen))[None] + 0.5) / len(seen), 1, 0.9)
    np.testing.assert_array_equal(batch.observation[0], seen)
    resumed.train(5)
    assert_same(snapshot(agent), snapshot(resumed))


def test_the_replay_gives_back_the_stacks_that_the_agent_saw():
    agent = make(INVADERS, encoder="small")
    loop, seen = agent._loops[0], []
    for _ in range(12):
        seen.append(loop.collector.observations[0].copy())
        agent.train(1)
    batch = loop.replay.sample((np.arange(12)[None] + 0.5) / 12, 1, 0.9)
    np.testing.assert_array_equal(batch.observation[0], seen)


@pytest.mark.parametrize("protocol", ["sticky", "atari100k"])
def test_a_restore_is_exact_across_games_and_reseedings(protocol, monkeypatch):
    monkeypatch.setattr(SharedEmulator, "steps_between_seeds", 50)
    env = EnvSpec(id="ALE/Qbert-v5", args={"protocol": protocol, "max_num_frames_per_episode": 130})
    before, after = (make(env, encoder="small", warmup_steps=10_000) for _ in "ab")
    before.train(115)
    state = before.get_state()
    assert 0 < state["env/0/seeded_episode"] < state["env/0/episode"]
    assert len(state["env/0/actions"]) < 50 + 33
    after.set_state(state)
    for agent in (before, after):
        agent.train(70)
    assert not after.notes
    assert_same(snapshot(before), snapshot(after))


def test_lanes_of_one_emulator_are_restored_from_histories_of_any_length():
    args = {"max_num_frames_per_episode": 200}
    actions = np.random.default_rng(0).integers(6, size=70).tolist()
    histories, seeds = [actions, actions[:45], []], [3, 4, 5]
    reached = SharedEmulator("qbert", args, 3, 2).restore_all(seeds, histories)
    with EnvSpec(id="ALE/Qbert-v5", args=args).make() as env:
        for seed, history, (observation, score) in zip(seeds, histories, reached, strict=True):
            seen, total = env.reset(seed=seed)[0], 0
            for action in history:
                seen, reward, terminated, truncated, _ = env.step(action)
                total += reward
                if terminated or truncated:
                    seen, total = env.reset()[0], 0
            assert np.array_equal(seen, observation) and total == score


def test_evaluation_seeds_a_lane_once_for_five_games_and_repeats(monkeypatch):
    seeded, reset = [], SharedEmulator.reset
    monkeypatch.setattr(SharedEmulator, "reset", lambda *a: seeded.extend(a[2]) or reset(*a))
    evaluation = Evaluation(episodes=6, epsilon=1, max_episode_steps=70)
    evaluator = Evaluator(EnvSpec(id="ALE/Qbert-v5"), evaluation)

    def returns(seeds):
        return evaluator.returns(lambda: lambda lanes, _: [0] * len(lanes), seeds, 9)

    both = returns([0, 1])
    assert both.shape == (2, 6) and len(np.unique(both)) > 1
    assert len(seeded) == 12 and seeded.count(None) == 8
    np.testing.assert_array_equal(returns([1])[0], both[1])


def test_a_checkpoint_of_format_1_restarts_the_game_as_a_truncation_and_keeps_the_rest():
    config = {
        "encoder": "small",
        "batch_size": 2,
        "evaluation": {"episodes": 1, "max_episode_steps": 5},
    }
    before, after = (make(INVADERS, kind=DeepMDPAgent, **config) for _ in "ab")
    before.train(45)
    old = {k: v for k, v in before.get_state().items() if "seeded_episode" not in k}
    after.set_state(upgraded_state(old | {"env/0/episode": 1}, 1))  # in a game that had no seed
    assert "restarted the episodes in progress" in after.notes[0]
    assert_same(weights(before), weights(after))
    after.train(3)
    state, results = after.get_state(), after.evaluate()
    assert np.flatnonzero(state["replay/0/last"]).tolist() == [44]
    assert not state["replay/0/terminal"].any()
    assert state["replay/0/depth"][44:].tolist() == [4, 1, 2, 3]
    assert np.isnan(results["train_return"])  # Half a game is no score.
    assert results["human_normalised"] == pytest.approx((results["return"] - 148) / (1668.7 - 148))


def test_the_protocol_is_logged_and_the_memory_is_stated_without_a_gpu():
    task = Task(EnvSpec(id="ALE/Pong-v5"), (0, 1), gpu=0.5)
    described = DeepMDPAgent.describe(DeepMDPSettings(replay_capacity=10**6), task)
    assert described.facts["atari_protocol"].startswith("sticky: ")
    assert described.facts["encoder"] == "nature"
    assert 2 * 7.056e9 < described.memory_bytes < 2 * 7.8e9
    assert evaluation_rules(task.env, task.evaluation) == Rules(0.001, 27_000, is_default=True)


@pytest.mark.parametrize(
    ("args", "message"),
    [({"protocol": "atari_100k"}, "Did you mean 'atari100k'"), ({"frameskip": 1}, "not frameskip")],
)
def test_arguments_that_would_change_the_protocol_are_refused(args, message):
    with pytest.raises(InputError, match=message):
        EnvSpec(id="ALE/Pong-v5", args=args).make()


@pytest.mark.parametrize(
    ("name", "args", "release", "sticky"),
    [
        ("PongNoFrameskip-v4", {}, None, 0),
        ("PongNoFrameskip-v0", {}, None, 0.25),
        ("PongNoFrameskip-v4", {"protocol": "sticky"}, None, 0.25),
        ("PongNoFrameskip-v4", {}, "0.2.0", 0.25),
    ],
)
def test_an_id_has_its_own_sticky_actions_but_in_a_stored_sweep(name, args, release, sticky):
    with EnvSpec(id=name, args=args, conventions=CONVENTIONS[release]).make() as game:
        assert game.protocol.sticky_probability == sticky
        assert not game.protocol.life_loss_is_terminal
