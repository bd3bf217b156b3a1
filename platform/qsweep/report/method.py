"""What was run and on what: the report's summary line and its method section."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable

from qsweep.ranking.board import Board
from qsweep.ranking.leaderboard import Leaderboard
from qsweep.ranking.settings import FEW_VALUES
from qsweep.ranking.text import notes, wording
from qsweep.report.blocks import Block, Code, Facts
from qsweep.report.settings_table import settings_table
from qsweep.spec.file.document import as_yaml
from qsweep.store.journal import merged
from qsweep.store.record import OF_NO_INTERPRETER, SweepRecord

_HARDWARE = ("cpu", "host")  # the keys of the provenance that are no versions


def summary(record: SweepRecord, board: Leaderboard) -> list[str]:
    spec, envs = record.spec, board.ranking.scale.envs
    words = [
        wording.some_of([*spec.methods]) if spec.methods else spec.algorithms[0],
        ", ".join(envs) if len(envs) <= 3 else f"{len(envs)} envs",
        wording.count(len(board.rows), "configuration"),
        wording.count(len(spec.seeds), "search seed" if board.fresh else "seed"),
        wording.count(spec.steps, "step"),
    ]
    status = {"finished": [], "failed": ["with failed trials"]}.get(record.status, [record.status])
    tested = wording.some_of([env.label for env in spec.as_tested.env])
    held_out = f"tested on {tested} for {wording.count(spec.as_tested.steps, 'step')}"
    return [*words, *[held_out] * bool(spec.test), *status]


def method_blocks(record: SweepRecord, board: Leaderboard) -> list[Block | None]:
    ran = merged(each.versions for each in record.trials if not each.has_own_python)
    spec, provenance = record.spec, record.provenance | {k: " and ".join(v) for k, v in ran.items()}
    metric = record.metrics.get(spec.objective.metric)
    taken = "its mean over env steps up to" if spec.objective.summary == "auc" else "taken at"
    if spec.objective.summary == "steps_to":
        taken = f"the {notes.steps_until(spec.objective)}, up to"
    meaning = f" ({metric.label})" if metric else ""
    step = spec.as_tested.steps if board.is_held_out else board.step
    fresh = {seed for t in record.trials if t.trial.phase != "search" for seed in t.trial.seeds}
    devices = {f"{t.device} on {t.node}" if t.node else t.device for t in record.trials if t.device}
    facts = [
        ("Envs", ", ".join(board.deciding.scale.envs)),
        ("Objective", f"{spec.objective.metric}{meaning}, {taken} step {step:,}"),
        *(("Held out", line.removeprefix("Held out: ")) for line in notes.held_out(spec)),
        ("Baseline", board.verdict.baseline.contender.label if board.verdict.baseline else ""),
        ("Search", _search(record)),
        *(fact for name in spec.method_names for fact in _method_facts(record, name)),
        ("Seeds", _ranges(spec.seeds) + (f"; fresh seeds {_ranges(fresh)}" if fresh else "")),
        ("Budget", _budget(record)),
        *_trial_facts(record),
        *how_it_is_judged(board),
        ("Versions", ", ".join(f"{k} {v}" for k, v in provenance.items() if k not in _HARDWARE)),
        (
            "Hardware",
            "; ".join(filter(None, [provenance.get("cpu"), wording.some_of(sorted(devices))])),
        ),
    ]
    return [
        Facts([(name, value) for name, value in facts if value]),
        settings_table(board, _search(record)),
        Code("The sweep as run", as_yaml(record.document)),
        Code("The sweep file as written", record.text),
    ]


def how_it_is_judged(board: Board) -> list[tuple[str, str]]:
    scale = board.deciding.scale
    several = len(scale.envs) > 1
    statistic = wording.STATISTICS[scale.aggregate]
    over = "seeds and envs, each env counting equally" if several else "seeds"
    quantity = wording.quantity(board.metric, scale)
    return [
        ("Ranked by", f"The {statistic} of {quantity} over {over}. {wording.scale_note(scale)}"),
        (
            "Intervals",
            f"95%. Student's t for the mean. For the IQM, the mean of the middle half of the runs, "
            f"a {'stratified ' * several}bootstrap widened for the number of seeds.",
        ),
        ("Comparisons", board.how_compared),
    ]


def _method_facts(record: SweepRecord, name: str | None) -> list[tuple[str, str]]:
    method = record.spec.method(name)
    own = (t.versions for t in record.trials if t.trial.method == name and t.has_own_python)
    ran = {k: v for k, v in merged(own).items() if k not in OF_NO_INTERPRETER}
    facts = [
        ("Command", shlex.join(method.command))
        if method.command
        else ("Algorithm", str(method.algorithm)),
        *[("Versions", ", ".join(f"{k} {' and '.join(v)}" for k, v in ran.items()))] * bool(ran),
    ]
    return [(f"{name}: {key[0].lower()}{key[1:]}" if name else key, value) for key, value in facts]


def _search(record: SweepRecord) -> str:
    search, scheduler = record.spec.search, record.spec.scheduler
    words = {"grid": "A grid search", "random": "A random search", "optuna": "Optuna's TPE"}[
        search.method
    ]
    if search.samples:
        words += f", {wording.count(search.samples, 'sample')} from search seed {search.seed}"
    return words if scheduler.kind == "none" else f"{words}, under {scheduler.kind.upper()}"


def _ranges(seeds: Iterable[int]) -> str:
    spans: list[list[int]] = []
    for seed in sorted(seeds):
        if spans and spans[-1][1] == seed - 1:
            spans[-1][1] = seed
        else:
            spans.append([seed, seed])
    return wording.some_of([str(a) if a == b else f"{a} to {b}" for a, b in spans], 100)


def _budget(record: SweepRecord) -> str:
    trials = record.trials
    statuses = ", ".join(f"{n:,} {word}" for word, n in Counter(t.status for t in trials).items())
    steps = sum(int(t.steps[-1]) * len(t.trial.seeds) for t in trials if len(t.steps))
    seconds = sum(trial.train_seconds for trial in trials)
    spent = f"{seconds / 3600:,.1f} CPU-hours" if seconds > 7200 else f"{seconds:,.1f} CPU-seconds"
    return (
        f"{wording.count(len(trials), 'trial')} ({statuses}), each evaluated at up to "
        f"{wording.count(len(record.report_steps), 'point')}; {steps:,} env steps in all, "
        f"and {spent} of training"
    )


def _trial_facts(record: SweepRecord) -> list[tuple[str, str]]:
    """What the algorithm recorded of itself, such as the Atari protocol."""
    facts: dict[str, dict[str, None]] = defaultdict(dict)
    for trial in record.trials:
        for name, value in trial.trial.facts.items():
            facts[name.replace("_", " ").capitalize()][value] = None
    return [(name, "; ".join(list(values)[:FEW_VALUES])) for name, values in facts.items()]
