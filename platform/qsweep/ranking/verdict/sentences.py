"""A verdict in words."""

import math

from qsweep.ranking.scores.contenders import Contender
from qsweep.ranking.scores.ranking import Ranking
from qsweep.ranking.scores.standings import COMPARED
from qsweep.ranking.text import wording
from qsweep.ranking.verdict.advice import seeds_to_rule_out
from qsweep.ranking.verdict.gate import Verdict
from qsweep.stats.significance import risk_after


def sentence(
    verdict: Verdict,
    metric: str,
    noun: str,
    *,
    setting: str = "",
    advice: str = "",
    margin: float | None = None,
) -> str:
    """`setting` qualifies it: " on fresh seeds". `advice` says how to settle a tie."""
    ranking, rest = verdict.ranking, wording.aside(verdict.ranking)
    reasons = " Also, ".join(reason.text for reason in verdict.reasons)
    if verdict.baseline and verdict.against_baseline and ranking.leader:
        return _against_baseline(verdict, metric, setting, advice, reasons, margin)
    if (leader := ranking.leader) is None:
        return f"No winner{setting}: no {noun} has a score on every seed{rest}."
    name, score = leader.contender.label, wording.scored(leader, metric)
    if len(ranking.standings) == 1:
        return f"There is one {noun}, so nothing to compare{setting}: {name} has {score}."
    start = f"No winner{setting}: {name} leads with {score}"
    if reasons:
        return f"{start}, but {reasons}"
    rivals, tied = ranking.marked("tied", "behind"), ranking.marked("tied")
    if verdict.outcome == "winner" and not rivals:
        return f"{name} wins{setting} with {score}: every other {noun} diverged, and is worse."
    if verdict.outcome == "winner":
        ahead = f"ahead of {wording.others(rivals, every=True)} {_confidence(ranking.looks)}"
        return f"{name} wins{setting} with {score}, {ahead}{rest}."
    if not tied:
        return f"{start}, but has no rival left{rest}."
    if only_rare := rare_outcomes(ranking, advice):
        return f"{start}{rest}, {only_rare}"
    end = f"; {advice}." if advice else "."
    if any(standing.score.runs.min() < 2 for standing in (leader, *tied)):
        return f"{start}, but a single seed cannot tell skill from luck{rest}{end}"
    equal = ": the best scores are equal" * (tied[0].score.value == leader.score.value)
    return f"{start} but cannot be told from {wording.others(tied)}{equal}{rest}{end}"


def _against_baseline(
    verdict: Verdict, metric: str, setting: str, advice: str, reasons: str, margin: float | None
) -> str:
    ranking, base = verdict.ranking, verdict.baseline
    assert base is not None and ranking.leader is not None
    start = f"the baseline {base.contender.label}{setting}"
    if verdict.is_barred:
        return f"No verdict against {start}: {reasons}"
    results = wording.RESULTS | ({"within": f"within the margin of {margin:g}"} if margin else {})
    groups: dict[str, list[str]] = {outcome: [] for outcome in results}
    for name, each in verdict.against_baseline.items():
        own = ranking.by_name[name]
        remark = f" ({wording.remark(own)})" * (own.mark not in COMPARED)
        groups[each.outcome].append(_without_settings(own.contender) + remark)
    parts = [
        f"{wording.some_of(labels, 8) if labels[8:] else wording.listed(labels)} "
        f"{'are' if labels[1:] else 'is'} {results[outcome]}"
        for outcome, labels in groups.items()
        if labels
    ]
    score = wording.scored(base, metric) if base.mark in COMPARED else wording.remark(base)
    together = " for all together" * (len(verdict.against_baseline) > 1)
    words = f"Against {start}, with {score}: {'; '.join(parts)}"
    words += f" ({_confidence(ranking.looks)}{together})."
    leader = ranking.leader.contender.label
    if verdict.outcome == "winner" and ranking.leader is not base and together:
        words += f" {leader} is also ahead of all the others."
    if reasons:
        return f"{words} There is no winner: {leader} leads, but {reasons}"
    return words + f" {advice[:1].upper()}{advice[1:]}." * bool(advice)


def _without_settings(contender: Contender) -> str:
    method, label = contender.method, contender.label
    return method if method and label.startswith(f"{method} (") else label


def rare_outcomes(ranking: Ranking, advice: str) -> str:
    """Ends the sentence where only the guard stands in the way. Otherwise empty."""
    if not (ranking.is_past_noise and (leader := ranking.leader)):
        return ""
    tied, sign = ranking.marked("tied"), ranking.scale.sign
    if any(sign * rival.iqm.value >= sign * leader.iqm.value for rival in tied):
        return ""
    needed, seen = seeds_to_rule_out(ranking), wording.count(leader.seeds, "seed")
    is_mean = ranking.scale.aggregate == "mean"
    doubt = "rare outcomes that would undo its lead in the mean"
    words = (
        f"and is ahead of {wording.others(tied)} in a typical run, but {seen} cannot rule out "
        f"{doubt if is_mean else 'that other outcomes are as typical'}."
    )
    if math.isfinite(needed):
        words += f" That takes about {wording.number(needed)} seeds each"
        words += f"; {advice}." if advice else "."
    return words + " To ask about the typical run instead, set `aggregate` to iqm." * is_mean


def _confidence(looks: int) -> str:
    over = f" over {looks + 1:,} looks" * bool(looks)
    return f"at {math.floor(100 * (1 - risk_after(looks)) + 1e-9)}% confidence{over}"
