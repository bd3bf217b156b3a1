"""What the report says. test_browser.py checks how it behaves."""

import dataclasses
import html
import math
import re

import numpy as np
import pytest
from played import played
from records import METRICS, STEPS, record, trial

from qsweep.ranking.leaderboard import leaderboard
from qsweep.report.figures.chart import Chart
from qsweep.report.outputs import write_outputs
from qsweep.report.sections import report_page
from qsweep_algos.metrics import Metric
from qsweep_algos.schedules import Polynomial

pytestmark = pytest.mark.filterwarnings("error")

NAN = math.nan
NOISE = np.array([1.0, 1.2, 0.9, 1.1, 0.8])
ERROR = {"metric": "q_error", "mode": "min"}


def words(sweep):
    page = re.sub(r"<(style|script)>.*?</\1>", "", report_page(sweep).html(), flags=re.DOTALL)
    page = re.sub('<wbr>|<span class="whole">(.*?)</span>', r"\1", page)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def charts(sweep):
    blocks = [block for section in report_page(sweep).sections for block in section.blocks]
    return {block.name: block for block in blocks if isinstance(block, Chart)}


def axes_of(sweep, name):
    return charts(sweep)[name].figure(7).axes[0]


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
        "c5 leads with mean return 6.00 (5.80 to 6.20)",
        "The best a, 0.1, lies at the upper edge of the range tried (0.001 to 0.1)",
        "5 of 5 diverged",
        "algorithm TabularQ a 0.1 b y",
        "Seeds 0 to 4",
        "12,000 env steps in all",
        "Hardware Some CPU",
        f"numpy {np.__version__}",
    ):
        assert expected in text


def test_a_baseline_is_listed_first_under_its_true_rank():
    sweep = record([trial(f"c{i}", NOISE + i, env=env) for i in range(3) for env in ("A", "B")])
    page = report_page(sweep, leaderboard(sweep, baseline="c0")).html()
    assert re.findall(r'<td class="place"[^>]*>(\d+)', page) == ["3", "1", "2"]
    assert "Best mean on A: c2, with" in page  # The verdict names no leader.


def test_the_heat_map_has_each_score_in_its_cell():
    axes = axes_of(grid(), "heat-map")
    x, y = ([t.get_text() for t in a.get_ticklabels()] for a in (axes.xaxis, axes.yaxis))
    cells = {(x[t.get_position()[0]], y[t.get_position()[1]]): t.get_text() for t in axes.texts}
    assert (cells["y", "0.001"], cells["x", "0.01"], cells["y", "0.1"]) == ("2", "diverged", "★ 6")


def test_a_curve_is_the_mean_over_seeds():
    axes = axes_of(record([trial("X", np.outer([1, 2, 3, 4], NOISE))]), "learning-curves")
    (line,) = axes.lines
    np.testing.assert_allclose(line.get_xydata(), np.column_stack([STEPS, [1, 2, 3, 4]]))


def test_a_curve_against_time_has_the_seeds_mean_time_and_names_those_without_any():
    def timed(name, seeds, pace):
        scores = np.outer([1, 2, 3, 4], np.ones(len(seeds)))
        return trial(name, scores, seeds=seeds, train_seconds_by_row=pace * np.arange(1.0, 5))

    old = timed("old", range(4), NAN)
    chart = charts(record([timed("X", [0, 1, 2], 2), timed("X", [3], 6), old]))[
        "learning-curves-by-time"
    ]
    (axes,) = chart.figure(7).axes
    assert [line.get_xydata().tolist() for line in axes.lines] == [
        [[3, 1], [6, 2], [9, 3], [12, 4]]
    ]
    assert "seconds" in axes.get_xlabel() and "No time was stored for old." in chart.caption
    assert "learning-curves-by-time" not in charts(record([old]))


