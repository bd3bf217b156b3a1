"""The report in a real browser."""

import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from pages import browser as browser
from records import record, trial

from qsweep.report.sections import report_page

MARKUP = "</svg><script>alert(1)</script><img src=x> $\\frac$ 日本語"
ROWS = "#leaderboard tbody tr:visible"


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report, and fails the test on any script error, dialog or request."""
    path, page, events = tmp_path / "report.html", browser.new_page(), []
    page.set_default_timeout(120_000)
    for kind in ("pageerror", "console", "dialog"):
        page.on(kind, lambda event: events.append(str(event)))
    page.on("request", lambda request: events.append(request.url))

    def opened(html):
        path.write_text(html, "utf-8")
        page.goto(path.as_uri())
        return page

    yield opened
    page.close()
    assert set(events) == {path.as_uri()}


def test_users_text_stays_text_and_a_figure_saves(opened):
    trials = [
        trial(f"c{i}", [i, i + 0.1, i - 0.1], label=f"{i}{MARKUP}", swept={"a": f"{i}{MARKUP}"})
        for i in range(3)
    ]
    trials[0].notes.append(MARKUP)
    page = opened(report_page(record(trials)).html())
    assert f"2{MARKUP} leads" in page.inner_text("#verdict")
    assert page.locator("script").count() == 1 and page.locator("img").count() == 0
    with page.expect_download() as download:
        page.get_by_text("Save as SVG").first.click()
    assert download.value.suggested_filename == "learning-curves.svg"
    assert f"2{MARKUP}" in ElementTree.parse(download.value.path()).getroot().itertext()


def test_five_hundred_configurations_stay_readable(opened):
    rng = np.random.default_rng(0)
    trials = [
        trial(f"c{i:03}", rng.normal(i, 1, 5), swept={"a": rng.random(), "b": rng.random()})
        for i in range(500)
    ]
    page = opened(report_page(record(trials)).html())
    size = page.evaluate("[document.body.scrollWidth, document.body.scrollHeight]")
    assert size[0] <= page.viewport_size["width"] and size[1] < 6000
    rows = page.locator(ROWS)
    assert rows.count() == 500
    page.get_by_role("button", name="Mean").dblclick()
    assert "c000" in rows.first.inner_text()
    page.fill("#leaderboard input", "c49")
    assert rows.count() == 10
    page.get_by_role("link", name="Method").click()
    assert page.get_by_role("heading", name="Method").bounding_box()["y"] < 720


@pytest.fixture(scope="module")
def suite():
    """Eight configurations on nine envs. Env i suits configuration i, and the last is best."""
    rng = np.random.default_rng(0)
    trials = [
        trial(
            f"c{i}",
            rng.normal(10_000 + 1_000 * i + 9_000 * (i == env), 300, 5),
            env=f"Game{env}-v0",
            label=f"step_size=polynomial(power=0.5{i}, scale=1e-05), transition_loss_weight=0.125",
            swept={"power": 0.5 + i / 100},
        )
        for i in range(8)
        for env in range(9)
    ]
    return report_page(record(trials)).html()


def test_on_a_phone_the_ranking_is_in_sight_and_figures_can_be_read(opened, suite):
    page = opened(suite)
    page.set_viewport_size({"width": 390, "height": 844})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    for cell in ("td.number:visible", "td.standing:visible"):
        box = page.locator(ROWS).first.locator(cell).first.bounding_box()
        assert box["x"] + box["width"] <= 390
    page.locator("#leaderboard .scroll").evaluate("table => table.scrollLeft = 400")
    assert 0 <= page.locator(ROWS).first.locator("th").bounding_box()["x"] < 20
    sizes = page.eval_on_selector_all(
        "figure text",
        """all => all.map(text => {
            const { a, b } = text.getScreenCTM();
            return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b);
        })""",
    )
    assert len(sizes) > 100 and min(sizes) >= 9
    lines_of_numbers = page.eval_on_selector_all(
        "#leaderboard th.name",
        """cells => cells.flatMap(cell => {
            const walker = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT), counts = [];
            for (let node; (node = walker.nextNode()); )
                for (const found of node.data.matchAll(/\\d[\\d.e-]+/g)) {
                    const range = new Range();
                    range.setStart(node, found.index);
                    range.setEnd(node, found.index + found[0].length);
                    counts.push(range.getClientRects().length);
                }
            return counts;
        })""",
    )
    assert lines_of_numbers == [1] * 24


def test_in_print_no_column_is_lost(opened, suite):
    page = opened(suite)
    page.set_viewport_size({"width": 700, "height": 1000})  # A4, less its margins
    page.emulate_media(media="print")
    by_env = page.get_by_role("region", name="scores-by-env")
    assert by_env.locator("thead th:visible").count() == 9
    edges = page.eval_on_selector_all(
        "table, .panel > svg, pre", "all => all.map(e => e.getBoundingClientRect().right)"
    )
    assert max(edges) <= 700


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="no `pdftotext` on the PATH")
def test_a_table_printed_over_two_pages_has_its_headings_on_both_and_nothing_is_folded(opened):
    trials = [trial(f"c{i:03}", [i, i + 0.1, i - 0.1]) for i in range(70)]
    page = opened(report_page(record(trials)).html())
    text = subprocess.run(
        ["pdftotext", "-layout", "-", "-"], input=page.pdf(), capture_output=True, check=True
    ).stdout.decode()
    sheets = [sheet for sheet in text.split("\f") if "Standing" in sheet]
    assert len(sheets) > 1 and all(f"c{i:03}" in "".join(sheets) for i in range(70))
    for sheet in sheets:
        headings = next(line for line in sheet.splitlines() if "Standing" in line).split()
        assert {"#", "Configuration", "Mean", "Gap", "IQM", "Seeds"} <= {*headings}
    assert "name: by-hand" in text.partition("The sweep file as written")[2]
    assert page.locator("details:not([open])").count() == 2


def test_with_an_env_picked_all_in_sight_is_of_that_env_also_after_back(opened, suite):
    page = opened(suite)
    page.select_option("select", "Game2-v0")
    for _ in range(2):
        page.wait_for_selector("body.picked")
        headings = page.locator("#leaderboard thead th:visible").all_inner_texts()
        assert [text.split()[0] for text in headings] == [
            "#",
            "Configuration",
            "Game2-v0",
            "Standing",
            "Seeds",
        ]
        first = page.locator(ROWS).first
        assert "c2" in first.inner_text() and "leader" in first.inner_text()
        assert (
            page.locator(ROWS).filter(has=page.locator("[data-mark=leader]:visible")).count() == 1
        )
        page.goto("about:blank")
        page.go_back()


def tab_to(page, target):
    for _ in range(60):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    raise AssertionError("Tab does not reach it")


def test_the_keyboard_sorts_picks_and_follows_links(opened, suite):
    page = opened(suite)
    first = page.locator(ROWS).first
    tab_to(page, page.get_by_role("link", name="Scores"))
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.querySelector('h2').textContent") == "Scores"
    page.go_back()
    assert page.url.endswith("report.html") and page.evaluate("scrollY") == 0

    page.get_by_role("link", name="Method").focus()
    tab_to(page, page.get_by_role("combobox"))
    page.keyboard.type("Game2")
    assert "c2" in first.inner_text() and "21," in first.inner_text()
    assert page.locator("#section-1 .panel:visible").count() == 1
    page.keyboard.press("Home")
    assert "c7" in first.inner_text() and page.locator("#section-1 .panel:visible").count() == 9

    tab_to(page, page.get_by_role("button", name="Mean 95%"))
    page.keyboard.press("Enter")
    page.keyboard.press("Space")
    assert "c0" in first.inner_text()

    tab_to(page, page.locator(".legend button").nth(2))
    page.keyboard.press("Enter")
    strong = page.eval_on_selector_all(
        "#section-1 svg [data-series]",
        "all => all.filter(g => getComputedStyle(g).opacity == 1).map(g => g.dataset.series)",
    )
    assert strong == [page.locator(".legend button").nth(2).get_attribute("data-series")] * 18
