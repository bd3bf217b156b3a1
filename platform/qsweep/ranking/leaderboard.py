"""A sweep's answer to "which setting is best, and am I sure?"."""

from collections import defaultdict
from dataclasses import dataclass

from qsweep.ranking import wording
from qsweep.ranking.board import Board, Row
from qsweep.ranking.configurations import Configuration, configurations, env_labels, horizon
from qsweep.ranking.contenders import scale_for
from qsweep.ranking.settings import Setting, swept_settings
from qsweep.ranking.standings import COMPARED, IN_THE_RUNNING, Mark, Ranking, rank
from qsweep.spec.model import Objective
from qsweep.store.record import SweepRecord

_MOST_NOTES = 5


@dataclass(frozen=True)
class Leaderboard(Board):
    """`ranking` is that of the search. Fresh seeds are ranked apart, and have the last word."""

    configurations: dict[str, Configuration]
    settings: list[Setting]
    step: int  # at which the search's configurations are compared

    name_column = "config_id"

    def leaders(self, count: int) -> list[str]:
        """The configurations most worth rerunning on fresh seeds, by the search alone."""
        return [s.contender.name for s in self.ranking.marked(*COMPARED, "pruned")[:count]]


def metric_name(objective: Objective) -> str:
    return objective.metric + (" AUC" if objective.summary == "auc" else "")


def leaderboard(record: SweepRecord, *, prefix: str = "") -> Leaderboard:
    """`prefix` goes before each configuration's id, as a comparison names them."""
    spec, objective = record.spec, record.spec.objective
    searched = configurations(record, "search", prefix)
    step = horizon(searched, objective)
    contenders = [c.contender(objective, step) for c in searched.values()]
    is_error = objective.metric in record.metrics and record.metrics[objective.metric].log_scale
    scale = scale_for(objective, env_labels(record), contenders, is_error=is_error)
    finished, evolved = _is_finished(record, searched), spec.scheduler.kind == "pbt"
    ranking = rank(contenders, scale, may_win=finished and not evolved, separate=not evolved)

    rerun = configurations(record, "confirm", prefix)
    fresh = rank([c.contender(objective, spec.steps) for c in rerun.values()], scale)
    # An extended sweep may have a new leader, which earlier reruns say nothing about.
    current = ranking.leader is not None and ranking.leader.contender.name in rerun
    confirmed = finished and current and all(c.is_done(spec.steps) for c in rerun.values())
    # One configuration rerun has no rival: fresh seeds then count only if they break it.
    decisive = confirmed and (len(rerun) > 1 or fresh.leader is None)
    rows = _rows(ranking, fresh, searched, decisive=decisive)

    metric = metric_name(objective)
    if decisive:
        setting = f" among the {wording.count(len(rerun), 'leader')} rerun on fresh seeds"
        sentence = wording.verdict(fresh, metric, "configuration", setting=setting)
        if len(rerun) == 1:
            sentence = (
                f"No winner: on fresh seeds, the leader {wording.remark(fresh.standings[0])}."
            )
    elif not step:
        sentence = "No winner: nothing has been evaluated yet."
    elif evolved and ranking.leader:
        sentence = (
            f"PBT's best member is {ranking.leader.contender.name}, with "
            f"{wording.scored(ranking.leader, metric)}; members share their history and were "
            "selected on these seeds, so no winner is claimed: replay its schedule on fresh seeds."
        )
    else:
        setting = "" if finished else f" so far (unfinished, at step {step:,})"
        sentence = wording.verdict(ranking, metric, "configuration", setting=setting)

    settings = [] if evolved else swept_settings((n, c.first.swept) for n, c in searched.items())
    warnings: list[str] = []
    if rows and rows[0].mark in COMPARED:
        warnings += filter(None, (setting.edge_warning(rows[0].name) for setting in settings))
        warnings += wording.disagreement(ranking, rows[0].name)
    if decisive and (unseen := [r for r in rows if r.mark == "tied" and not r.confirmed]):
        warnings.append(
            f"Not rerun: {wording.count(len(unseen), 'configuration')} that the search could not "
            "tell from its leader. Raise confirm.top to include them."
        )
    if rerun and not confirmed:
        warnings.append("The reruns on fresh seeds are unfinished: the verdict is the search's.")
    notes = trial_notes(record)
    warnings += [f"{names}: {note}" for names, note in notes[:_MOST_NOTES]]
    if len(notes) > _MOST_NOTES:
        more = wording.count(len(notes) - _MOST_NOTES, "more note")
        warnings.append(f"The report's last sections list {more} from trials.")
    return Leaderboard(
        spec.name, metric, ranking, rows, sentence, warnings, searched, settings, step
    )


def _is_finished(record: SweepRecord, searched: dict[str, Configuration]) -> bool:
    """Whether the search has nothing left to run. Optuna's later samples have no trial yet."""
    search = record.spec.search
    to_be_drawn = search.method == "optuna" and len(searched) < (search.samples or 0)
    if to_be_drawn and record.status in ("running", "interrupted"):
        return False
    return all(c.is_done(record.spec.steps) for c in searched.values())


def _rows(
    ranking: Ranking, fresh: Ranking, searched: dict[str, Configuration], *, decisive: bool
) -> list[Row]:
    overruling = fresh.by_name if decisive else {}
    rows = {}
    for name, standing in ranking.by_name.items():
        mark: Mark = overruling[name].mark if name in overruling else standing.mark
        if decisive and name not in overruling and mark in IN_THE_RUNNING:
            mark = "tied"
        trial = searched[name].first
        rows[name] = Row(standing, mark, fresh.by_name.get(name), trial.swept, trial.convergence)
    ordered = [rows[name] for name in dict.fromkeys([*overruling, *rows]) if name in rows]
    return sorted(ordered, key=lambda row: row.mark not in COMPARED)


def trial_notes(record: SweepRecord) -> list[tuple[str, str]]:
    """Which configurations said it, and what: each message of the trials once, failures first."""
    speakers: dict[str, dict[str, None]] = defaultdict(dict)
    for trial in record.trials:
        cause = (trial.error or "").strip().rpartition("\n")[2]
        failure = [f"Failed: {cause}" if cause else "Failed."] if trial.status == "failed" else []
        for note in (*failure, *trial.notes):
            speakers[note][trial.trial.config_id] = None
    notes = sorted(speakers, key=lambda note: not note.startswith("Failed"))
    return [(wording.some_of(list(speakers[note])), note) for note in notes]
