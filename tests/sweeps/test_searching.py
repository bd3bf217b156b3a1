"""Adaptive searches judge over seeds at equal steps, and remember through a kill."""

import itertools
import shutil

import numpy as np
from mlflow import MlflowClient

from qsweep.spec.planning.agent_arguments import task_of
from qsweep.spec.planning.plan import plan_sweep
from qsweep.store.files import Files
from qsweep.store.rounds import read_round
from qsweep_algos.catalog import agent_class


def test_optuna_under_asha_killed_after_five_equals_an_uninterrupted_search(lab):
    step_size = {
        "choice": [
            {"loguniform": [1e-4, 1]},
            {"kind": "polynomial", "power": {"uniform": [0.3, 1]}},
        ]
    }
    lab.write(
        steps=90_000,
        search={"method": "optuna", "samples": 12},
        scheduler={"kind": "asha"},
        config={"gamma": 0.9, "epsilon": 1, "step_size": step_size},
    )

    def outcome():
        return [(each.trial.config, each.status, each.steps[-1]) for each in lab.trials()]

    lab.run()
    uninterrupted = outcome()
    shutil.rmtree(lab.storage)
    lab.new_database(lab.storage / "mlflow.db")
    driver = lab.start()
    lab.until(lambda: len(list(lab.storage.glob("s/trials/*"))) > 5, driver, every_s=0.005)
    lab.kill_everything(driver)
    assert 5 < len(lab.trials()) < 12
    lab.run()
    assert outcome() == uninterrupted
    assert len(uninterrupted) == 12

    # ASHA by hand: a trial goes on if its mean is in the best third of those seen at the rung.
    seen = {10_000: [], 30_000: []}
    for each in lab.trials():
        for rung, earlier in seen.items():
            score = -each.values["q_error"][each.steps.tolist().index(rung)].mean()
            stops = bool(earlier) and score < np.percentile(earlier, 100 * 2 / 3)
            earlier.append(score)
            assert stops == (each.status == "pruned" and each.steps[-1] == rung)
            if stops:
                break
    runs = lab.mirrored()
    pruned = [each.status == "pruned" for each in lab.trials()]
    assert any(pruned[6:])
    assert [runs[each.trial.id].data.tags["pruned"] == "true" for each in lab.trials()] == pruned
    lab.assert_uninterrupted()


def test_asha_on_methods_envs_and_split_seeds_needs_one_slot_and_survives_a_kill(lab):
    sizes = {"Fast": [0.1, 0.02], "Slow": [0.002, 0.001, 0.004]}
    scale = {"FrozenLake-v1(is_slippery=True)": [0.6, 0], "FrozenLake-v1": [1, 0]}
    lab.write(
        env={"id": "FrozenLake-v1", "is_slippery": {"grid_search": [True, False]}},
        objective={"metric": "q_error", "normalise": scale},
        steps=30_000,
        seeds=2,
        seeds_per_trial=1,
        scheduler={"kind": "asha", "grace_steps": 10_000},
        evaluation={"points": 3, "episodes": 1, "spacing": "linear"},
        config={"gamma": 0.9, "epsilon": 1},
        methods={name: {"config": {"lr": {"grid_search": own}}} for name, own in sizes.items()},
    )
    driver = lab.start()
    lab.until(lambda: len(list(lab.storage.glob("s/trials/*"))) > 6, driver, every_s=0.005)
    lab.kill_everything(driver)
    assert "28 of 28 trials done" in lab.run().said()

    ends = {}
    for each in lab.trials():
        key = (each.trial.phase, each.trial.config["step_size"])
        ends.setdefault(key, []).append((each.status, each.steps[-1]))
    # So early, a larger step is better. All of Slow is behind Fast, and is not judged against it.
    finished, pruned = [("finished", 30_000)] * 4, [("pruned", 10_000)] * 4
    assert ends == {
        ("search", 0.002): finished,
        ("search", 0.001): pruned,
        ("search", 0.004): finished,
        ("search", 0.1): finished,
        ("search", 0.02): pruned,
        ("confirm", 0.004): finished,
        ("confirm", 0.1): finished,
    }
    assert lab.record().status == "finished"
    lab.assert_uninterrupted()
    lab.mirrored()


def test_pbt_survives_a_kill_and_its_best_file_replays_the_winner(lab):
    sizes = [0.001, 0.01, 0.1, 0.9]
    lab.write(
        steps=200_000,
        scheduler={"kind": "pbt", "interval_steps": 20_000},
        config={"gamma": 0.9, "epsilon": 1, "step_size": {"grid_search": sizes}},
    )
    driver = lab.start()
    lab.until(lambda: len(list(lab.storage.glob("s/rounds/*.json"))) >= 2, driver, every_s=0.005)
    lab.kill_everything(driver)
    lab.run()

    trials = {each.trial.id: each for each in lab.trials()}
    assert {each.status for each in trials.values()} == {"finished"}
    for step in range(20_000, 200_000, 20_000):
        errors = {
            name: each.values["q_error"][each.steps.tolist().index(step)].mean()
            for name, each in trials.items()
        }
        ((worst, move),) = read_round(Files(lab.storage / "s"), step).items()
        assert errors[worst] == max(errors.values())
        assert errors[move["source"]] == min(errors.values())

    replay = plan_sweep(shutil.copy(lab.storage / "s" / "best.yaml", lab.folder))
    (trial,) = replay.trials
    agent_type = agent_class("TabularQ")
    agent = agent_type(
        agent_type.settings_type.from_config(trial.config),
        task_of(replay.spec, trial.env, trial.seeds),
    )
    agent.train(200_000)
    best = min(trials.values(), key=lambda each: each.values["q_error"][-1].mean())
    assert len(best.lineage) > 1
    np.testing.assert_array_equal(agent.evaluate()["q_error"], best.values["q_error"][-1])

    run = lab.mirrored()[next(iter(trials))]
    live = MlflowClient(lab.uri).get_metric_history(run.info.run_id, "live_step_size")
    values = [value for value, _ in itertools.groupby(point.value for point in live)]
    assert run.data.params["step_size"] == "0.001"
    assert values[0] == 0.001
    assert len(values) > 1
