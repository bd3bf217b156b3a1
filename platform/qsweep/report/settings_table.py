"""Every method's settings and search space, as a paper's appendix lists them."""

from collections import defaultdict
from typing import Any

from qsweep.ranking.board import Row
from qsweep.ranking.leaderboard import Leaderboard
from qsweep.ranking.settings import text
from qsweep.ranking.text import wording
from qsweep.report.best import lineage_knots
from qsweep.report.blocks import Cell, Column, Table
from qsweep.spec.file.space import LISTS, layered
from qsweep_algos.catalog import SCRIPT

_RANGES = {"uniform": "uniform", "loguniform": "log-uniform", "randint": "integers"}


def settings_table(board: Leaderboard, search: str) -> Table | None:
    """Methods that agree on a setting share its line. What was searched comes first."""
    spec, best = board.search.record.spec, [m.row for m in board.methods] or board.rows[:1]
    found: dict[str, dict[tuple[str, str], list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in best:
        config = layered(spec.config, spec.method(row.method).config)
        wholes = next((config[kind] for kind in LISTS if kind in config), [config])
        values = _values(board, row)
        for name in dict.fromkeys([*values, *(name for whole in wholes for name in whole)]):
            options = dict.fromkeys(_written(whole.get(name, "default")) for whole in wholes)
            is_swept = len(options) > 1 or any(_has_domain(whole.get(name)) for whole in wholes)
            if is_swept or name in values:
                found[name][values.get(name, "none"), ", ".join(options) * is_swept].append(row)
    lines = []
    for name in sorted(found, key=lambda name: not any(space for _, space in found[name])):
        groups = sorted(found[name].items(), key=lambda group: len(group[1]))
        for (value, space), rows in groups:
            who = ", ".join(row.method_label for row in rows)
            if rows is groups[-1][1] and sum(len(own) for _, own in groups) == len(best):
                who = "All" if len(groups) == 1 else "The others" if len(rows) > 1 else who
            lines.append((name, [*[Cell(who)] * (len(best) > 1), Cell(value), Cell(space)]))
    headings = [*["Methods"] * (len(best) > 1), "Value", "Search space"]
    whose = "each method's" if len(best) > 1 else "the"
    caption = (
        f"The settings of {whose} {'best' if board.is_settled else 'leading'} configuration, "
        f"defaults included, and the values that were searched. {search}."
    )
    columns = [Column(heading, look="prose") for heading in headings]
    return Table("settings", "Setting", columns, lines, caption) if lines else None


def _values(board: Leaderboard, row: Row) -> dict[str, str]:
    """As they ran. One that is left to the env may differ between envs."""
    trials = board.configurations[row.name].trials
    tested = board.fresh[row.name].trials if row.is_held_out and row.is_fresh else []
    found: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for trial in (each.trial for each in (*tested, *trials)):
        own = trial.config if trial.algorithm == SCRIPT else trial.resolved
        where = trial.env.label + " in the test" * trial.held_out
        for name, value in ({"algorithm": trial.algorithm} | own).items():
            if value not in (None, {}, []):
                found[name][_written(value)][where] = None
    values = {
        name: "; ".join(
            value + f" on {wording.some_of([*envs])}" * (len(each) > 1)
            for value, envs in each.items()
        )
        for name, each in found.items()
    }
    changed = (name for name, knots in lineage_knots(trials[0]).items() if len(knots) > 1)
    return values | {name.partition(".")[0]: "changed by PBT" for name in changed}


def _has_domain(node: Any) -> bool:
    if isinstance(node, dict):
        return bool(node.keys() & {*LISTS, *_RANGES}) or _has_domain([*node.values()])
    return isinstance(node, list) and any(map(_has_domain, node))


def _written(node: Any) -> str:
    if isinstance(node, list | tuple):
        return f"[{', '.join(map(_written, node))}]"
    if not isinstance(node, dict):
        return "none" if node is None else text(node, 6)
    kind = next(iter(node), "")
    if kind in LISTS:
        return f"{{{', '.join(map(_written, node[kind]))}}}"
    if kind in _RANGES:
        low, high = node[kind][0], node[kind][1] - (kind == "randint")
        return f"{_RANGES[kind]} from {_written(low)} to {_written(high)}"
    if node.get("kind") == "constant":
        return _written(node["value"])
    parts = [f"{key}={_written(v)}" for key, v in node.items() if v is not None and key != "kind"]
    return f"{node.get('kind', '')}({', '.join(parts)})"
