"""Models come from envs and files, and only where they are true."""

import os
import subprocess
import sys
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from mdps import model, tables

from qsweep_algos import EnvSpec, InputError
from qsweep_algos.envs.exact.model import model_of, require_model
from qsweep_algos.mdp import load_mdp, npz, save_mdp, solve


def spec_of(make):
    return EnvSpec(id="mine", factory=lambda _: make())


class Corridor(gym.Env):
    """States 5 to 7 and actions −1 and 0. Action 0 moves right, and state 7 pays and ends."""

    observation_space = gym.spaces.Discrete(3, start=5)
    action_space = gym.spaces.Discrete(2, start=-1)

    def __init__(self, starts=(5,)):
        self.starts = starts
        self.P = {
            s: {-1: [(1.0, s, 0, False)], 0: [(1.0, min(s + 1, 7), s == 6, s >= 6)]}
            for s in (5, 6, 7)
        }

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = int(self.np_random.choice(self.starts))
        return self.s, {}

    def step(self, action):
        _, self.s, reward, ended = self.P[self.s][action][0]
        return self.s, float(reward), ended, False, {}


class Shaped(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward - 0.01, *rest


def test_masks_and_time_limits():
    lake, taxi, cliff = model("FrozenLake-v1"), model("Taxi-v3"), model("CliffWalking-v1")
    assert np.flatnonzero(lake.terminal).tolist() == [5, 7, 11, 12, 15]
    assert (taxi.live.sum(), taxi.reachable.sum(), taxi.terminal.sum()) == (400, 404, 4)
    assert np.flatnonzero(~cliff.reachable).tolist() == list(range(37, 47))
    assert (lake.time_limit, taxi.time_limit, cliff.time_limit) == (100, 200, None)
    assert model("Taxi-v3", max_episode_steps=7).time_limit == 7


def test_spaces_that_do_not_start_at_0():
    mdp = model_of(spec_of(Corridor))
    np.testing.assert_allclose(solve(mdp, 0.5).q, [[0.25, 0.5], [0.5, 1], [0, 0]])
    assert mdp.start.tolist() == [1, 0, 0]
    assert not mdp.start_is_estimated


def test_a_random_start_that_is_not_stated_is_marked_as_an_estimate():
    mdp = model_of(spec_of(lambda: Corridor(starts=(5, 6))))
    np.testing.assert_allclose(mdp.start, [0.5, 0.5, 0], atol=0.02)
    assert mdp.start_is_estimated


def lakes():
    maps = iter(generate_random_map(4, seed=seed) for seed in range(9))
    return lambda: FrozenLakeEnv(desc=next(maps))


def with_an_array_for_p():
    env = Corridor()
    env.P = np.ones((8, 2, 8))
    return env


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        (EnvSpec(id="Blackjack-v1"), "cannot be listed"),
        (EnvSpec(id="CartPole-v1"), "cannot be listed"),
        (EnvSpec(id="Taxi-v3", args={"fickle_passenger": True}), "fickle"),
        (spec_of(lambda: gym.wrappers.NormalizeReward(gym.make("Taxi-v3"))), "NormalizeReward"),
        (
            spec_of(lambda: gym.wrappers.TransformObservation(Corridor(), lambda s: 5, None)),
            "TransformObservation",
        ),
        (spec_of(lambda: gym.wrappers.StickyAction(gym.make("qsweep/Chain-v0"), 0.1)), "Sticky"),
        (spec_of(Shaped), "reward -0.01, which its table P does not list"),
        (spec_of(lakes()), "each instance draws another table"),
        (spec_of(with_an_array_for_p), "must list"),
    ],
)
def test_no_false_ground_truth(spec, reason):
    assert model_of(spec) is None
    with pytest.raises(InputError, match=reason):
        require_model(spec)


def test_a_random_lake_is_one_map_in_every_process():
    spec = EnvSpec(id="FrozenLake-v1", args={"map_name": None})
    here = spec.make().unwrapped.desc
    script = f"from qsweep_algos import EnvSpec; print({spec!r}.make().unwrapped.desc.tobytes())"
    there = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert there.stdout.strip() == str(here.tobytes())
    lake = model_of(spec)
    assert (lake.terminal == np.isin(here.ravel(), [b"H", b"G"])).all()
    assert (model("FrozenLake-v1", map_name=None, map_seed=1).terminal != lake.terminal).any()


@pytest.mark.parametrize(
    ("env_id", "args", "message"),
    [
        ("ALE/Pnog-v5", {}, "Did you mean 'ALE/Pong-v5'"),
        ("frozenlake-v1", {}, "Did you mean 'FrozenLake-v1'"),
        ("Taxi-v2", {}, "Did you mean 'Taxi-v3'"),
        ("zzzz", {}, "Write a Gymnasium id"),
        ("no_such_module:Chain-v0", {}, "cannot import 'no_such_module'"),
        ("Taxi-v3", {"is_rainey": True}, "unexpected keyword argument 'is_rainey'$"),
        ("FrozenLake-v1", {"is_slippery": "no"}, "is_slippery: write true or false, not 'no'"),
        ("qsweep/Chain-v0", {"render_mode": "rgb_array"}, "no picture to render"),
        ("qsweep/Chain-v0", {"state": 4}, "state: the env has no such argument"),
        ("qsweep/Chain-v0", {"slip": 2}, "slip: .* less than or equal to 1"),
        ("qsweep/Table-v0", {}, "path: this argument is required"),
        ("qsweep/RandomDense-v0", {"states": 10**6}, "the limit is 20,000,000"),
        ("qsweep/GridWorld-v0", {"layout": ["S.", "G"]}, "rows of one length"),
        ("qsweep/PixelGrid-v0", {"distractors": 5}, "at most 4"),
        ("qsweep/PixelGrid-v0", {"size": 12, "distractors": 12}, "the limit is 20,000,000"),
        ("qsweep/DonutWorld-v0", {"tracks": 2}, "tracks: Input should be 1 or 4"),
    ],
)
def test_bad_envs(env_id, args, message):
    with pytest.raises(InputError, match=message) as raised:
        model(env_id, **args)
    assert raised.value.key == ("env",)


