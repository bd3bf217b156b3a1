"""A ranking with its verdict: what the terminal and the pages show, for a sweep or a comparison."""

import dataclasses
import html
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from qsweep.ranking.scores.baseline import Against
from qsweep.ranking.scores.configurations import Curves
from qsweep.ranking.scores.ranking import Ranking
from qsweep.ranking.scores.standings import COMPARED, Gap, Mark, Standing
from qsweep.ranking.text import notes, wording
from qsweep.ranking.verdict.decision import Source
from qsweep.ranking.verdict.gate import Verdict
from qsweep.ranking.verdict.reasons import may_be_tested
from qsweep.stats.racing import Outcome
from qsweep_algos.schedules import Convergence

_FIGURES = (
    "score",
    "score_low",
    "score_high",
    "gap",
    "gap_low",
    "gap_high",
    "probability_of_improvement",
)
_MOST_NOTEBOOK_ROWS = 60
RARE_OUTCOMES = (
    "A lead must also be larger than what outcomes too rare to have shown could undo. One that "
    "diverged cannot win, and stands in the way until it is shown to be worse."
)


@dataclass(frozen=True)
class Row:
    standing: Standing
    mark: Mark  # the standing's own, unless a later stage overruled it
    verdict: Verdict
    confirmed: Standing | None = None  # its scores on fresh seeds
    source: Source = "search"  # of the score to quote
    swept: dict[str, Any] = field(default_factory=dict)
    convergence: Convergence | None = None  # on its step size
    method: str | None = None
    is_held_out: bool = False  # whether the verdict is of a `test`, and not of the search's like
    given_label: str = ""  # by `--style`
    given_method: str = ""

    @property
    def name(self) -> str:
        return self.standing.contender.name

    @property
    def label(self) -> str:
        return self.given_label or self.own_label

    @property
    def method_label(self) -> str:
        """Without the settings, where it stands for its method."""
        return self.given_method or self.method or self.label

    @property
    def own_label(self) -> str:
        """Where one setting is swept, a value in words needs no name before it."""
        label = self.standing.contender.label
        setting = label.partition("=")[0]
        alone = all(name.partition(".")[0] == setting for name in self.swept)
        in_words = alone and isinstance(self.swept.get(setting), str)
        return label.removeprefix(f"{setting}=") if in_words else label

    @property
    def tag(self) -> str:
        """The name to show beside the label, unless the label has it."""
        if self.given_method and self.method:
            return f"{self.name} {self.method}"
        return "" if self.label.startswith(self.name) else self.name

    @property
    def is_fresh(self) -> bool:
        return self.source != "search"

    @cached_property
    def quoted(self) -> Standing:
        """The scores that its place on the board comes from."""
        if self.is_held_out and not self.is_fresh:
            blank = dataclasses.replace(self.standing.contender, runs={})
            standing = Standing(blank, self.verdict.ranking.scale)
            standing.mark = self.mark
            return standing
        return self.confirmed if self.confirmed and self.is_fresh else self.standing

    @cached_property
    def gap(self) -> Gap | None:
        """To the baseline if there is one, and else to the leader."""
        if self.verdict.baseline:
            return self.verdict.against_baseline.get(self.name, Against()).gap
        return self.verdict.ranking.gap(self.name)

    @property
    def is_baseline(self) -> bool:
        return bool(self.verdict.baseline and self.verdict.baseline.contender.name == self.name)

    @property
    def result(self) -> str:
        """Its standing in a word: where there is a baseline, against that."""
        against = self.verdict.against_baseline.get(self.name)
        return "baseline" if self.is_baseline else against.outcome if against else self.mark

    @property
    def figures(self) -> dict[str, float]:
        """Its quoted score and its gap, by their names in a frame and in JSON."""
        gap = dataclasses.astuple(self.gap) if self.gap else (math.nan,) * 4
        return dict(zip(_FIGURES, (*self.quoted.score.interval, *gap), strict=True))


