"""Labels, order and colours: by default, and under `--style`."""

import numpy as np
import pandas as pd
import pytest
from played import played
from records import record, trial
from typer.testing import CliRunner

import qsweep
from qsweep.cli import app
from qsweep.ranking.colours import PALETTE
from qsweep.ranking.leaderboard import leaderboard
from qsweep.report.figures.chart import Chart
from qsweep.report.labels import has_maths, wrapped
from qsweep.report.sections import comparison_page, report_page
from qsweep.report.style import read_style
from qsweep_algos.errors import InputError

NOISE = np.array([1.0, 1.2, 0.9, 1.1, 0.8])
METHODS = {"Old": {}, "Mine": {"config": {"epsilon": {"grid_search": [0.1, 0.5]}}}}
METHODS["A third"] = {"config": {"epsilon": 0}}


def curves(page):
    blocks = [block for section in page.sections for block in section.blocks]
    return next(b for b in blocks if isinstance(b, Chart) and b.name == "learning-curves")


def test_a_method_keeps_its_colour_whatever_its_rank_and_whoever_stands_beside_it(tmp_path):
    theirs = tmp_path / "theirs.csv"
    rows = [("Theirs", "FrozenLake-v1", seed, 40, 15 + seed) for seed in range(2)]
    pd.DataFrame(rows, columns=["method", "env", "seed", "step", "score"]).to_csv(theirs)
    expected = dict(zip(METHODS, PALETTE, strict=False))
    for sign in (10, -10):
        storage = tmp_path / str(sign)
        folder = played(storage, lambda t, s=sign: s * int(t.config_id[1:]), methods=METHODS)
        assert dict(curves(report_page(folder.read())).legend[:3]) == expected
        both = comparison_page(qsweep.compare(theirs, "s", storage=storage))
        assert both.colours == {f"s/{m}": c for m, c in expected.items()} | {"Theirs": PALETTE[3]}


def test_of_many_configurations_each_has_its_colour_and_each_envs_best_is_named():
    trials = [
        trial(f"c{i:03}", NOISE + (900 if (i, env) == (0, "B") else i * (env != "B")), env=env)
        for i in range(300)
        for env in "AB"
    ]
    table = {"A": [0, 1], "B": [0, 100]}
    board = leaderboard(sweep := record(trials, objective={"mode": "max", "normalise": table}))
    assert len(set(board.colours.values())) == 300 and board.rows[-10].name == "c000"
    chart = curves(report_page(sweep, board))
    assert ("c000", PALETTE[0]) in chart.legend and len(set(dict(chart.legend).values())) == 10
    assert chart.figure(7).axes[1].get_ylim()[1] > 900


def test_a_style_fixes_labels_order_and_colours_and_stores_nothing(tmp_path):
    folder = played(tmp_path, lambda t: 10 * int(t.config_id[1:]), methods=METHODS)
    (path := tmp_path / "style.yaml").write_text(
        "labels: {Mine: 'Ours, $n = 3$', Olde: x}\norder: [Mine, Old]\ncolours: {Old: teal}\n"
    )
    before, out = set((tmp_path / "s").rglob("*")), tmp_path / "out"
    words = ["report", tmp_path / "s", "--style", path, "--tables", out, "-o", out / "r.html"]
    said = CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False).output
    assert "'Olde', which is not here. Did you mean 'Old'?" in said
    assert set((tmp_path / "s").rglob("*")) == before
    names = pd.read_csv(out / "methods.csv").Method.tolist()
    assert [name.split(" (")[0] for name in names] == ["Ours, $n = 3$", "Old", "A third"]
    assert '<img alt="$n = 3$"' in (out / "r.html").read_text("utf-8")
    chart = curves(report_page(folder.read(), style=read_style(path)))
    assert chart.legend[:2] == [("Ours, $n = 3$", PALETTE[1]), ("Old", "#008080")]
    assert [t.get_parse_math() for t in chart.figure(3.25).legends[0].texts[:2]] == [True, False]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("colours:\n  A: #ff0000", "style.yaml:2: colours.A: .* a code in quotes"),
        ('labels: {A: "$\\alpha$"}', "in single quotes"),
        ("labels: {A: '$\\alfa$'}", "cannot read the mathematics"),
        ("colors: {A: red}", "Did you mean 'colours'"),
    ],
)
def test_a_faulty_style_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "style.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_style(tmp_path / "style.yaml")


def test_only_a_formula_is_mathematics_and_no_line_ends_in_one():
    assert wrapped("TD with $\\lambda = 0.9$ and more", 8) == "TD with\n$\\lambda = 0.9$\nand more"
    assert has_maths("$n$-step")
    assert not any(map(has_maths, ["$5 or $6", "${a}${b}", "$x", "$\\input{secret}$", "$a&b$"]))
