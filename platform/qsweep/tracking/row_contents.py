"""What the MLflow run of one row of the leaderboard holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qsweep.ranking.board import Row
from qsweep.ranking.leaderboard import Leaderboard
from qsweep.ranking.text import wording
from qsweep.store.record import TrialRecord
from qsweep.tracking import dashboard
from qsweep.tracking.keys import COLOUR, CONFIGURATION, NOTE, env_key, key_for, value_text
from qsweep.tracking.run_contents import trouble

_MOST_CURVES = 100  # The other configurations have their scores alone.
_MOST_TROUBLES = 5

Point = tuple[str, float, int]  # a key, a value and a step


@dataclass(frozen=True)
class RowContents:
    status: str
    params: dict[str, str]
    tags: dict[str, str]
    scores: dict[str, float]
    curves: list[Point]


def row_contents(
    board: Leaderboard, place: int, trials: Sequence[TrialRecord], pages: dashboard.Pages
) -> RowContents:
    """`trials` are its configuration's, in every phase."""
    row, record = board.rows[place - 1], board.search.record
    troubles = {
        each.trial.id: (each.trial.env.label, said)
        for each in trials
        if (said := trouble(record.spec, each))
    }
    tags = {
        "mlflow.runName": value_text(_name(board, place), 240),
        CONFIGURATION: row.name,
        "config_id": row.name,
        "label": row.label,
        "standing": _said(board, row.mark),
        "provisional": str(dashboard.is_provisional(board)).lower(),
        "estimate": wording.estimate(row.quoted.score),
        "against_baseline": _said(board, row.result) if board.verdict.baseline else "",
        "gap_to_baseline": wording.gap(row.gap) if board.verdict.baseline else "",
        "in_tuning": wording.estimate(row.standing.score) if row.is_held_out else "",
        "scored_on": _source(row),
        "remark": wording.remark(row.quoted),
        "method": row.method,
        "error": next((f"{said} (on {env})" for env, said in troubles.values()), ""),
        COLOUR: board.colours[row.name],
        NOTE: pages.row_note(row.name, dict([*troubles.items()][:_MOST_TROUBLES])),
    }
    return RowContents(
        _status(board, row, trials),
        _params(board, row),
        {key: value_text(value) for key, value in tags.items() if value},
        _scores(board, row, place),
        _curves(board, row, place) if place <= _MOST_CURVES or row.is_baseline else [],
    )


def _said(board: Leaderboard, standing: str) -> str:
    """Whatever is known by then, a winner is named only once the sweep has ended."""
    is_early = standing == "winner" and board.search.record.status == "running"
    return "leader" if is_early else standing


def _source(row: Row) -> str:
    """Under `test`, one that was not tested has no score."""
    return ("test" if row.is_fresh else "") if row.is_held_out else row.source


def _name(board: Leaderboard, place: int) -> str:
    """All that MLflow shows of a row in a legend, and only its beginning after a reload."""
    row, is_provisional = board.rows[place - 1], dashboard.is_provisional(board)
    words, step = [f"#{place}", _said(board, row.result)], _step(row)
    spec = board.search.record.spec
    if math.isfinite(row.quoted.score.value):
        words.append(wording.value_and_interval(*row.quoted.score.interval)[0])
        words += ["so far"] * is_provisional
    if board.verdict.baseline and (gap := row.gap) and math.isfinite(gap.value):
        shown = wording.value_and_interval(gap.value, gap.low, gap.high)[0]
        words.append(f"(gap {'+' * (gap.value > 0)}{shown})")
    parts = [" ".join(words), board.title, value_text(row.label, 90)]
    if step and (is_provisional or step != (spec.as_tested if row.is_fresh else spec).steps):
        parts.append(f"at step {step:,}")
    return " | ".join(parts)


def _step(row: Row) -> int:
    """Of its score."""
    return (row.quoted.contender.step or 0) if _source(row) else 0


def _status(board: Leaderboard, row: Row, trials: Sequence[TrialRecord]) -> str:
    """MLflow draws KILLED as it draws FAILED, so a pruned one is FINISHED."""
    if row.mark in ("failed", "diverged"):
        return "FAILED"
    record, searched = board.search.record, board.configurations[row.name]
    reruns_are_done = all(each.is_settled for each in trials if each.trial.phase != "search")
    if searched.is_done(record.spec.steps) and reruns_are_done:
        return "FINISHED"
    return "RUNNING" if record.status == "running" else "KILLED"


def _params(board: Leaderboard, row: Row) -> dict[str, str]:
    """The swept settings: under PBT, those that it ended with."""
    lineage = board.configurations[row.name].trials[0].lineage
    swept = row.swept | (lineage[-1][1] if lineage else {})
    return {key_for(name): value_text(value) for name, value in swept.items()}


def _scores(board: Leaderboard, row: Row, place: int) -> dict[str, float]:
    values = row.figures | {"rank": place, "seeds": row.quoted.seeds}
    values["step"] = _step(row)
    if board.verdict.baseline:  # It comes first, as in every table.
        values["order"] = 0 if row.is_baseline else place
    if row.is_held_out:
        values["tuning/score"] = row.standing.score.value
    for method in (each for each in board.methods if each.name == row.method):
        values |= {"tuning/configurations": method.configurations, "tuning/runs": method.runs}
        values["tuning/env_steps"] = method.env_steps
    if board.has_raw_table:
        for env in board.deciding.scale.envs:
            values[env_key("mean", env)] = board.raw(row, env).mean.value
    return {key: float(value) for key, value in values.items() if math.isfinite(value)}


def _curves(board: Leaderboard, row: Row, place: int) -> list[Point]:
    """The objective's mean over the seeds that the score comes from, while all have a value.

    The leader has its single seeds too.
    """
    metric, points = board.search.record.spec.objective.metric, []
    drawn = dashboard.leaders_seeds(board)[0] if place == 1 else {}
    for env in board.deciding.scale.envs if _source(row) else ():
        steps, values = board.curves_of(row).curves(env, metric)
        if values.size:
            curves = {dashboard.curve_key(metric, env): values.mean(axis=1)}
            curves |= zip(drawn.get(env, ()), values.T, strict=False)
            for key, curve in curves.items():
                known = np.isfinite(curve)
                pairs = zip(curve[known].tolist(), steps[known].tolist(), strict=True)
                points += [(key, *pair) for pair in pairs]
    return points