@dataclass(frozen=True, repr=False)
class Board:
    title: str
    metric: str  # as the sentence names it
    ranking: Ranking
    verdict: Verdict
    rows: list[Row]  # the leader first
    sentence: str
    explanation: list[str]  # what is measured, and which way is better
    cautions: list[str]  # the warnings that need more than the rows to find
    colours: dict[str, str]  # by the rows' names, as #rrggbb

    name_column = "method"

    @property
    def deciding(self) -> Ranking:
        """That of the verdict: `ranking`, or one on fresh seeds."""
        return self.verdict.ranking

    @property
    def is_held_out(self) -> bool:
        return any(row.is_held_out for row in self.rows)

    @property
    def is_decided(self) -> bool:
        """Whether the question that was asked has its answer."""
        if self.verdict.baseline:
            return all(x.outcome != "undecided" for x in self.verdict.against_baseline.values())
        return self.outcome != "undecided"

    @property
    def listed(self) -> list[Row]:
        """The rows as a table has them: any baseline first, and none that was not tested."""
        rows = (
            row for row in self.rows if not row.is_held_out or row.name in self.deciding.by_name
        )
        return sorted(rows, key=lambda row: not row.is_baseline)

    @property
    def gap_caption(self) -> str:
        if self.verdict.baseline:
            return (
                "The gap is a score less the baseline's, seed by seed where they share seeds. The "
                "gaps' intervals allow for rare outcomes, and hold together with 95% confidence."
            )
        return (
            "The gap is how far the leader is ahead, seed by seed where they share seeds, with a "
            "95% interval that allows for rare outcomes, but not for the number of rivals."
        )

    @property
    def probability_caption(self) -> str:
        one, other = ("a method", "baseline") if self.verdict.baseline else ("the leader", "rival")
        return f"the probability of improvement: that a run of {one} beats one of the {other}."

    @property
    def how_compared(self) -> str:
        if self.verdict.baseline:
            return (
                "Each with the baseline by a t test, seed by seed where they share their seeds. "
                "Bonferroni's correction for their number keeps the chance of any false "
                "difference to 5%. " + RARE_OUTCOMES
            )
        return (
            "Each with the leader by a t test, seed by seed where they share their seeds. Holm's "
            "step-down corrects for their number and for the leader being picked from the same "
            "data, so that a false winner is named at most 5% of the time. " + RARE_OUTCOMES
        )

    @property
    def best(self) -> str | None:
        """The one to recommend, whether or not it is sure to be the best."""
        return self.rows[0].name if self.rows and self.rows[0].mark in COMPARED else None

    @property
    def winner(self) -> str | None:
        return self.rows[0].name if self.rows and self.rows[0].mark == "winner" else None

    @property
    def outcome(self) -> Outcome:
        return self.verdict.outcome

    @property
    def is_settled(self) -> bool:
        """Whether all has run, and the scores are alike: only then is any called the best."""
        reasons = self.verdict.reasons
        return may_be_tested(reasons) and not any(r.kind == "unfinished" for r in reasons)

    def status_json(self) -> dict[str, Any]:
        leader = self.best and self._public_name(self.rows[0])
        against = {
            self._public_name(row): {"outcome": row.result}
            | {key: finite(row.figures[key]) for key in ("gap", "gap_low", "gap_high")}
            for row in self.rows
            if row.name in self.verdict.against_baseline
        }
        return ({"against_baseline": against} if self.verdict.baseline else {}) | {
            "outcome": self.outcome,
            "winner": self.winner and leader,
            "leader": leader,
            "bound": self.verdict.bound,
            "reasons": [{"kind": each.kind, "text": each.text} for each in self.verdict.reasons],
            "notes": self.warnings,
        }

    def _public_name(self, row: Row) -> str:
        return row.name

    def curves_of(self, row: Row) -> Curves | None:
        """Behind its quoted score, where there are any."""
        return None

    @property
    def has_raw_table(self) -> bool:
        """Whether the ranked scores are other than one env's raw ones."""
        return not self.deciding.scale.is_raw

    @cached_property
    def alike(self) -> list[Row]:
        """The rows that may be set against each other: on fresh seeds, if any are."""
        chosen = [row for row in self.listed if row.mark != "not chosen"]
        return [row for row in chosen if row.is_fresh] or chosen

    @cached_property
    def by_env(self) -> dict[str, Ranking]:
        """The quoted scores of `alike` on each env, raw, and ranked on their own."""
        if self.deciding is self.ranking:
            return self.ranking.by_env
        return self.deciding.on_each_env([row.quoted.contender for row in self.alike])

    def raw(self, row: Row, env: str) -> Standing:
        if standing := self.by_env[env].by_name.get(row.name):
            return standing
        standing = Standing(row.quoted.contender, self.deciding.scale.raw(env))
        standing.mark = "not chosen" if row.mark in COMPARED else row.mark
        return standing

    @cached_property
    def findings(self) -> list[str]:
        """What to say under the verdict."""
        return self._findings()

    def _findings(self) -> list[str]:
        if self.best is None or not (self.has_raw_table and self.is_settled):
            return []
        compared = [row for row in self.rows if row.mark in COMPARED]
        who = self.rows[0].label if self.verdict.baseline else "the leader"
        if len(self.ranking.scale.envs) > 1 and len({row.is_fresh for row in compared}) > 1:
            lines = notes.best_on_each_env(self.ranking.by_env, self.best, who, self.metric)
            return [f"{line} (On the search's seeds, which all ran.)" for line in lines]
        return notes.best_on_each_env(self.by_env, self.best, who, self.metric)

    @cached_property
    def warnings(self) -> list[str]:
        return self._warnings()

    def _warnings(self) -> list[str]:
        return self.cautions + notes.disagreement(self.deciding)

    @property
    def glossary(self) -> dict[str, str]:
        """What the words on the rows' step sizes mean."""
        used = {row.convergence.label for row in self.rows if row.convergence}
        return {term: meaning for term, meaning in notes.STEP_SIZE_TERMS.items() if term in used}

    @cached_property
    def frame(self) -> pd.DataFrame:
        columns = (self.name_column, "label", "standing", "mean", "low", "high")
        frame = pd.DataFrame([self._cells(row) for row in self.rows] or None)
        return frame if self.rows else frame.reindex(columns=list(columns))

    def _cells(self, row: Row) -> dict[str, Any]:
        standing, scores = row.standing, row.standing.seed_scores()
        cells: dict[str, Any] = {self.name_column: row.name, "label": standing.contender.label}
        cells["standing"] = row.mark
        cells |= _estimates(standing)
        cells["min"], cells["max"] = (scores.min(), scores.max()) if len(scores) else [math.nan] * 2
        cells |= {"seeds": standing.seeds, "diverged": standing.diverged}
        cells["step"] = standing.contender.step
        cells["verdict"] = row.convergence.label if row.convergence else None
        if confirmed := row.confirmed:
            fresh = _estimates(confirmed) | {
                "seeds": confirmed.seeds,
                "diverged": confirmed.diverged,
            }
            cells |= {f"confirm_{key}": value for key, value in fresh.items()}
        if self.verdict.baseline:
            cells["against_baseline"] = row.result
        if not self.ranking.scale.is_raw:
            for env, ranking in self.ranking.by_env.items():
                cells[f"mean[{env}]"] = ranking.by_name[row.name].mean.value
        if row.method and self.name_column != "method":
            cells["method"] = row.method
        taken = cells.keys() | _FIGURES
        cells |= {f"config.{key}" if key in taken else key: v for key, v in row.swept.items()}
        return cells | row.figures

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.sentence}>"

    def _repr_html_(self) -> str:
        """For a notebook: the verdict, the table and the notes."""
        frame = self.frame.reindex(columns=[self.name_column, "label", "standing", *_FIGURES])
        frame["standing"] = [row.result for row in self.rows]
        frame["seeds"] = [wording.seeds(row.quoted) for row in self.rows]
        table = frame.to_html(
            index=False, na_rep="", float_format="{:.4g}".format, max_rows=_MOST_NOTEBOOK_ROWS
        )
        before = [*self.explanation, *self.findings]
        above, below = (
            "".join(f"<p>{html.escape(line)}</p>" for line in lines)
            for lines in (before, [f"Note: {warning}" for warning in self.warnings])
        )
        return f"<p><b>{html.escape(self.sentence)}</b></p>{above}{table}{below}"


def finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _estimates(standing: Standing) -> dict[str, float]:
    keys = ("mean", "low", "high", "iqm", "iqm_low", "iqm_high")
    return dict(zip(keys, (*standing.mean.interval, *standing.iqm.interval), strict=True))
