"""Which trials share a pack, and that the store cannot tell. tests/sweeps has what needs Ray."""

import contextlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from benchmarks.pretend_gpu import pretend_gpu
from stored import SWEEP, run, start, train

import qsweep
from qsweep.cli.plan_text import pack_lines
from qsweep.engine import training
from qsweep.engine.packs import PackPlanner
from qsweep.engine.trial_run import TrialRun, Worker
from qsweep.spec.planning.plan import plan_sweep
from qsweep.store.folder import SweepFolder
from qsweep_algos.catalog import built_in_agent

RATES = {"grid_search": [0.001 * n for n in range(1, 13)]}
DEEP = {"algorithm": "DeepQ", "env": "CartPole-v1", "seeds": 5, "config": {"step_size": RATES}}
SMALL = {"warmup_steps": 5, "hidden": [8], "batch_size": 8}
SHORT = DEEP | {"seeds": 2, "config": SMALL | {"step_size": {"grid_search": [0.01, 0.02, 0.1]}}}


def sizes(places, trials_in_memory=1e9, **keys):
    plan = plan_sweep(SWEEP | DEEP | keys)
    planner = PackPlanner(plan.spec, plan.folder, 2 * trials_in_memory * plan.memory_bytes)
    packs = planner.packs(plan.trials, places)
    assert sorted(t.id for pack in packs for t in pack) == sorted(t.id for t in plan.trials)
    return list(map(len, packs))


def test_packs_are_even_fill_every_place_and_keep_their_limits():
    assert sizes(1) == [12]
    assert sizes(5) == [3, 3, 2, 2, 2]
    assert sizes(16) == [1] * 12
    assert sizes(2, max_pack=5) == [3] * 4  # Three would leave a place idle at the end.
    assert sizes(1, trials_in_memory=4.5) == [4] * 3
    assert sizes(1, seeds=32) == [2] * 6
    assert sizes(2, env=["CartPole-v1", "Acrobot-v1", "MountainCar-v0"]) == [12, 12, 6, 6]
    assert sizes(1, algorithm="TabularQ", env="FrozenLake-v1", seeds_per_trial=2) == [3] * 12


@pytest.mark.parametrize(
    "keys",
    [
        {"max_pack": 1},
        {"scheduler": "pbt"},
        {"resources": {"cpu": 2}},
        {"algorithm": "qsweep_algos.deep:DeepQAgent"},
    ],
    ids=str,
)
def test_these_train_alone(keys):
    assert sizes(1, **keys) == [1] * 12


def test_on_a_gpu_games_share_a_pack_that_is_sized_by_its_memory():
    games = [{"id": f"ALE/{game}-v5"} for game in ("Pong", "Freeway", "Boxing")]
    games.append({"id": "ALE/Breakout-v5", "protocol": "noops"})
    config = {"preset": "drq", "replay_capacity": 100_000, "precision": "bf16"}
    config["step_size"] = {"grid_search": [1e-4, 2e-4]}
    plan = plan_sweep(SWEEP | DEEP | {"env": games, "config": config, "resources": {"gpu": 1}})
    for gpu_bytes, expected in (80e9, [6, 2]), (20e9, [3, 3, 2]):  # A trial takes 5.8 GB.
        packs = PackPlanner(plan.spec, plan.folder, gpu_bytes=gpu_bytes).packs(plan.trials, 1)
        assert sorted(map(len, packs), reverse=True) == expected
    assert "  30 seeds on 3 games: c000, c001" in pack_lines(plan, 1, 1e12, 80e9)
    assert sizes(4, resources={"gpu": 0.25}) == [3] * 4


