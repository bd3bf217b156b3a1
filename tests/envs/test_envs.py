from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from mdps import model, tables

from qsweep_algos.envs.builtin.donut import draw_positions
from qsweep_algos.mdp import bisimulate, save_mdp, solve

IDS = [env_id for env_id in gym.registry if env_id.startswith("qsweep/")]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("env_id", "args"),
    [*((i, {}) for i in IDS), *((i, {"tracks": 4}) for i in IDS if "Donut" in i)],
)
def test_gymnasiums_checker_passes(env_id, args, tmp_path):
    if env_id == "qsweep/Table-v0":
        save_mdp(model("Taxi-v3"), tmp_path / "taxi.npz")
        args = {"path": tmp_path / "taxi.npz"}
    check_env(gym.make(env_id, **args).unwrapped)


def test_steps_follow_the_table():
    env = gym.make("qsweep/Garnet-v0", states=4, branching=3).unwrapped
    env.reset(seed=0)
    seen = Counter()
    for _ in range(4000):
        env.state = 2
        seen[env.step(1)[:3]] += 1 / 4000
    assert seen == pytest.approx({tuple(rest): p for p, *rest in env.P[2][1]}, abs=0.03)


def test_random_mdps_follow_their_recipes_and_their_seed():
    P, _ = tables(model("qsweep/Garnet-v0", states=5, actions=400, branching=4))
    assert ((P[:-1] > 0).sum(axis=2) == 4).all()
    np.testing.assert_allclose((P[:-1, :, :-1] > 0).mean(axis=(0, 1)), 0.8, atol=0.03)
    dense = model("qsweep/RandomDense-v0")
    assert dense.probability.size == 100 * 2 * 100
    assert 0 < dense.reward.min() < 0.5 < 9.5 < dense.reward.max() < 10
    assert (model("qsweep/RandomDense-v0", mdp_seed=0).reward == dense.reward).all()
    assert (model("qsweep/RandomDense-v0", mdp_seed=1).reward != dense.reward).all()


def test_a_grid_world_goes_round_walls_and_holes():
    grid = model("qsweep/GridWorld-v0", layout=["S#G", ".H.", "..."], slip=0)
    best = solve(grid, 0.9)
    assert best.value == pytest.approx(0.9**5)
    assert best.q[3, 2] == -1
    assert np.flatnonzero(~grid.live).tolist() == [1, 2, 4]


def test_a_short_sighted_agent_takes_the_chains_lure():
    chain = model("qsweep/Chain-v0", slip=0)
    assert solve(chain, 0.3).value == pytest.approx(0.001 / 0.7)
    assert solve(chain, 0.9).value == pytest.approx(0.9**8)


@pytest.mark.parametrize(
    ("position", "action", "after", "reward"),
    [
        (4.5, 12, 4.5 - 1j, np.arctan(1 / 4.5)),  # down, on the right, is clockwise
        (4.5, 4, 4.5 + 1j, -np.arctan(1 / 4.5)),
        (-4 - 0.5j, 4, -4 + 0.5j, 2 * np.arctan(1 / 8)),  # across the angle's cut
        (5.75j, 4, 6j, 0),
        (2.25, 0, 2.5, 0),
        (6, 8, 6, 0),  # stuck on the rim
    ],
)
def test_donut_moves(position, action, after, reward):
    env = gym.make("qsweep/DonutWorld-v0").unwrapped
    env.position = complex(position)
    assert env.step(action)[1:4] == (pytest.approx(reward), False, False)
    assert env.position == pytest.approx(after)