def test_each_envs_threshold_is_drawn_even_where_no_curve_reaches_it():
    threshold = {"A-v0": 1, "B-v0": 50}
    objective = {"metric": "return", "mode": "max", "summary": "steps_to", "threshold": threshold}
    sweep = record([trial("X", NOISE, env=env) for env in threshold], objective=objective)
    panels = charts(sweep)["learning-curves"].figure(7).axes
    for axes, height in zip(panels, threshold.values(), strict=True):
        (line,) = (line for line in axes.lines if line.get_linestyle() == "--")
        assert line.get_ydata()[0] == height < axes.get_ylim()[1]


def test_error_curves_are_log_log_with_slopes_beside_the_theory():
    errors = np.outer(np.array(STEPS) ** -0.3, NOISE)
    verdict = Polynomial(power=0.8).convergence(0.9)
    sweep = record([trial("X", errors, metric="q_error", verdict=verdict)], objective=ERROR)
    assert "X: slope -0.30; theory -0.40" in words(sweep)
    axes = axes_of(sweep, "error-curves")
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


def test_a_collapse_on_fresh_seeds_alone_is_counted():
    never, once = np.zeros((4, 5)), np.zeros((4, 5))
    once[-1, 0] = 1
    trials = [
        trial("X", NOISE, values={"collapsed": never}),
        trial("X", NOISE, values={"collapsed": once}, phase="confirm", seeds=range(5, 10)),
    ]
    assert "At any step X 1 of 10 1 of 10" in words(record(trials, confirm={}))


def test_pbt_shows_the_schedule_found():
    member = trial("X", NOISE, swept={"a": 0.5}, lineage=[(0, {"a": 0.5}), (200, {"a": 0.1})])
    (line,) = axes_of(record([member], scheduler="pbt"), "schedule").lines
    assert line.get_xydata().tolist() == [[1, 0.5], [201, 0.1], [400, 0.1]]


