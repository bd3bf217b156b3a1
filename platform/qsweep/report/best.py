"""Writes a sweep's best configuration as a sweep file of its own."""

import copy
import functools
from typing import Any

from qsweep.ranking.leaderboard import Leaderboard, leaderboard
from qsweep.ranking.text.wording import count
from qsweep.report.labels import pieces
from qsweep.spec.file.document import as_yaml
from qsweep.store.record import SweepRecord, TrialRecord

_SEARCH_KEYS = ("search", "scheduler", "confirm", "until", "reuse", "time_limit_s")


def best_sweep_file(record: SweepRecord, board: Leaderboard | None = None) -> str | None:
    """YAML that repeats the best configuration's runs; None if no configuration has a score."""
    board = board or leaderboard(record)
    if board.best is None:
        return None
    best = board.configurations[board.best]
    document = {key: v for key, v in record.document.items() if key not in _SEARCH_KEYS}
    name = record.spec.name_ending("-best")
    document = {"name": name} | document | {"name": name, "steps": record.spec.steps}
    document["config"] = replay_config(best.trials[0])
    has_tables = any("path" in env.args for env in record.spec.every_env)
    if has_tables or any(each.code for each in record.trials):
        document["folder"] = record.folder  # This file is not beside the user's own.
    which = f"best configuration of {record.spec.name}" + " so far" * (not board.is_settled)
    lines = [f"The {which} ({board.best}), with the same seeds."]
    if best.first.method:
        del document["config"]
        firsts = {
            each.name: board.configurations[each.row.name].trials[0] for each in board.methods
        }
        document["methods"] = {
            name: (own or {}) | {"config": replay_config(firsts[name])}
            for name, own in document["methods"].items()
            if name in firsts
        }
        if document.get("baseline") not in firsts or len(firsts) < 2:
            document.pop("baseline", None)
        which = f"best in {record.spec.name}" + " so far" * (not board.is_settled)
        lines = [f"Each method's {which}, with the same seeds. Their tuning budgets:"]
        lines += [
            f"  {each.row.label}: {count(each.configurations, 'configuration')}, "
            f"{count(each.runs, 'run')}, {count(each.env_steps, 'env step')}"
            for each in board.methods
        ]
    return "".join(f"# {''.join(pieces(line))}\n" for line in lines) + as_yaml(document)


def replay_config(trial: TrialRecord) -> dict[str, Any]:
    """The trial's `config`, with each setting that PBT changed as the schedule that it followed."""
    config = copy.deepcopy(trial.trial.config)
    for name, knots in lineage_knots(trial).items():
        *parents, key = name.split(".")
        schedule = {"kind": "piecewise", "interpolation": "step", "count": "steps", "knots": knots}
        holder = functools.reduce(lambda mapping, parent: mapping[parent], parents, config)
        holder[key] = schedule if len(knots) > 1 else knots[0][1]
    return config


def lineage_knots(trial: TrialRecord) -> dict[str, list[list[float]]]:
    """For each setting in the lineage, [first step, value] wherever the value changes."""
    knots: dict[str, list[list[float]]] = {}
    for after_step, values in trial.lineage:
        for name, value in values.items():
            start = [[1, trial.trial.swept[name]]] if after_step else []
            known = knots.setdefault(name, start)
            if known and known[-1][0] == after_step + 1:  # changed twice before training went on
                known.pop()
            if not known or known[-1][1] != value:
                known.append([int(after_step) + 1, float(value)])
    return knots
