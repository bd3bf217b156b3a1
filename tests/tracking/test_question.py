"""`baseline`, `test` and `summary: steps_to` in MLflow, held to the rows that `results` gives."""

import pytest
from mirrored import state_of, synced, uri_of, viewed
from mirrored import storage as storage
from played import played

from qsweep.ranking.leaderboard import leaderboard
from qsweep.store import lock
from qsweep.store.results import results_frame
from qsweep.tracking import dashboard
from qsweep.tracking.keys import COLOUR, NOTE, PARENT, TRIAL
from qsweep.tracking.mirror import Mirror

LAKE, LARGE, CLIFF = "FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking-v1"


def parent_tags(client):
    runs = client.search_runs([client.get_experiment_by_name("s").experiment_id])
    return next(run.data.tags for run in runs if run.data.tags[TRIAL] == PARENT)


def test_the_baseline_is_first_and_each_method_has_its_gap_and_result(storage, monkeypatch):
    means = {"Up": 60, "Same": 30.01, "Base": 30, "Down": 0}
    methods = {name: {"config": {"initial_q": mean}} for name, mean in means.items()}
    folder = played(storage, lambda t: means[t.method], seeds=30, methods=methods, baseline="Base")
    client = synced(folder)
    finals = results_frame(folder.read().trials, final=True).groupby("method")["return"].mean()
    results = {"Base": "baseline", "Up": "better", "Same": "undecided", "Down": "worse"}
    rows = viewed(client, "s leaderboard", "leaderboard")
    assert [(r.data.tags["method"], r.data.tags["against_baseline"]) for r in rows] == [
        *results.items()
    ]
    for run, (method, result) in zip(rows, results.items(), strict=True):
        rank, gap = (finals >= finals[method]).sum(), finals[method] - finals["Base"]
        assert run.info.run_name.startswith(f"#{rank} {result} ")
        assert run.data.metrics.get("gap", 0) == pytest.approx(gap)
        assert ("gap_to_baseline" in run.data.tags) == (method != "Base")
    assert f"(gap +{finals['Up'] - finals['Base']:.1f}) | s | Up" in rows[1].info.run_name
    assert parent_tags(client)["against_baseline"] == "Up: better, Same: undecided, Down: worse"
    assert "baseline's" in client.get_experiment_by_name("s leaderboard").tags[NOTE]

    monkeypatch.setattr(dashboard, "LIVE_ROWS", 1)  # However low it ranks, it is never cut off.
    with lock.locked(folder.files, print, print):
        Mirror(folder, uri_of(folder), bool).rank(folder.read())
    (row,) = viewed(client, "s leaderboard", "leaderboard")
    assert row.data.tags["method"] == "Base" and not parent_tags(client)["against_baseline"]


@pytest.mark.parametrize("test", [{"env": [LARGE, CLIFF]}, {"steps": 80}], ids=str)
def test_under_a_test_all_that_a_row_shows_is_of_the_test(storage, test):
    def score(trial):
        return 100 - trial.config["initial_q"] if trial.held_out else trial.config["initial_q"]

    methods = {
        name: {"config": {"initial_q": {"grid_search": [1, top]}}}
        for name, top in (("A", 30), ("B", 20))
    }
    folder = played(storage, score, methods=methods, test=test)
    client, envs = synced(folder), test.get("env", [LAKE])
    finals = results_frame(folder.read().trials, final=True)
    tested, tuned = (own for _, own in finals.groupby(finals.phase == "search"))
    rows = viewed(client, "s leaderboard", "leaderboard")
    assert [run.data.tags["method"] for run in rows[:2]] == ["B", "A"]
    for run in rows:
        name, metrics = run.data.tags["config_id"], run.data.metrics
        own = tested[tested.config_id == name].groupby("env")["return"].mean().to_dict()
        for prefix in ["curve/return/", *["mean/"] * (len(envs) > 1)]:
            shown = {k.removeprefix(prefix): v for k, v in metrics.items() if k.startswith(prefix)}
            assert shown == pytest.approx(own)
        assert metrics["tuning/score"] == pytest.approx(
            tuned[tuned.config_id == name]["return"].mean()
        )
        assert run.data.tags.get("scored_on") == ("test" if own else None)
        assert ("score" in metrics) == bool(own) and "at step" not in run.info.run_name
    for view in ("leaderboard", "seeds"):
        state = state_of(client.get_experiment_by_name("s leaderboard"), view)
        keys = [chart["metricKey"] for chart in state["compareRunCharts"]]
        assert len(keys) == len(envs) and set(keys) <= rows[0].data.metrics.keys()

    seen, colours = [], {run.data.tags["config_id"]: run.data.tags[COLOUR] for run in rows}
    for index, env in enumerate(every := [*dict.fromkeys([LAKE, *envs])]):
        for run in viewed(client, "s", f"env{index}"):
            if trial := folder.trials.get(run.data.tags[TRIAL]):
                seen.append(trial.id)
                assert trial.env.label == env and (env in run.info.run_name) == (len(every) > 1)
                assert ("(test)" in run.info.run_name) == (trial.phase != "search")
                assert not trial.held_out or run.data.tags[COLOUR] == colours[trial.config_id]
    assert sorted(seen) == sorted(folder.trials)
    assert f"tested on {', '.join(envs)}" in parent_tags(client)["test"]


def test_the_quickest_to_each_envs_threshold_is_first_and_a_pruned_trial_is_not(storage):
    objective = {"metric": "return", "summary": "steps_to", "threshold": {LAKE: 10, LARGE: 25}}
    outcomes = {0.5: "pruned", 0.6: 16, 0.7: 60}  # A curve is a line from 0 to this.
    config = {"gamma": {"grid_search": [*outcomes]}}
    folder = played(
        storage,
        lambda trial: outcomes[trial.swept["gamma"]],
        noise=0.1,
        env=[LAKE, LARGE],
        config=config,
        objective=objective,
    )
    client = synced(folder)
    for view, steps in (("env0", [10, 30, 40]), ("env1", [20, 40, 40])):
        runs = [run for run in viewed(client, "s", view) if run.data.params]
        assert [run.data.metrics["return_steps_to"] for run in runs] == steps
        assert runs[0].data.params["gamma"] == "0.7"
    first = viewed(client, "s leaderboard", "leaderboard")[0].data
    assert first.tags["config_id"] == leaderboard(folder.read()).best
    assert (first.params["gamma"], first.metrics["score"]) == ("0.7", 15)
    assert parent_tags(client)["objective"].startswith("min of steps until return is at least 10")
