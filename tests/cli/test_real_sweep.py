"""The commands on a sweep that really trained."""

import io
import json

import pandas as pd
import pytest
import stored
from harness import qsweep

from qsweep.report.outputs import write_outputs
from qsweep.store.folder import SweepFolder

SWEEP = """\
name: lake
algorithm: TabularQ
env: FrozenLake-v1
seeds: 6
steps: 20000
objective: q_error
search: {method: random, samples: 3}
evaluation: {points: 5}
max_concurrent: 1
config:
  gamma: 0.9
  step_size: {kind: polynomial, power: {uniform: [0.5, 1]}}
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a sweep")
    (folder / "lake.yaml").write_text(SWEEP)

    def run(*args):
        done = qsweep(*args, cwd=folder)
        assert done.returncode == 0, done.stderr
        return done.stdout

    record = stored.run_file(folder / "lake.yaml", folder / "qsweep-runs")
    write_outputs(SweepFolder.open(folder / "qsweep-runs", "lake"), record)
    run.folder = folder
    return run


def test_report_writes_the_page_and_its_figures(run):
    page = run.folder / run("report", "lake", "--figures", "out", "--format", "pdf").strip()
    assert "Error curves" in page.read_text("utf-8")
    assert (run.folder / "out" / "error-curves.pdf").read_bytes().startswith(b"%PDF")


def test_the_best_file_reproduces_the_best_scores_and_so_ties_with_them(run):
    stored.run_file(run.folder / "qsweep-runs/lake/best.yaml", run.folder / "qsweep-runs")
    final = pd.read_csv(io.StringIO(run("results", "lake", "--final")))
    best = final[final.config_id == final.groupby("config_id").q_error.mean().idxmin()]
    outside = best.assign(method="outside", score=best.q_error)
    outside.to_csv(run.folder / "outside.csv", sep=";", decimal=",")
    result = json.loads(run("compare", "lake", "qsweep-runs/lake-best", "outside.csv", "--json"))
    keys = ("iqm", "low", "high", "mean", "mean_low", "mean_high", "score")
    scores = {name: [each[key] for key in keys] for name, each in result["methods"].items()}
    assert scores["lake"] == scores["lake-best"] == pytest.approx(scores["outside"])
    gaps = [each["gap"] for name, each in result["methods"].items() if name != result["leader"]]
    assert gaps == pytest.approx([0, 0])
    assert result["winner"] is None
