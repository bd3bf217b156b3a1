"""`qsweep ui`, with a real server and a real browser."""

import json
import socket
import subprocess
from pathlib import Path

import pytest
from harness import COMMAND
from pages import browser as browser
from played import played
from playwright.sync_api import expect
from stored import resume, start

from qsweep.cli.status import status
from qsweep.cli.ui import ui
from qsweep.ranking.leaderboard import leaderboard
from qsweep.ranking.text import wording
from qsweep.report.outputs import write_outputs
from qsweep.store import lock
from qsweep.tracking.mirror import Mirror

OUTCOMES = {0.5: "ValueError: no", 0.6: 2.0, 0.7: "pruned", 0.8: 9.0, 0.9: 5.0}
CONFIG = {"gamma": {"grid_search": [*OUTCOMES]}}


@pytest.fixture
def served(tmp_path, monkeypatch, empty_database, ray_environment):
    """The board of a sweep that remembers a store of its own, and the address of its page."""
    monkeypatch.chdir(tmp_path)
    uri = empty_database(tmp_path / "else.db")
    folder = played(tmp_path / "runs", lambda t: OUTCOMES[t.swept["gamma"]], seeds=5, config=CONFIG)
    folder.add_plan(1, [], folder.current.model_copy(update={"tracking": (uri, uri)}))
    record = folder.read()
    Mirror(folder, uri, bool).conclude(record, write_outputs(folder, record))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    words = [COMMAND, "ui", "s", "--storage", "runs", "--port", str(port), "--no-browser"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=ray_environment) as server:
        yield leaderboard(record), server.stdout.readline().strip()
        server.terminate()


def test_it_opens_on_the_leaderboard_and_follows_status_through_reloads(served, browser, capsys):
    board, address = served
    ui("s", "runs", address.partition("/#")[0], browser=False)
    assert capsys.readouterr().out.strip() == address

    page = browser.new_page(viewport={"width": 1600, "height": 900})
    page.set_default_timeout(180_000)
    page.goto(address)
    page.get_by_text(wording.estimate(board.rows[-2].quoted.score)).wait_for()
    for index, row in enumerate(board.rows):
        cells = " ".join(page.locator(f".ag-row[row-index='{index}']").all_inner_texts()).split()
        assert {row.label, f"#{index + 1}", row.mark} <= set(cells)
        assert wording.estimate(row.quoted.score) in " ".join(cells)
    first = page.locator(".ag-row[row-index='0']").get_by_text(board.rows[0].mark)
    score = page.get_by_text(wording.estimate(board.rows[0].quoted.score)).last
    for cell in (first, score):
        expect(cell).to_be_in_viewport(ratio=0.9)
    with page.expect_popup() as tab:
        page.get_by_role("link", name="Open the report").click()
    verdict = tab.value.frame_locator("iframe").locator("#verdict")
    assert verdict.inner_text(timeout=180_000) == board.sentence
    tab.value.close()

    def first_row_after_a_reload(*words):
        """MLflow then forgets the view's columns, and cuts a name after some 20 characters."""
        page.reload()
        row = leaderboard(folder.read()).rows[0]
        status("s", "runs", as_json=True)
        assert json.loads(capsys.readouterr().out)["leader"] == row.name
        score = wording.estimate(row.quoted.score).split()[0]
        for text in (f"#1 {row.mark} {score}", f"{row.label} ({row.name})", *words):
            cell = page.locator(".ag-row[row-index='0']").get_by_text(text)
            expect(cell).to_be_in_viewport(timeout=180_000)

    folder, _ = start("runs", seeds=5, config=CONFIG, steps=80)
    uri = f"sqlite:///{Path('else.db').absolute()}"
    with lock.locked(folder.files, print, print) as number:  # Another takes the lead.
        for index, step, value in ((1, 60, 20), (3, 60, 10), (3, 80, 30), (4, 60, 5)):
            if step == 60:
                attempt, _ = resume(folder, number, index)
            attempt.add_row(step, {"return": [value + seed for seed in range(5)]})
            attempt.flush(step)
        (mirror := Mirror(folder, uri, bool)).rank(folder.read())
        first_row_after_a_reload("22.0 so far | s | gamma=0.6 | at step 60")
        expect(page.get_by_text("Running, so provisional")).to_be_visible()
        mirror.conclude(folder.read(ended=True), "a verdict")
    first_row_after_a_reload("22.0 so far | s | gamma=0.6 | at step 60")
    expect(page.get_by_text("Unfinished, so provisional")).to_be_visible()
