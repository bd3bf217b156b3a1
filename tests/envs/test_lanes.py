"""Every kind of lanes gives the episodes of Gymnasium's own env, to the bit."""

import gymnasium as gym
import numpy as np
import pytest
from envs.learners import learner, quirk, trained
from envs.quirks import Drifts
from gymnasium.envs.classic_control import CartPoleEnv

from qsweep_algos import EnvSpec
from qsweep_algos.envs.vector import factory, pcg
from qsweep_algos.envs.vector.base import SerialVectorEnv
from qsweep_algos.envs.vector.factory import make_vector_env
from qsweep_algos.envs.vector.registered import RegisteredVectorEnv


@pytest.mark.parametrize("seed", [0, 1, 2**31 - 1, 2**32, 2**62 + 12345])
def test_the_compiled_generator_is_numpys(seed):
    stream = np.zeros(pcg.WORDS, np.uint64)
    pcg.seed_stream(stream, seed)
    drawn = [pcg.uniform(stream) for _ in range(300)]
    assert drawn == np.random.default_rng(seed).random(300).tolist()


def balance(seen):
    return (seen[:, 2] + 0.3 * seen[:, 3] > 0).astype(int)


def compare(spec, lanes, steps, policy=None, count=4, together=False, seeded=False):
    """Gives the terminations and the truncations. Some lanes pause, and some resets go unseeded."""
    envs = SerialVectorEnv([spec.make() for _ in range(count)])
    random, everyone, endings = np.random.default_rng(1), np.arange(count), np.zeros(2, int)
    seen = np.array(envs.reset(everyone, everyone + 7))
    np.testing.assert_array_equal(lanes.reset(everyone, everyone + 7), seen)
    for step in range(steps):
        some = everyone if together or step % 3 else everyone[1::2]
        actions = random.integers(envs.action_space.n, size=len(some))
        if policy:  # Lane 0 stays random.
            actions = np.where(some > 0, policy(seen[some]), actions)
        theirs, ours = envs.step(some, actions), lanes.step(some, actions)
        for one, other in zip(theirs, ours, strict=True):
            assert np.array_equal(one, other), step
        seen[some] = theirs.observations
        endings += theirs.terminated.sum(), theirs.truncated.sum()
        if len(over := some[theirs.terminated | theirs.truncated]):
            seeds = [step if seeded or step % 2 else None] * len(over)
            seen[over] = envs.reset(over, seeds)
            assert np.array_equal(lanes.reset(over, seeds), seen[over])
    return endings


@pytest.mark.parametrize(
    ("env_id", "policy"),
    [
        ("CartPole-v1", balance),
        ("MountainCar-v0", lambda seen: 2 * (seen[:, 1] > 0)),
        ("Acrobot-v1", lambda seen: 2 * (seen[:, 5] > 0)),
    ],
)
def test_a_twin_follows_gymnasium_through_endings_and_time_limits(env_id, policy):
    spec = EnvSpec(id=env_id)
    lanes = make_vector_env(spec, 4)
    assert type(lanes).__name__ == env_id.partition("-")[0]
    assert compare(spec, lanes, 1_200, policy).all()


@pytest.mark.parametrize(
    ("env_id", "args"),
    [
        ("FrozenLake-v1", {"max_episode_steps": 9}),
        ("Taxi-v3", {"is_rainy": True, "max_episode_steps": 30}),
        ("CliffWalking-v1", {"is_slippery": True, "max_episode_steps": 30}),
        ("qsweep/Garnet-v0", {"max_episode_steps": 30}),
        ("qsweep/PixelGrid-v0", {"slip": 0.2}),
        ("qsweep/DonutGrid-v0", {}),
    ],
)
def test_tables_follow_their_envs(env_id, args):
    spec = EnvSpec(id=env_id, args=args)
    lanes = make_vector_env(spec, 4)
    assert type(lanes).__name__ == "TableVectorEnv"
    assert compare(spec, lanes, 250).any()
    with pytest.raises(ValueError, match="the actions are 0 to"):
        lanes.step([0], [99])


class HeavyPole(CartPoleEnv):
    pass


@pytest.mark.parametrize(
    "spec",
    [
        EnvSpec(id="CartPole-v1", args={"sutton_barto_reward": True}),
        EnvSpec(id="CartPole-v1", args={"wrappers": ["gymnasium.wrappers:NormalizeReward"]}),
        EnvSpec(id=f"{__name__}:HeavyPole"),
        EnvSpec(id="CartPole-v1", factory=lambda _: gym.make("CartPole-v1")),
    ],
)
def test_only_the_stock_env_has_a_twin(spec):
    assert type(make_vector_env(spec, 1)) is SerialVectorEnv


def test_a_twin_is_not_used_where_gymnasiums_physics_differs(monkeypatch):
    monkeypatch.setattr("gymnasium.envs.classic_control.AcrobotEnv.LINK_MASS_2", 1.01)
    factory._compiled.cache_clear()
    assert type(make_vector_env(EnvSpec(id="Acrobot-v1"), 1)) is SerialVectorEnv
    factory._compiled.cache_clear()


@pytest.mark.parametrize("together", [True, False])
def test_atari_lanes_play_as_single_games(together):
    args = {"protocol": "atari100k" if together else "sticky", "max_num_frames_per_episode": 300}
    spec = EnvSpec(id="ALE/Breakout-v5", args=args)
    lanes = make_vector_env(spec, 2, threads=2, pauses="never" if together else "often")
    assert compare(spec, lanes, 160, count=2, together=together).any()


def test_a_users_vector_env_is_used_where_it_gives_the_same_episodes():
    lanes = make_vector_env(quirk("Drift-v0"), 4, pauses="seldom")
    assert type(lanes) is RegisteredVectorEnv
    assert compare(quirk("Drift-v0"), lanes, 100, seeded=True).all()
    assert type(make_vector_env(quirk("Drift-v0"), 4)) is SerialVectorEnv
    for other in (quirk("Drift-v1"), quirk("Drift-v0", wrappers=["envs.quirks:Scaled"])):
        assert type(make_vector_env(other, 4, pauses="never")) is SerialVectorEnv


def test_a_vector_env_changes_no_result_and_resumes_exactly():
    single = trained("DeepQ", quirk("Drift", max_episode_steps=12), 80)
    before, after = trained("DeepQ", quirk("Drift-v0"), 55), learner("DeepQ", quirk("Drift-v0"))
    after.set_state(before.get_state())
    steps = Drifts.steps
    after.train(25)
    assert (Drifts.steps - steps, after.notes) == (25, [])
    np.testing.assert_equal(after.get_state(), single.get_state())