def test_a_pack_of_games_stores_each_trial_as_its_own_game(tmp_path):
    config = SMALL | {"encoder": "small", "replay_capacity": 9, "steps_per_update": 1}
    keys = {"env": ["ALE/Freeway-v5", "ALE/Pong-v5"], "seeds": 1, "steps": 6, "config": config}
    keys["evaluation"] = {"points": 1, "episodes": 1, "max_episode_steps": 3}
    with pretend_gpu() as gpu:
        run(tmp_path, **DEEP | keys, resources={"gpu": 1, "cpu": 2})
    assert gpu.counts["graphs"] == 2 * 3  # for the later steps of one population
    sweep = qsweep.load("s", storage=tmp_path / "runs")
    rows = sweep.results(final=True).set_index("env")
    for game, actions, random, human in ("Freeway", 3, 0, 29.6), ("Pong", 6, -20.7, 14.6):
        agent = sweep.agent(env=(name := f"ALE/{game}-v5"))
        assert agent.get_state()["weights/q/dense1/bias"].shape == (1, actions)
        assert rows["human_normalised"][name] == pytest.approx(-random / (human - random))


def test_check_lists_the_packs():
    title, first, _ = pack_lines(plan_sweep(SWEEP | DEEP), 2, 1e12)
    assert title.startswith("12 trials train in 2 packs")
    assert first.startswith("  30 seeds on CartPole-v1: c000, c002, ")


def assert_same_rows(found, expected):
    for one, other in zip(found.trials, expected.trials, strict=True):
        assert (one.trial, one.status, one.notes) == (other.trial, "finished", other.notes)
        assert one.steps.tolist() == other.steps.tolist()
        by_row = one.train_seconds_by_row * len(one.trial.seeds)
        assert 0 < by_row[0] <= by_row[-1] == pytest.approx(one.train_seconds)
        np.testing.assert_equal(one.values, other.values)


def test_trials_that_stand_at_different_steps_catch_up_and_end_as_alone(tmp_path, monkeypatch):
    (tmp_path / "alone").mkdir()
    alone = run(tmp_path / "alone", **SHORT, max_pack=1)
    folder, number = start(tmp_path, **SHORT)
    worker = Worker(folder.files, number, folder.current, tmp_path, tmp_path)
    trials = list(folder.trials.values())
    monkeypatch.chdir(tmp_path)
    for trial, step in zip(trials, (13, 40), strict=False):
        with contextlib.closing(training.training_of(worker, [trial])) as work:
            work._last = step  # It is stopped there, between two rows or before it has ended.
            monkeypatch.setattr(work._runs[0].attempt, "finish", lambda: None)
            work.advance()
    assert [each.checkpoint_step for each in folder.read().trials] == [13, 40, 0]
    assert [report["done"] for report in train(worker, trials)["reports"]] == [True] * 3
    assert_same_rows(folder.read(ended=True), alone)


def test_a_race_in_packs_stores_what_it_stores_without(tmp_path):
    race = {"seeds": 5, "objective": "q_error", "until": {"max_seeds": 40}, "steps": 400}
    race["config"] = {"step_size": {"grid_search": [0.1, 0.1001]}}
    for name in "ab":
        (tmp_path / name).mkdir()
    packed = run(tmp_path / "a", **race)
    trials = [each.trial for each in packed.trials]
    assert len(PackPlanner(packed.spec, tmp_path).packs(trials, 1)) == 2 < len(trials) / 2
    assert_same_rows(packed, run(tmp_path / "b", **race, max_pack=1))


@pytest.mark.parametrize("name", ["format-1/deep", "format-2/race"])
def test_a_released_checkpoint_goes_on_in_a_pack_as_it_does_alone(tmp_path, name):
    shutil.copytree(Path(__file__).parents[1] / "released" / name, tmp_path / "s")
    folder = SweepFolder(tmp_path, "s")
    worker = Worker(folder.files, 1, folder.current, tmp_path, tmp_path)
    runs = [TrialRun(worker, trial) for trial in [next(iter(folder.trials.values()))] * 2]
    for each in runs:
        each.resume()
    kind = built_in_agent(runs[0].trial.algorithm)
    pack, twin = (
        kind.of_trials([each.arguments(kind) for each in runs]),
        kind(*runs[0].arguments(kind)),
    )
    pack.set_trial_states([each.state for each in runs])
    twin.set_state(runs[0].state)
    for agent in pack, twin:
        agent.train(50)
    np.testing.assert_equal(pack.evaluate_trials(), [twin.evaluate()] * 2)
