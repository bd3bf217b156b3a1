"""`qsweep ui`, with a real server and a real browser."""

import socket
import subprocess

import pytest
from harness import COMMAND
from pages import browser as browser
from played import played
from playwright.sync_api import expect

from qsweep.cli.ui import ui
from qsweep.ranking.leaderboard import leaderboard
from qsweep.ranking.text import wording
from qsweep.report.outputs import write_outputs
from qsweep.tracking.mirror import Mirror

OUTCOMES = {0.5: "ValueError: no", 0.6: 2.0, 0.7: "pruned", 0.8: 9.0, 0.9: 5.0}


@pytest.fixture
def served(tmp_path, monkeypatch, empty_database):
    """The board of a sweep that remembers a store of its own, and the address of its page."""
    monkeypatch.chdir(tmp_path)
    uri, config = empty_database(tmp_path / "else.db"), {"gamma": {"grid_search": [*OUTCOMES]}}
    folder = played(tmp_path / "runs", lambda t: OUTCOMES[t.swept["gamma"]], seeds=5, config=config)
    folder.add_plan(1, [], folder.current.model_copy(update={"tracking": (uri, uri)}))
    record = folder.read()
    Mirror(folder, uri, bool).conclude(record, write_outputs(folder, record))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    words = [COMMAND, "ui", "s", "--storage", "runs", "--port", str(port), "--no-browser"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        yield leaderboard(record), server.stdout.readline().strip()
        server.terminate()


def test_it_opens_on_the_leaderboard_with_the_report_one_click_away(served, browser, capsys):
    board, address = served
    ui("s", "runs", address.partition("/#")[0], browser=False)
    assert capsys.readouterr().out.strip() == address

    page = browser.new_page(viewport={"width": 1600, "height": 900})
    page.set_default_timeout(180_000)
    page.goto(address)
    page.get_by_text(wording.estimate(board.rows[-2].quoted.score)).wait_for()
    for index, row in enumerate(board.rows):
        cells = " ".join(page.locator(f".ag-row[row-index='{index}']").all_inner_texts()).split()
        assert {row.label, str(index + 1), row.mark} <= set(cells)
        assert wording.estimate(row.quoted.score) in " ".join(cells)
    first = page.locator(".ag-row[row-index='0']").get_by_text(board.rows[0].mark)
    score = page.get_by_text(wording.estimate(board.rows[0].quoted.score)).last
    for cell in (first, score):
        expect(cell).to_be_in_viewport(ratio=0.9)
    with page.expect_popup() as tab:
        page.get_by_role("link", name="Open the report").click()
    verdict = tab.value.frame_locator("iframe").locator("#verdict")
    assert verdict.inner_text(timeout=180_000) == board.sentence
