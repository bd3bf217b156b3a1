"""The report in a real browser."""

import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from records import record, trial

from qsweep.report.sections import render_report

CHROMIUM = shutil.which("chromium")
MARKUP = "</svg><script>alert(1)</script><img src=x> $\\frac$ 日本語"

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no `chromium` on the PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        # The browser's own services resolve no host. A page's requests are still seen.
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        yield browser
        browser.close()


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a sweep's report, and fails the test on any script error, dialog or request."""
    path, page, events = tmp_path / "report.html", browser.new_page(), []
    page.set_default_timeout(120_000)
    for kind in ("pageerror", "console", "dialog"):
        page.on(kind, lambda event: events.append(str(event)))
    page.on("request", lambda request: events.append(request.url))

    def opened(sweep):
        path.write_text(render_report(sweep), "utf-8")
        page.goto(path.as_uri())
        return page

    yield opened
    page.close()
    assert events == [path.as_uri()]


def test_users_text_stays_text_and_a_figure_saves(opened):
    trials = [
        trial(f"c{i}", [i, i + 0.1, i - 0.1], label=f"{i}{MARKUP}", swept={"a": f"{i}{MARKUP}"})
        for i in range(3)
    ]
    trials[0].notes.append(MARKUP)
    page = opened(record(trials))
    assert f"2{MARKUP} wins" in page.inner_text("#verdict")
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
    page = opened(record(trials))
    size = page.evaluate("[document.body.scrollWidth, document.body.scrollHeight]")
    assert size[0] <= page.viewport_size["width"] and size[1] < 6000
    rows = page.locator("#leaderboard tbody tr:visible")
    assert rows.count() == 500
    page.get_by_role("columnheader", name="Mean").click()
    assert "c000" in rows.first.inner_text()
    page.fill("#leaderboard input", "c49")
    assert rows.count() == 10
    page.get_by_role("link", name="Method").click()
    assert page.get_by_role("heading", name="Method").bounding_box()["y"] < 720