def test_donut_pictures():
    env = gym.make("qsweep/DonutWorld-v0", tracks=4).unwrapped
    # From the centre to the right edge, a pixel being 0.375 wide.
    assert env.background[0, 15, 16:32].tolist() == [0] * 8 + [64] * 3 + [128] * 2 + [64] * 3
    tiles = Counter()
    for seed in range(100):
        picture, _ = env.reset(seed=seed)
        ((_, row, column),) = np.argwhere(picture != env.background)
        centre = complex(column % 32 - 15.5, 15.5 - row % 32) * 0.375
        assert picture[0, row, column] == 255
        assert abs(centre - env.position) <= 0.375 / 2**0.5
        tiles[row // 32, column // 32] += 1
    assert len(tiles) == 4


def test_donut_starts_are_uniform_in_radius_and_angle():
    starts = draw_positions(np.random.default_rng(0), 100_000)
    np.testing.assert_allclose(np.quantile(np.abs(starts), [0, 0.5, 1]), [3, 4.5, 6], atol=0.02)
    assert abs(starts.mean()) < 0.05


def test_the_donut_grid_is_the_donut_rounded_to_pixels():
    grid, world = (gym.make(f"qsweep/Donut{kind}-v0").unwrapped for kind in ("Grid", "World"))
    grid.reset(seed=0)
    for state, position in list(enumerate(grid.positions))[::7]:
        grid.state, world.position, action = state, position, state % 16
        picture, reward, *_ = grid.step(action)
        assert reward == pytest.approx(world.step(action)[1], abs=0.15)
        assert abs(grid.positions[grid.state] - world.position) < 0.375
        world.position = grid.positions[grid.state]
        assert (picture == world._observe()).all()


def test_copies_on_four_tracks_are_bisimilar():
    classes = bisimulate(model("qsweep/DonutGrid-v0", tracks=4), 0.5).classes.reshape(4, -1)
    assert (classes == classes[0]).all()
    assert classes.max() > 500


def test_the_pixel_grid_charges_for_the_distance_that_is_left():
    v = solve(model("qsweep/PixelGrid-v0"), 0.5).v
    assert v[0] == pytest.approx(-sum(0.5**t * (5 - t) / 6 for t in range(6)))


@pytest.mark.parametrize("reward", ["distance", "goal"])
@pytest.mark.parametrize("slip", [0, 0.2])
def test_the_pixel_grids_classes_are_its_cells(slip, reward):
    env = gym.make("qsweep/PixelGrid-v0", slip=slip, reward=reward).unwrapped
    assert bisimulate(env.mdp, 0.9).classes.tolist() == [state // 3 for state in range(48)]
    assert len(np.unique(env.observations(), axis=0)) == 48
    assert {after % 3 for _, after, _, _ in env.P[0][1]} == {0, 1, 2}


def test_a_mosaic_floor_shows_but_changes_no_value():
    env = gym.make("qsweep/PixelGrid-v0", colours=20, mosaic=True, cell_pixels=1).unwrapped
    plain = model("qsweep/PixelGrid-v0", colours=1)
    np.testing.assert_allclose(solve(env.mdp, 0.9).q, solve(plain, 0.9).q.repeat(20, 0), atol=1e-12)
    pictures = env.observations().reshape(16, 20, 3, 16)
    assert (pictures.min(axis=2).argmax(axis=2) == np.arange(16)[:, None]).all()
    floors = pictures[-1, :, :, :-1].reshape(20, -1).astype(float)
    assert np.linalg.matrix_rank(floors - floors.mean(axis=0)) == 19  # Plain floors span 3.


def test_distractors_move_and_show_but_change_no_value():
    env = gym.make("qsweep/PixelGrid-v0", size=3, colours=2, distractors=2, slip=0.1).unwrapped
    plain = model("qsweep/PixelGrid-v0", size=3, colours=1, slip=0.1)
    cells = np.arange(env.mdp.states) // (2 * 3**2)
    assert len(np.unique(env.observations(), axis=0)) == env.mdp.states == 9 * 2 * 3**2
    np.testing.assert_allclose(solve(env.mdp, 0.9).q, solve(plain, 0.9).q[cells], atol=1e-12)
    metric = bisimulate(plain, 0.9).metric[np.ix_(cells, cells)]
    np.testing.assert_allclose(bisimulate(env.mdp, 0.9).metric, metric, atol=1e-9)
    # From columns (2, 0), each stays or moves one to the right, under either colour.
    looks = Counter()
    for probability, after, *_ in env.P[2 * 3][0]:
        looks[np.unravel_index(after % 18, (2, 3, 3))] += probability
    assert looks == pytest.approx(
        {(c, x, y): 1 / 8 for c in (0, 1) for x in (2, 0) for y in (0, 1)}
    )
