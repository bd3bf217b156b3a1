"""A sweep's answer to "which setting is best, and am I sure?"."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from qsweep.ranking import importance, methods
from qsweep.ranking.board import RARE_OUTCOMES, Board, Row
from qsweep.ranking.colours import sweep_colours
from qsweep.ranking.importance import Importance
from qsweep.ranking.methods import TunedMethod
from qsweep.ranking.scores.configurations import Configuration
from qsweep.ranking.scores.standings import COMPARED, IN_THE_RUNNING, Mark
from qsweep.ranking.settings import Setting, swept_settings
from qsweep.ranking.text import notes, wording
from qsweep.ranking.verdict.decision import Decision, decide
from qsweep.ranking.verdict.race import Race
from qsweep.ranking.verdict.search import RankedSearch
from qsweep.store.record import SweepRecord
from qsweep_algos.errors import InputError, suggestion

_MOST_NOTES = 5


@dataclass(frozen=True, repr=False)
class Leaderboard(Board):
    """`ranking` is that of the search. Fresh seeds are ranked apart, and have the last word."""

    search: RankedSearch
    fresh: dict[str, Configuration]  # the trials on fresh seeds
    race: Race | None

    name_column = "config_id"

    @property
    def configurations(self) -> dict[str, Configuration]:
        return self.search.configurations

    @property
    def step(self) -> int:
        return self.search.step

    @property
    def is_raced(self) -> bool:
        """Whether the verdict is a race's."""
        return self.race is not None and self.deciding is self.race.ranking

    @property
    def gap_caption(self) -> str:
        if not self.is_raced:
            return super().gap_caption
        if self.verdict.baseline:
            return (
                "The gap is a score less the baseline's, on the fresh seeds that both had run when "
                "it was settled. The gaps' intervals allow for rare outcomes, and hold for all "
                "methods and rounds together with 95% confidence."
            )
        return (
            "The gap is how far the leader is ahead on the fresh seeds that both ran. Its interval "
            "is the race's, widened for rare outcomes and for the number of rivals and of rounds."
        )

    @property
    def how_compared(self) -> str:
        if not self.is_raced:
            return super().how_compared
        if self.verdict.baseline:
            return (
                "Each with the baseline, by a paired t interval after each round of a race on "
                "fresh seeds. Each method and round takes its own part of the 5%, so that any "
                "false difference is named at most 5% of the time. " + RARE_OUTCOMES
            )
        return (
            "By a race on fresh seeds, which doubles the survivors' seeds each round and drops "
            "whoever is surely behind another, by a paired t interval. Each look takes its own "
            "part of the 5%, so that a false winner is named at most 5% of the time however long "
            "the race goes on. " + RARE_OUTCOMES
        )

    def _public_name(self, row: Row) -> str:
        return row.method or row.name

    def curves_of(self, row: Row) -> Configuration:
        return (self.fresh if row.is_fresh else self.configurations)[row.name]

    def leaders(self, count: int) -> list[str]:
        """The configurations most worth rerunning on fresh seeds, by the search alone."""
        return self.search.leaders(count)

    @property
    def as_tuned(self) -> list[Row]:
        """In the order of the search's scores."""
        rows = {row.name: row for row in self.rows}
        return [rows[name] for name in self.ranking.by_name]

    @property
    def tuning_score(self) -> str:
        scale = self.ranking.scale
        return f"{wording.STATISTICS[scale.aggregate]} {wording.quantity(self.metric, scale)}"

    @cached_property
    def methods(self) -> list[TunedMethod]:
        return methods.methods_of(self.search, [*self.listed, *self.rows])

    @cached_property
    def settings(self) -> list[Setting]:
        """None under PBT, whose members have left their first values behind."""
        search = self.search
        return [] if search.is_evolved else swept_settings(search.record.spec, self.configurations)

    @cached_property
    def _importance_by_method(self) -> dict[str | None, list[Importance]]:
        if not self.search.is_finished:
            return defaultdict(list)
        settings: dict[str | None, list[Setting]] = {m.name: m.settings for m in self.methods}
        settings = settings or {None: self.settings}
        return {
            method: importance.importances(self.search, own, method)
            for method, own in settings.items()
        }

    @property
    def importance(self) -> list[Importance]:
        return [each for found in self._importance_by_method.values() for each in found]

    @property
    def importance_frame(self) -> pd.DataFrame:
        rows = [(i.setting, i.share, i.low, i.high, i.method) for i in self.importance]
        frame = pd.DataFrame(rows, columns=["setting", "importance", "low", "high", "method"])
        return frame if self.methods else frame.drop(columns="method")

    def _findings(self) -> list[str]:
        lines = importance.sentences(self._importance_by_method)
        losses = [
            f"{wording.number(loss)}{f' for {method}' * bool(method)}"
            for method, standings in self.search.by_method.items()
            if self.search.is_finished and self.ranking.is_tested
            if (loss := methods.sensitivity(standings)) is not None
        ]
        if losses:
            quantity = wording.quantity(self.metric, self.ranking.scale)
            lines.append(
                f"Sensitivity, the {quantity} lost when one setting must serve all envs: "
                f"{wording.listed(losses)}."
            )
        if self.search.record.spec.test:
            lines = [f"In tuning, {line[0].lower()}{line[1:]}" for line in lines]
        return super()._findings() + lines

    def _warnings(self) -> list[str]:
        record, found = self.search.record, super()._warnings()
        found += methods.budget_note(self.methods)
        found += self._edges()
        said = trial_notes(record)
        found += [f"{names}: {note}" for names, note in said[:_MOST_NOTES]]
        if len(said) > _MOST_NOTES:
            more = wording.count(len(said) - _MOST_NOTES, "more note")
            found.append(f"The report's last sections list {more} from trials.")
        return found

    def _edges(self) -> list[str]:
        """Only for the settings that matter: one that does not is best anywhere, by chance."""
        tuned = [(m.row, m.settings) for m in self.methods]
        found = []
        for row, settings in tuned or [(row, self.settings) for row in self.rows[:1]]:
            mattered = {i.setting for i in self._importance_by_method[row.method] if i.matters}
            for setting in settings if row.mark in COMPARED else ():
                if setting.name in mattered and (warning := setting.edge_warning(row.name)):
                    found.append(f"{row.method}: {warning}" if row.method else warning)
        return found