def test_atari_ids_are_known_without_a_banner():
    script = "from qsweep_algos import EnvSpec; EnvSpec(id='ALE/Pong-v5').make().reset()"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


P = np.array([[[0.5, 0.5], [1, 0]], [[0, 1], [0, 1]]])
R = np.array([[1.0, 0], [2, 2]])


def saved(tmp_path, **arrays):
    arrays = {"P": P, "R": R} | arrays
    np.savez(tmp_path / "mdp.npz", **{k: v for k, v in arrays.items() if v is not None})
    return str(tmp_path / "mdp.npz")


@pytest.mark.parametrize(
    ("arrays", "v", "value"),
    [
        ({}, [8 / 3, 4], 10 / 3),
        ({"P": P.astype(np.float32), "R": R.astype(int)}, [8 / 3, 4], 10 / 3),
        ({"R": np.array([[[2, 0], [0, 9]], [[9, 2], [9, 2]]])}, [8 / 3, 4], 10 / 3),
        ({"start": [1, 0], "terminal": [False, True]}, [4 / 3, 0], 4 / 3),
        ({"P": P * [[[1]], [[0]]], "terminal": [0, 1]}, [4 / 3, 0], 2 / 3),
    ],
)
def test_tables(tmp_path, arrays, v, value):
    best = solve(model("qsweep/Table-v0", path=saved(tmp_path, **arrays)), 0.5)
    np.testing.assert_allclose([*best.v, best.value], [*v, value])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"P": P * [1, 0.8]}, r"state 0, action 0 sum to 0.9, not 1 \(3 of 4"),
        ({"P": P + [-1, 1]}, "negative probability -1"),  # noqa: RUF005
        ({"P": P * [1, np.nan]}, r"P\[0, 0, 1\] is NaN"),
        ({"R": R + np.inf}, r"R\[0, 0\] is inf"),
        ({"R": R.astype(object)}, "R holds pickled"),
        ({"R": R.astype(str)}, "real numbers"),
        ({"R": np.ones(2)}, "R has shape"),
        ({"R": None}, "no array named R"),
        ({"P": np.full((3, 2, 2), 0.5)}, "transpose"),
        ({"start": [0.5, 0.4]}, "sum to 0.9"),
        ({"start": 0}, "a probability for each"),
        ({"terminal": [1]}, "a mask of 2"),
        ({"terminals": [0, 1]}, "Did you mean 'terminal'"),
    ],
)
def test_bad_tables(tmp_path, arrays, message):
    with pytest.raises(InputError, match=f"mdp.npz: .*{message}"):
        model("qsweep/Table-v0", path=saved(tmp_path, **arrays))


def test_files_that_are_no_tables(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="No such file"):
        load_mdp(tmp_path / "mdp.npz")
    np.save(tmp_path / "one.npy", P)
    with pytest.raises(InputError, match=r"not an \.npz file"):
        load_mdp(tmp_path / "one.npy")
    path = tmp_path / saved(tmp_path)
    path.write_bytes(path.read_bytes().replace(R.tobytes(), (R + 1).tobytes()))
    with pytest.raises(InputError, match="R is damaged"):
        load_mdp(path)
    monkeypatch.setattr(npz, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="the limit is"):
        load_mdp(saved(tmp_path))


def test_a_changed_table_is_noticed_even_with_its_old_time_and_size(tmp_path):
    path = saved(tmp_path)
    before, first = (tmp_path / path).stat(), model("qsweep/Table-v0", path=path)
    assert model("qsweep/Table-v0", path=path) is first
    os.utime(saved(tmp_path, R=2 * R), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (model("qsweep/Table-v0", path=path).expected_reward == 2 * R).all()


def test_a_saved_mdp_loads_as_it_was(tmp_path):
    taxi = model("Taxi-v3", is_rainy=True)
    save_mdp(taxi, tmp_path / "taxi")
    again = load_mdp(tmp_path / "taxi")
    for one, other in zip((*tables(taxi), taxi.start), (*tables(again), again.start), strict=True):
        np.testing.assert_allclose(one, other)


@pytest.mark.parametrize(
    ("fill", "limit", "message"),
    [(0, 4 * 10**6, "its arrays take"), (1, 9 * 10**6, "its 1,000,000 outcomes take")],
)
def test_a_small_file_cannot_ask_for_much_memory(tmp_path, monkeypatch, fill, limit, message):
    P, R = np.full((1_000, 1, 1_000), fill, np.uint8), np.zeros((1_000, 1))
    np.savez_compressed(tmp_path / "bytes.npz", P=P, R=R)
    monkeypatch.setattr(npz, "MAX_BYTES", limit)
    tracemalloc.start()
    with pytest.raises(InputError, match=message):
        load_mdp(tmp_path / "bytes.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < limit / 4
