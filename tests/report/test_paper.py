"""`--tables`, `--figures` and `-o`, through the commands."""

import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from played import played
from scipy import stats
from typer.testing import CliRunner

import qsweep
from qsweep.cli import app
from qsweep.report.figures.chart import Chart
from qsweep.report.sections import comparison_page
from qsweep_algos.errors import InputError

MEANS = {"my_dqn (100%)": 10, "Q&A #2 {γ} ~^\\ <a|b> $x": 10.1, "[7] --slow": -3}
ENVS = ("Cart_Pole-v1", "R&D-v0")


def command(*words):
    return CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False)


@pytest.fixture
def scores(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        (method, env, seed, step, rng.normal(mean * step / 300, 1))
        for method, mean in MEANS.items()
        for env in ENVS
        for seed in range(3)
        for step in (100, 200, 300)
    ]
    path = tmp_path / "scores.csv"
    pd.DataFrame(rows, columns=["method", "env", "seed", "step", "score"]).to_csv(path, index=False)
    return path


def test_the_tables_hold_each_envs_interval_the_marks_and_a_caption(scores, tmp_path):
    command("compare", scores, "--tables", tmp_path / "out")
    table = pd.read_csv(tmp_path / "out" / "scores-by-env.csv", index_col="Method")
    for (method, env), runs in pd.read_csv(scores).query("step == 300").groupby(["method", "env"]):
        interval = stats.ttest_1samp(runs.score, 0).confidence_interval()
        found = table.loc[method, [env, f"{env} low", f"{env} high"]].tolist()
        assert found == pytest.approx([runs.score.mean(), *interval])
    assert sorted(table["R&D-v0 standing"]) == ["behind", "leader", "tied"]
    latex, markdown = ((tmp_path / "out" / f"scores-by-env.{x}").read_text() for x in ("tex", "md"))
    assert (latex.count(r"\textbf"), latex.count(r"$^\dagger$")) == (2, 2)
    assert r"my\_dqn (100\%)" in latex and r"R\&D-v0" in latex
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in markdown.split("\n")[:5]} == {4}
    assert "3 seeds on each env, after 300 env steps, with 95% Student's t intervals" in markdown


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no `pdflatex` on the PATH")
def test_the_latex_compiles_and_fits_the_page(scores, tmp_path):
    command("compare", scores, "--tables", tmp_path / "compared")
    methods = {"a_b & 5%": {"config": {"step_size": {"grid_search": [0.1, 0.2]}}}, "c^d": {}}
    played(tmp_path, lambda t: 1.0, objective="q_error", methods=methods, until={"max_seeds": 5})
    command("report", "s", "--storage", tmp_path, "--tables", tmp_path / "swept")
    tables = sorted(path.relative_to(tmp_path) for path in tmp_path.glob("*/*.tex"))
    assert {"leaderboard", "methods", "race", "scores-by-env"} <= {path.stem for path in tables}
    body = "".join(rf"\input{{{path}}}" for path in tables)
    preamble = r"\documentclass{article}\usepackage{booktabs}"
    (tmp_path / "paper.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout


def test_figures_fit_one_column_with_every_name_and_every_band(scores, tmp_path):
    command("compare", scores, "--figures", tmp_path, "--width", 3.25)
    assert 'width="234pt"' in (tmp_path / "learning-curves.svg").read_text("utf-8")
    one_env = tmp_path / "one.csv"
    pd.read_csv(scores).query("env == 'R&D-v0'").to_csv(one_env, index=False)
    blocks = [b for s in comparison_page(qsweep.compare(one_env)).sections for b in s.blocks]
    figures = {block.name: block.figure(3.25) for block in blocks if isinstance(block, Chart)}
    assert set(figures) == {"scores", "gaps", "profiles", "learning-curves"}
    for figure in figures.values():
        box = figure.get_tightbbox(FigureCanvasAgg(figure).get_renderer())
        assert min(box.x0, box.y0) >= 0 and box.x1 <= 3.25 and box.y1 <= figure.get_figheight()
    (axes,), (legend,) = figures["learning-curves"].axes, figures["learning-curves"].legends
    assert {text.get_text() for text in legend.texts} == set(MEANS)
    bands = np.concatenate([band.get_xy()[:, 1] for band in axes.patches])
    assert axes.get_ylim()[0] < bands.min() and bands.max() < axes.get_ylim()[1]


def test_no_output_replaces_a_source(scores, tmp_path):
    folder, before = played(tmp_path, lambda trial: 1.0), scores.read_bytes()
    os.link(scores, tmp_path / "leaderboard.csv")
    (tmp_path / "link.html").symlink_to(scores)
    plan = next((tmp_path / "s" / "plans").iterdir())
    for words in (
        ("compare", scores, "-o", scores),
        ("compare", scores, "-o", tmp_path / "link.html"),
        ("compare", scores, "--tables", tmp_path),
        ("report", folder.files.location, "-o", plan),
    ):
        with pytest.raises(InputError, match="Choose another"):
            command(*words)
    assert scores.read_bytes() == before and not list(tmp_path.glob("*.tex"))
    for _ in range(2):  # A page may replace a page, whatever its name.
        command("compare", scores, "-o", tmp_path / "page")
