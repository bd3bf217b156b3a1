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


def many_configurations(storage):
    """22 with long names, on two envs, of which 3 are rerun on fresh seeds."""
    schedule = {
        "kind": "polynomial",
        "power": {"uniform": [0.5, 1]},
        "scale": {"uniform": [0.1, 1]},
    }
    return played(
        storage,
        lambda t: -30_000 * t.swept["epsilon"] + 900 * (t.phase == "search"),
        env=["FrozenLake-v1", "CliffWalking-v1"],
        search={"method": "random", "samples": 22},
        confirm={"top": 3},
        config={"step_size": schedule, "epsilon": {"uniform": [0, 1]}},
    )


def score_file(path, methods, envs):
    rng = np.random.default_rng(0)
    rows = [(m, e, s, rng.normal(-2e4, 900)) for m in methods for e in envs for s in range(3)]
    pd.DataFrame(rows, columns=["method", "env", "seed", "score"]).to_csv(path, index=False)
    return path


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no `pdflatex` on the PATH")
def test_every_table_and_caption_compiles_and_fits_the_page(scores, tmp_path):
    command("compare", scores, "--tables", tmp_path / "compared", "--figures", tmp_path / "figures")
    methods = {"a_b & 5%": {"config": {"step_size": {"grid_search": [0.1, 0.2]}}}, "c^d": {}}
    methods |= {"Θ ≈ $\\lambda_n$ R² Müller 日本語 þ ½": {"config": {"epsilon": 0}}}
    played(tmp_path, lambda t: 1.0, objective="q_error", methods=methods, until={"max_seeds": 5})
    command("report", "s", "--storage", tmp_path, "--tables", tmp_path / "swept")
    command(
        "report", many_configurations(tmp_path / "x").files.location, "--tables", tmp_path / "many"
    )
    threshold = {"FrozenLake-v1": 1, "CliffWalking-v1": 2}
    objective = {"metric": "return", "summary": "steps_to", "threshold": threshold}
    asked = {"baseline": "c^d", "test": {"env": "CliffWalking-v1"}, "objective": objective}
    ablation = played(tmp_path / "y", lambda t: 2.0, methods=methods, steps=400_000, **asked)
    command("report", ablation.files.location, "--tables", tmp_path / "ablation")
    eight = [f"Rainbow without prioritised replay, variant {i}" for i in range(8)]
    games = [f"MontezumaRevengeNoFrameskip{i}" for i in range(30)]
    for name, *both in (("eight", eight, games[:1]), ("games", [*eight, "W" * 40], games)):
        command("compare", score_file(tmp_path / "in.csv", *both), "--tables", tmp_path / name)
    tables = {str(p.relative_to(tmp_path)): p.read_text("utf-8") for p in tmp_path.glob("*/*.tex")}
    assert {f"swept/{name}.tex" for name in ("methods", "race", "settings")} <= tables.keys()
    assert {"ablation/tuning.tex", "many/importance.tex", "many/fresh-seeds.tex"} <= tables.keys()
    assert all(text.count(r"\label{") == 1 for text in tables.values())
    assert tables["eight/leaderboard.tex"].count(r"\begin{table}") == 1
    assert tables["many/leaderboard.tex"].count("epsilon=") == 22
    assert r"$\Theta$ $\approx$ $\lambda_n$" in tables["swept/methods.tex"]

    body = [
        rf"\begin{{figure}}\input{{{name}}}\end{{figure}}"
        if "caption" in name
        else rf"\input{{{name}}}\clearpage"
        for name in tables
    ]
    body.append(r"\typeout{CONTROL}\begin{table}\rule{346pt}{551pt}\end{table}")  # just too large
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text("\n".join([preamble, *body, r"\end{document}"]))
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    ours, _, control = done.stdout.partition("CONTROL")
    assert done.returncode == 0, done.stdout
    for complaint in ("Overfull", "Float too large"):
        assert complaint in control and complaint not in ours, ours


def test_fresh_seeds_and_the_searchs_are_never_rivals_in_one_table(tmp_path):
    command("report", many_configurations(tmp_path).files.location, "--tables", tmp_path)
    for name, rows in (("scores-by-env", 3), ("scores-by-env-in-search", 22)):
        table = pd.read_csv(tmp_path / f"{name}.csv")
        best = table["FrozenLake-v1"].idxmax()
        assert len(table) == rows and table["FrozenLake-v1 standing"][best] == "leader"
    settings = pd.read_csv(tmp_path / "settings.csv", index_col="Setting", keep_default_na=False)
    assert settings["Search space"]["epsilon"] == "uniform from 0 to 1"
    assert "power=uniform from 0.5 to 1" in settings["Search space"]["step_size"]
    assert settings.loc["gamma"].tolist() == ["0.99", ""]


def test_the_settings_table_has_each_methods_best_and_its_space(tmp_path):
    methods = {"A": {"config": {"epsilon": {"grid_search": [0.1, 0.25]}}}, "B": {}, "C": {}}
    methods["C"] = {"config": {"gamma": 0.99995}}
    played(tmp_path, lambda t: 100 * t.swept.get("epsilon", 0), methods=methods)
    command("report", tmp_path / "s", "--tables", tmp_path)
    lines = pd.read_csv(tmp_path / "settings.csv", keep_default_na=False).to_numpy().tolist()
    assert lines[0] == ["epsilon", "A", "0.25", "{0.1, 0.25}"]
    assert ["gamma", "C", "0.99995", ""] in lines and ["gamma", "The others", "0.9", ""] in lines
    assert ["algorithm", "All", "TabularQ", ""] in lines
    budgets = pd.read_csv(tmp_path / "methods.csv").iloc[0]
    assert (budgets["Seeds scored"], budgets["Runs in tuning"]) == (2, 4)
    assert "on FrozenLake-v1" in (text := (tmp_path / "methods.md").read_text("utf-8"))
    assert "Higher is better" in text


def test_one_that_is_tied_only_by_its_noise_has_a_sign_of_its_own(tmp_path):
    spread = np.resize([-1, 1], 40) * np.linspace(0.9, 1.1, 40)
    runs = {"best": 208 + spread, "close": 207.9 - spread, "steady": 80 + spread}
    runs["wild"] = 53 + 150 * spread[:2]
    rows = [(m, "E", seed, x) for m, own in runs.items() for seed, x in enumerate(own)]
    pd.DataFrame(rows, columns=["method", "env", "seed", "score"]).to_csv(tmp_path / "in.csv")
    command("compare", tmp_path / "in.csv", "--tables", tmp_path)
    *lines, _, caption = (tmp_path / "leaderboard.md").read_text("utf-8").splitlines()
    assert [re.findall("[†‡]", line) for line in lines[2:]] == [[], ["†"], [], ["‡"]]
    assert "‡: scores worse than one that is surely behind" in caption


def test_figures_fit_one_column_with_every_name_and_every_band(scores, tmp_path):
    command("compare", scores, "--figures", tmp_path, "--width", 3.25)
    assert 'width="234pt"' in (tmp_path / "learning-curves.svg").read_text("utf-8")
    for name in ("learning-curves", "scores", "gaps", "profiles"):
        caption = (tmp_path / f"{name}.caption.txt").read_text("utf-8")
        assert "On Cart_Pole-v1 and R&D-v0, over 3 seeds on each env" in caption
        assert re.search("[Hh]igher (score )?is better", caption)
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
