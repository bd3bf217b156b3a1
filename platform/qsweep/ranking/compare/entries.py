"""What a sweep enters in a comparison: its best or all, on the seeds that speak for them."""

import dataclasses

from qsweep.ranking.board import Row
from qsweep.ranking.leaderboard import Leaderboard
from qsweep.ranking.scores.configurations import Configuration
from qsweep.ranking.scores.contenders import NO_RUNS, Contender
from qsweep.ranking.scores.ranking import rank
from qsweep.ranking.scores.standings import IN_THE_RUNNING
from qsweep.spec.file.model import Objective
from qsweep_algos.errors import InputError


def entries_of(
    board: Leaderboard, objective: Objective, everyone: bool, warnings: list[str]
) -> list[tuple[Contender, Configuration]]:
    """A sweep's contenders. Which is its best is decided by its own objective."""
    record, sweep = board.search.record, board.title
    if not board.step:
        raise InputError(f"the sweep {sweep!r} has no results yet")
    if record.spec.test and (everyone or not board.is_held_out):
        warnings.append(f"{sweep} enters its scores in tuning, and not those of its test.")
    best = [method.row for method in board.methods] or board.rows[:1]
    # One that diverged may yet be the sweep's best, and stands in the way here as it does there.
    in_doubt = {standing.contender.name for standing in board.deciding.in_doubt}
    beside = [row for row in board.rows if row.name in in_doubt and not any(row is b for b in best)]
    entries = []
    for row in board.rows if everyone else best + beside:
        part = row.name if everyone or any(row is b for b in beside) else row.method
        name = f"{sweep}/{part}" if part else sweep
        found, picked_from = board.configurations[row.name], 1
        if not everyone:
            found, picked_from = _entered(board, row, name, warnings)
        said = found.settings_label if row.method and not everyone else row.label
        label = (
            f"{name} ({said})" if len(board.rows) > 1 and (row.swept or not row.method) else name
        )
        is_fresh = found is not board.configurations[row.name]
        contender = found.contender(
            objective, record.spec.as_tested.steps if is_fresh else board.step
        )
        if board.is_held_out and not (everyone or is_fresh):  # Its scores are of something else.
            blank = dict.fromkeys(board.deciding.scale.envs, NO_RUNS)
            contender = dataclasses.replace(contender, runs=blank)
        renamed = dataclasses.replace(
            contender,
            name=name,
            label=label,
            picked_from=picked_from,
            method=f"{sweep}/{row.name if everyone else row.method}",
            diverged_elsewhere=row.standing.diverged * is_fresh,
        )
        entries.append((renamed, found))
    return entries


def _entered(
    board: Leaderboard, row: Row, name: str, warnings: list[str]
) -> tuple[Configuration, int]:
    """The trials that stand for a best configuration, and how many it was picked from by them."""
    if row.confirmed and (board.is_held_out or row.confirmed.contender.progress == "complete"):
        found = board.fresh[row.name]
        rivals = [r for r in board.rows if r.confirmed and r.method == row.method]
        picked_from = sum(rival.mark in IN_THE_RUNNING for rival in rivals)
        warnings.append(f"{name} is scored on its fresh seeds.")
    else:
        found = board.configurations[row.name]
        own = [standing.contender for standing in board.search.by_method[row.method]]
        alone = rank(own, board.ranking.scale, test=board.ranking.is_tested)
        picked_from = len(alone.marked(*IN_THE_RUNNING, "pruned"))
    if picked_from > 1:
        warnings.append(
            f"{name} enters the best of {picked_from} configurations that these same seeds "
            "could not rank, so its score is flattered. The verdict allows for that."
        )
    return found, max(1, picked_from)


def passed_over(board: Leaderboard) -> list[Contender]:
    sweep = board.search.record.spec.name
    return [
        dataclasses.replace(
            c, name=f"{sweep}/{c.name}", label=f"{sweep}/{c.label}", method=f"{sweep}/{c.method}"
        )
        for c in board.search.passed_over(board.deciding)
    ]
