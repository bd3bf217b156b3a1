"""The manual's walk-throughs run as they are written, at a tiny budget, and its links hold."""

import importlib
import re
import subprocess
import sys

import pytest
from harness import ROOT
from released.surface import MODULES

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")]
WRITTEN = {
    "docs/first-sweep.md": ("the runs/pole/best.yaml", "The race on fresh seeds"),
    "docs/my-method.md": ("my sweeps/paper/methods.tex", "Tuning budgets"),
    "docs/ablation.md": ("my sweeps/parts/settings.tex", "Expect "),
}


def blocks(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (ROOT / page).read_text())


def tiny(text):
    for pattern, small in (
        (r"(?m)^evaluation: .*\n", ""),
        (r"(?m)^steps: \S+", "steps: 1100\nevaluation: {points: 2, episodes: 1}"),
        (r"(?m)^(test: .*steps: )[\d_]+", r"\g<1>1200"),
        (r"(?m)^(methods:\n(  \S.*\n){2})(  \S.*\n)+", r"\1"),  # the first two of a long list
        (r"(max_seeds(: |=))\d+", r"\g<1>5"),
    ):
        text = re.sub(pattern, small, text)
    return text


@pytest.mark.parametrize("page", WRITTEN)
def test_a_walk_through_runs(lab, page):
    printed = ""
    for language, text in blocks(page):
        if named := re.match(r"# (\w+\.\w+)\n", text):
            (lab.folder / named[1]).write_text(tiny(text))
        elif language == "sh":
            for command in re.findall(r"(?m)^qsweep ((?!ui)[^#\n]*)", tiny(text)):
                printed += (said := lab.run(*command.split()).printed())
                for name in said.split() if command.startswith("init") else ():
                    (lab.folder / name).write_text(tiny((lab.folder / name).read_text()))
        elif language == "python":
            subprocess.run([sys.executable, "-c", text], cwd=lab.folder, env=lab.env, check=True)
    file, words = WRITTEN[page]
    assert (lab.root / file).exists() and words in printed


def test_the_readme_shows_the_walk_throughs_own_files():
    files = [block for block in blocks("README.md") if block[0] in ("python", "yaml")]
    assert files == blocks("docs/my-method.md")[:2]


def test_the_ablation_shows_the_shipped_file():
    shipped = (ROOT / "tune_configs/rainbow_ablation.yaml").read_text()
    assert ("yaml", shipped.partition("\n")[2]) in blocks("docs/ablation.md")


def test_every_public_name_is_on_its_page():
    listed = set(re.findall(r"`(?:qsweep\.)?(\w+)", (ROOT / "docs/python.md").read_text()))
    public = {name for module in MODULES for name in importlib.import_module(module).__all__}
    assert public <= listed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], file
