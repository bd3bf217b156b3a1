"""The main path, from the command to the leaderboard and MLflow."""

import io
import re

import pandas as pd
import psutil
from mlflow import MlflowClient
from scipy import stats

import qsweep


def test_a_sweep_runs_privately_is_tracked_and_then_grows(bare_lab):
    lab = bare_lab
    grid = {"gamma": {"grid_search": [0.5, 0.9]}}
    lab.write(env="mine:Lake-v0", steps=20_000, config=grid, max_concurrent=2)
    lab.touch("hold")
    first = lab.start("run", "s.yaml", "--tracking-uri", "sqlite:///t.db")
    lab.until((lab.folder / "work").exists, first)
    sockets = [c for p in first.children(recursive=True) for c in p.net_connections()]
    listening = {c.laddr.ip for c in sockets if c.status == psutil.CONN_LISTEN}
    assert listening
    assert listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    second = lab.run(code=2)
    assert f"(process {first.pid})" in second.said()
    lab.remove("hold")
    lab.ends(first)

    assert not lab.leftovers()
    assert not list((lab.root / "home").iterdir())
    assert not re.search("ray|warning|traceback", first.said(), re.IGNORECASE), first.said()
    assert re.search(r"c000 .*0\.5 .*converges", first.printed())
    assert lab.work_done() == {0.5: 60_000, 0.9: 60_000}
    uri = f"sqlite:///{lab.folder}/t.db"
    runs = lab.mirrored(uri)
    best = lab.trials()[0]
    run = runs[best.trial.id]
    assert run.info.run_name == "gamma=0.5"
    assert (run.data.params["gamma"], run.data.params["variant"]) == ("0.5", "standard")
    assert run.data.tags["checkpoint"] == best.checkpoint
    assert run.data.tags["version.ray"].startswith("2.61")
    interval = stats.ttest_1samp(best.values["q_error"][-1], 0).confidence_interval()
    assert abs(run.data.metrics["interval/q_error_high"] - interval.high) < 1e-12
    artifacts = MlflowClient(uri).list_artifacts
    assert {"sweep.yaml", "leaderboard.csv", "report.html", "best.yaml"} <= {
        artifact.path for artifact in artifacts(runs["sweep"].info.run_id)
    }
    assert "seeds.csv" in {artifact.path for artifact in artifacts(run.info.run_id)}

    # From another folder, one trial at a time, with more of everything, and a confirmation.
    grid = {"gamma": {"grid_search": [0.5, 0.7, 0.9]}}
    lab.write(
        env="mine:Lake-v0", steps=30_000, seeds=4, config=grid, confirm={"top": 1, "seeds": 2}
    )
    again = ("run", lab.folder / "s.yaml", "--tracking-uri", "sqlite:///t.db")
    lab.run(*again, cwd=lab.root / "home")
    assert lab.work_done() == {0.5: 30_000 + 30_000 + 60_000, 0.7: 120_000, 0.9: 30_000 + 30_000}
    assert not list((lab.root / "home").iterdir())
    assert not list(lab.root.rglob("mlruns"))
    assert [path.name for path in lab.root.rglob("*.db")] == ["t.db"]
    lab.assert_uninterrupted()
    assert lab.mirrored(uri)[best.trial.id].info.run_id == run.info.run_id

    assert "nothing to run" in lab.run(*again).said()
    assert not lab.work_done()
    assert "s  finished" in lab.run("status").printed()
    table = pd.read_csv(io.StringIO(lab.run("results", "s", "--final").printed()))
    assert list(table.columns[:5]) == ["config_id", "env", "seed", "step", "gamma"]
    assert table.groupby("phase").size().to_dict() == {"search": 12, "confirm": 2}
    assert not set(table[table.phase == "confirm"].seed) & set(range(4))
    assert qsweep.load("s", storage=lab.storage).leaderboard().config_id.iloc[0] == "c000"


def test_rllibs_own_ppo_runs_through_the_same_file(lab):
    config = {"train_batch_size_per_learner": 128, "minibatch_size": 64, "num_epochs": 1}
    lab.write(
        algorithm="PPO",
        env="CartPole-v1",
        objective="return",
        seeds=2,
        steps=256,
        config=config,
        evaluation={"points": 2, "episodes": 1},
    )
    lab.run()
    (trial,) = lab.trials()
    assert trial.values["sampled"].tolist() == [[128, 128], [256, 256]]
    lab.assert_uninterrupted()
    assert "Mean return" in lab.run("evaluate", "s").printed()  # and starts no Ray
    assert not list((lab.root / "home").iterdir())
    lab.mirrored()