ODD = {
    "nothing has been evaluated": [{"steps": [], "status": "pending"}] * 2,
    "so far, at step 100": [{"steps": [100], "status": "running"}, {}],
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
    assert report_page(grid()).html() == report_page(grid()).html()


def test_the_leader_of_the_fresh_seeds_is_the_leader_everywhere():
    fresh = {"phase": "confirm", "seeds": range(5, 10)}
    trials = [trial(f"c{i}", NOISE + i, swept={"a": i}) for i in range(3)]
    trials += [trial("c1", NOISE + 7, swept={"a": 1}, **fresh)]
    trials += [trial("c2", NOISE[::-1], swept={"a": 2}, **fresh)]
    page = report_page(sweep := record(trials))
    row, cells = page.leaderboard.rows[0]
    assert (row.name, cells[0].text) == ("c1", "8.00") and "8.00" in page.board.sentence
    drawn = charts(sweep)
    (star,) = [n for n in drawn["sensitivity"].figure(7).axes[0].lines if n.get_marker() == "*"]
    assert star.get_xydata().tolist() == [[1, 2]]
    assert "on the search's seeds" in drawn["sensitivity"].caption
    assert [label for label, _ in drawn["learning-curves"].legend] == ["c1", "c2", "c0 (search)"]
    assert drawn["learning-curves"].figure(7).axes[0].lines[-1].get_ydata()[-1] == 8


def test_sampled_settings_get_numeric_axes_and_the_pruned_a_lane_at_the_bad_end(tmp_path):
    power = {"kind": "polynomial", "power": {"uniform": [0.4, 1]}}
    folder = played(
        tmp_path,
        lambda t: "pruned" if t.swept["epsilon"] < 0.4 else t.swept["step_size.power"],
        noise=0.01,
        objective="q_error",
        search={"method": "random", "samples": 10},
        config={"epsilon": {"uniform": [0.1, 1]}, "step_size": {"choice": [power]}},
    )
    drawn = charts(folder.read())
    second, first = sorted(drawn["sensitivity"].figure(7).axes, key=lambda a: a.get_xlabel())
    assert (first.get_xlabel(), second.get_xlabel()) == ("step_size.power", "epsilon")
    assert first.get_ylim() == second.get_ylim()
    dots, *_, pruned = first.lines
    np.testing.assert_allclose(dots.get_xdata(), dots.get_ydata(), rtol=0.05)
    assert len(dots.get_xdata()) + len(pruned.get_xdata()) == 10
    heights = [n.get_transform().transform(n.get_xydata())[:, 1] for n in (dots, pruned)]
    assert heights[1].min() > heights[0].max()
    assert "pruned" in drawn["sensitivity"].caption and "Blue" not in drawn["sensitivity"].caption
    assert not drawn["heat-map"].figure(7).axes[0].texts  # Samples are dots, and no grid.


def test_captions_count_what_is_drawn():
    rng = np.random.default_rng(0)
    many = record([trial(f"c{i}", rng.normal(i, 1, 500)) for i in range(20)])
    chart = charts(many)["scores"]
    dots = sum(len(n.get_xdata()) for n in chart.figure(7).axes[0].lines if n.get_marker() == "o")
    assert dots < 4000 and f"The dots are {dots:,} of the 4,000 runs" in chart.caption
    assert "The best 8 of 20 are drawn" in chart.caption
    assert "Each dot is one run" in charts(grid())["scores"].caption
    uneven = record([trial("X", NOISE, env="A"), trial("X", NOISE[:2], env="B")])
    assert (
        "2 to 5 seeds on each env, after 400 env steps" in report_page(uneven).leaderboard.caption
    )


def test_a_race_of_methods_is_drawn_with_their_names_and_budgets(tmp_path):
    methods = {"Old": {}, "Mine": {"config": {"epsilon": {"grid_search": [0.1, 0.5, 0.9]}}}}
    methods["Poor"] = {"config": {"epsilon": 0}}
    means = {"Old": 9, "Mine": 10, "Poor": 0}
    folder = played(
        tmp_path,
        lambda t: means[t.method] - 9 * abs(t.swept.get("epsilon", 0.5) - 0.5),
        seeds=5,
        methods=methods,
        until={"max_seeds": 160},
    )
    sweep = folder.read()
    race, text = leaderboard(sweep).race, words(sweep)
    budgets = r"in tuning c002 Mine \(epsilon=0.5\) [\d. to]+ 3 15 600 c000 Old [\d. to]+ 1 5 200 "
    assert re.search(budgets, text)
    assert text.index("epsilon") < text.index("Leaderboard")
    chart = charts(sweep)["race"]
    lives, gaps = chart.figure(7).axes
    assert [label.get_text() for label in lives.get_yticklabels()] == ["Mine", "Old", "Poor"]
    crosses = [n.get_xydata().tolist()[0] for n in lives.lines if n.get_marker() == "x"]
    assert crosses == [[race.rounds[-1].seeds, 1], [5, 2]] and len(race.rounds) > 1
    assert gaps.lines[0].get_ydata().tolist() == [each.gaps["c000"][0] for each in race.rounds]


def test_a_failed_scripts_note_ends_with_its_last_line():
    error = "The script ended with code 1. Its last lines:\n  loading\n  KeyError: 'lr'"
    failed = trial("X", NOISE, status="failed", error=error)
    assert "code 1. Its last lines: … KeyError: 'lr'" in leaderboard(record([failed])).warnings[-1]


def test_an_undecodable_byte_and_the_note_on_edited_code_reach_the_page(tmp_path):
    folder = played(tmp_path, lambda trial: 1.0)
    sweep = folder.read()
    odd = dataclasses.replace(sweep.trials[0], notes=["no file a\udcff"])
    write_outputs(folder, dataclasses.replace(sweep, trials=[odd], code_note="env.py was edited."))
    page = folder.files.read("report.html").decode()
    assert "no file a\\udcff" in page and "<li>env.py was edited.</li>" in page
