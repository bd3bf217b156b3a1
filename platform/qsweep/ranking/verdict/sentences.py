"""A verdict in words."""

import math

from qsweep.ranking.scores.ranking import Ranking
from qsweep.ranking.text import wording
from qsweep.ranking.verdict.advice import seeds_to_rule_out
from qsweep.ranking.verdict.gate import Verdict
from qsweep.stats.significance import risk_after


def sentence(
    verdict: Verdict, metric: str, noun: str, *, setting: str = "", advice: str = ""
) -> str:
    """`setting` qualifies it: " on fresh seeds". `advice` says how to settle a tie."""
    ranking, rest = verdict.ranking, wording.aside(verdict.ranking)
    reasons = " Also, ".join(reason.text for reason in verdict.reasons)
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
