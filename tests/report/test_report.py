"""What the report says. test_browser.py checks how it behaves."""

import html
import math
import re

import numpy as np
import pytest
from records import METRICS, STEPS, record, trial

from qsweep.report.page import Chart
from qsweep.report.sections import render_report, report_page
from qsweep_algos.metrics import Metric
from qsweep_algos.schedules import Polynomial

pytestmark = pytest.mark.filterwarnings("error")

NAN = math.nan
NOISE = np.array([1.0, 1.2, 0.9, 1.1, 0.8])
ERROR = {"metric": "q_error", "mode": "min"}


def words(sweep):
    page = re.sub(r"<(style|script)>.*?</\1>", "", render_report(sweep), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def charts(sweep):
    blocks = [block for section in report_page(sweep).sections for block in section.blocks]
    return {block.name: block.figure for block in blocks if isinstance(block, Chart)}


def grid():
    cells = [(a, b) for a in (0.001, 0.01, 0.1) for b in ("x", "y")]
    scores = {cell: NOISE + place for place, cell in enumerate(cells)} | {(0.01, "x"): NOISE * NAN}
    trials = [
        trial(f"c{i}", scores[a, b], swept={"a": a, "b": b}) for i, (a, b) in enumerate(cells)
    ]
    return record(trials)


def test_the_verdict_the_edge_and_the_method_are_there():
    text = words(grid())
    for expected in (
        "c5 wins with mean return 6.00 (5.80 to 6.20)",
        "The best a, 0.1, lies at the upper edge of the range tried (0.001 to 0.1)",
        "5 of 5 diverged",
        "Space: a 0.001, 0.01, 0.1",
        "Seeds 0 to 4",
        "12,000 env steps in all",
        "Hardware Some CPU",
        f"numpy {np.__version__}",
    ):
        assert expected in text


def test_the_heat_map_has_each_score_in_its_cell():
    axes = charts(grid())["heat-map"].axes[0]
    x, y = ([t.get_text() for t in a.get_ticklabels()] for a in (axes.xaxis, axes.yaxis))
    cells = {(x[t.get_position()[0]], y[t.get_position()[1]]): t.get_text() for t in axes.texts}
    assert (cells["y", "0.001"], cells["x", "0.01"], cells["y", "0.1"]) == ("2", "diverged", "* 6")


def test_a_curve_is_the_mean_over_seeds():
    axes = charts(record([trial("X", np.outer([1, 2, 3, 4], NOISE))]))["learning-curves"].axes[0]
    (line,) = axes.collections[-1].get_segments()
    np.testing.assert_allclose(line, np.column_stack([STEPS, [1, 2, 3, 4]]))


def test_error_curves_are_log_log_with_slopes_beside_the_theory():
    errors = np.outer(np.array(STEPS) ** -0.3, NOISE)
    verdict = Polynomial(power=0.8).convergence(0.9)
    sweep = record([trial("X", errors, metric="q_error", verdict=verdict)], objective=ERROR)
    assert "X: slope -0.30; theory -0.40" in words(sweep)
    axes = charts(sweep)["error-curves"].axes[0]
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")


def test_deepmdp_losses_and_collapse_are_shown():
    collapsed = np.zeros((4, 5))
    collapsed[1, :3] = collapsed[3, :2] = 1
    values = {"transition_loss": np.ones((4, 5)), "collapsed": collapsed}
    metrics = METRICS | {name: Metric(f"The {name}") for name in values}
    text = words(
        record([trial("X", NOISE, values=values, notes=["latent collapse"])], metrics=metrics)
    )
    assert "At any step X 2 of 5 3 of 5" in text
    assert "The transition_loss" in text and "X: latent collapse" in text


def test_pbt_shows_the_schedule_found():
    member = trial("X", NOISE, swept={"a": 0.5}, lineage=[(0, {"a": 0.5}), (200, {"a": 0.1})])
    (line,) = charts(record([member], scheduler="pbt"))["schedule"].axes[0].lines
    assert line.get_xydata().tolist() == [[1, 0.5], [201, 0.1], [400, 0.1]]


ODD = {
    "nothing has been evaluated": [{"steps": [], "status": "pending"}] * 2,
    "unfinished, at step 100": [{"steps": [100], "status": "running"}, {}],
    "2 failed": [{"steps": [100], "status": "failed", "error": "Boom"}] * 2,
    "2 diverged": [{"scores": NOISE * NAN}] * 2,
    "2 without a value": [{"scores": NOISE * NAN, "nan_is_diverged": False}] * 2,
    "1 pruned": [{"steps": [100], "status": "pruned"}, {}],
    "a single seed": [{"scores": [1]}, {"scores": [2]}],
    "cannot be told": [{"scores": NOISE * 0}] * 2,
    "e+300": [{"scores": NOISE * 1e300}, {"scores": [*NOISE[:4], 1e-300]}],
}


@pytest.mark.parametrize("expected", ODD)
@pytest.mark.parametrize(("metric", "envs"), [("return", ["A"]), ("q_error", ["A", "B"])])
def test_odd_sweeps_still_get_a_report(expected, metric, envs):
    trials = [
        trial(f"c{i}", env=env, metric=metric, swept={"a": i, "b": -i}, **{"scores": NOISE, **odd})
        for i, odd in enumerate(ODD[expected])
        for env in envs
    ]
    text = words(record(trials, objective={"metric": metric, "mode": METRICS[metric].mode}))
    assert expected in text and not re.search(r"\b(nan|inf)\b", text)


def test_the_same_sweep_gives_the_same_page():
    assert render_report(grid()) == render_report(grid())
