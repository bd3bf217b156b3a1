"""A ranking with its verdict: what the terminal and the pages show, for a sweep or a comparison."""

import dataclasses
import html
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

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
    deciding: Ranking  # the one that the verdict comes from
    confirmed: Standing | None = None  # its scores on fresh seeds
    source: Source = "search"  # of the score to quote
    swept: dict[str, Any] = field(default_factory=dict)
    convergence: Convergence | None = None  # on its step size
    method: str | None = None

    @property
    def name(self) -> str:
        return self.standing.contender.name

    @property
    def label(self) -> str:
        """Where one setting is swept, a value in words needs no name before it."""
        label = self.standing.contender.label
        setting = label.partition("=")[0]
        alone = all(name.partition(".")[0] == setting for name in self.swept)
        in_words = alone and isinstance(self.swept.get(setting), str)
        return label.removeprefix(f"{setting}=") if in_words else label

    @property
    def tag(self) -> str:
        """The name to show beside the label, unless the label has it."""
        return "" if self.label.startswith(self.name) else self.name

    @property
    def is_fresh(self) -> bool:
        return self.source != "search"

    @property
    def quoted(self) -> Standing:
        """The scores that its place on the board comes from."""
        return self.confirmed if self.confirmed and self.is_fresh else self.standing

    @cached_property
    def gap(self) -> Gap | None:
        return self.deciding.gap(self.name)

    @property
    def figures(self) -> dict[str, float]:
        """Its quoted score and its gap to the leader, by their names in a frame and in JSON."""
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

    name_column = "method"

    @property
    def deciding(self) -> Ranking:
        """That of the verdict: `ranking`, or one on fresh seeds."""
        return self.verdict.ranking

    @property
    def gap_caption(self) -> str:
        return (
            "The gap is how far the leader is ahead, seed by seed where they share seeds, with a "
            "95% interval that allows for rare outcomes, but not for the number of rivals."
        )

    @property
    def how_compared(self) -> str:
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
        return {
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
        return self.ranking.scale.kind != "none" or len(self.ranking.scale.envs) > 1

    @cached_property
    def by_env(self) -> dict[str, Ranking]:
        """The quoted scores on each env, raw, and ranked on their own."""
        if self.deciding is self.ranking:
            return self.ranking.by_env
        chosen = [row.quoted.contender for row in self.rows if row.mark != "not chosen"]
        return self.deciding.on_each_env(chosen)

    def raw(self, row: Row, env: str) -> Standing:
        if row.mark != "not chosen":
            return self.by_env[env].by_name[row.name]
        standing = Standing(row.quoted.contender, self.deciding.scale.raw(env))
        standing.mark = row.mark
        return standing

    @cached_property
    def findings(self) -> list[str]:
        """What to say under the verdict."""
        return self._findings()

    def _findings(self) -> list[str]:
        if self.best is None or not (self.has_raw_table and self.is_settled):
            return []
        return notes.best_on_each_env(self.by_env, self.best, self.metric)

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
        if self.has_raw_table:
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