def leaderboard(
    record: SweepRecord, *, prefix: str = "", baseline: str | None = None
) -> Leaderboard:
    """`prefix` goes before each configuration's id, as a comparison names them.

    `baseline` takes the place of the sweep's own: a method or, with none, a configuration's id.
    """
    spec, objective = record.spec, record.spec.objective
    if baseline is not None:
        ids = dict.fromkeys(each.trial.config_id for each in record.trials)
        names = spec.methods if spec.methods and len(spec.methods) > 1 else ids
        if (baseline := baseline.removeprefix(prefix)) not in names:
            raise InputError(f"--baseline: there is no {baseline!r}. {suggestion(baseline, names)}")
        baseline = prefix + baseline if names is ids else baseline
    search = RankedSearch(record, prefix, baseline or spec.baseline)
    decision = decide(search)
    if baseline and search.step and not decision.verdict.baseline:
        raise InputError(f"--baseline: {baseline} got none of the fresh seeds that decide")
    rows = _rows(search, decision)
    cautions = [record.code_note or "", *notes.mixed_versions([record]), *notes.reused(record)]
    cautions += notes.ignored_settings(record)
    cautions += notes.whole_budgets(decision.verdict.ranking)
    cautions += (
        notes.without_human_scores(objective, decision.verdict.ranking.scale.envs)
        + decision.cautions
    )
    best = {row.method: row.name.removeprefix(prefix) for row in reversed(rows)}
    return Leaderboard(
        title=record.spec.name,
        metric=notes.metric_name(objective),
        ranking=search.ranking,
        verdict=decision.verdict,
        rows=rows,
        sentence=decision.sentence,
        explanation=notes.explanation(
            objective, record.metrics.get(objective.metric), decision.verdict.ranking
        )
        + notes.held_out(spec),
        cautions=[caution for caution in cautions if caution],
        colours={prefix + name: colour for name, colour in sweep_colours(record, best).items()},
        search=search,
        fresh=decision.fresh,
        race=decision.race,
    )


def _rows(search: RankedSearch, decision: Decision) -> list[Row]:
    overruling, rows = decision.verdict.ranking.by_name, {}
    is_tested = bool(search.record.spec.test) and decision.source != "search"
    for name, standing in search.ranking.by_name.items():
        mark: Mark = overruling[name].mark if name in overruling else standing.mark
        if name not in overruling and (is_tested or search.compares_methods) and mark in COMPARED:
            mark = "not chosen"
        elif name not in overruling and mark in IN_THE_RUNNING:
            mark = "tied"
        trial, fresh = search.configurations[name].first, decision.fresh_standings.get(name)
        source = decision.source if fresh else "search"
        rows[name] = Row(
            standing,
            mark,
            decision.verdict,
            fresh,
            source,
            trial.swept,
            trial.convergence,
            trial.method,
            is_held_out=is_tested,
        )
    ordered = [rows[name] for name in dict.fromkeys([*overruling, *rows]) if name in rows]
    if search.compares_methods:  # Each method's best comes first, whatever became of it.
        return ordered
    return sorted(ordered, key=lambda row: row.mark not in COMPARED)


def trial_notes(record: SweepRecord) -> list[tuple[str, str]]:
    """Which configurations said it, and what: each message of the trials once, failures first."""
    speakers: dict[str, dict[str, None]] = defaultdict(dict)
    for each in record.trials:
        failed = f"Failed: {each.cause}" if each.cause else "Failed."
        name = " ".join(filter(None, [each.trial.method, each.trial.config_id]))
        for note in (*[failed] * (each.status == "failed"), *each.notes):
            speakers[note][name] = None
    said = sorted(speakers, key=lambda note: not note.startswith("Failed"))
    return [(wording.some_of(list(speakers[note])), note) for note in said]
