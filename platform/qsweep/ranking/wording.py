"""Numbers and verdicts in words, shared by the terminal and the pages."""

import math
from collections import Counter
from collections.abc import Sequence

from qsweep.ranking.contenders import Scale
from qsweep.ranking.standings import COMPARED, Ranking, Standing
from qsweep.stats.estimates import Estimate
from qsweep_algos.fields import MAX_SEEDS

NOTHING = "–"
STATISTICS = {"mean": "mean", "iqm": "IQM"}
SIGNS = {"winner": "*", "leader": ">", "tied": "="}
MEANINGS = {"winner": "winner", "leader": "leader", "tied": "cannot be told from the leader"}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(names: Sequence[str], most: int = 4) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def number(value: float) -> str:
    """To three significant digits, but whole numbers below a million in full."""
    if not math.isfinite(value):
        return NOTHING
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e6 else f"{value + 0.0:.3g}"


def value_and_interval(value: float, low: float, high: float) -> tuple[str, str]:
    """Both with enough digits to tell the ends from the middle. No interval is an empty text."""
    if not math.isfinite(high - low):
        return number(value), ""
    size = max(abs(value), (high - low) / 2)
    if not 1e-4 <= size < 1e6 or low == high:
        return number(value), f"{number(low)} to {number(high)}"
    usual = 2 - math.floor(math.log10(size))
    decimals = max(0, usual, min(usual + 3, -math.floor(math.log10((high - low) / 2))))
    middle, start, end = (f"{x:z,.{decimals}f}" for x in (value, low, high))
    return middle, f"{start} to {end}"


def estimate(of: Estimate) -> str:
    value, interval = value_and_interval(*of.interval)
    return f"{value} ({interval})" if interval else value


def every_seed(standing: Standing, most: int) -> str:
    """The scores in order or, if there are too many, the two extremes."""
    scores = sorted(standing.seed_scores().tolist())
    if len(scores) > most:
        return f"{number(scores[0])} … {number(scores[-1])}"
    return " ".join(map(number, scores))


def quantity(metric: str, scale: Scale) -> str:
    if scale.kind == "range" and scale.raw_sign < 0:
        return f"{metric} score"  # which, unlike the metric, is better when higher
    return {"human": "human-normalised ", "range": "normalised ", "none": ""}[scale.kind] + metric


def scale_note(scale: Scale) -> str:
    if scale.kind == "human":
        return "Scores are human-normalised: 0 is random play and 1 is a human tester."
    if scale.kind == "range":
        how = " on a log scale" * scale.is_error
        return f"Scores are normalised{how}: on each env, 0 is the worst run and 1 the best."
    return f"{'Higher' if scale.sign > 0 else 'Lower'} is better."


def remark(standing: Standing) -> str:
    """What keeps a contender out of the comparison, if anything."""
    contender, parts = standing.contender, []
    if standing.diverged:
        parts.append(f"{standing.diverged} of {standing.runs} diverged")
    if standing.no_value:
        parts.append(f"{standing.no_value} of {standing.runs} without a value")
    if contender.progress == "unfinished" and not contender.step:
        parts.append("unfinished" if standing.runs else "not started")
    elif contender.progress != "complete":
        at = f" at step {contender.step:,}" if contender.step else ""
        parts.append(contender.progress + at)
    return "; ".join(parts) or ("no value" if standing.mark == "no value" else "")


def seeds(standing: Standing) -> str:
    """How many, and what became of them."""
    said = remark(standing)
    if standing.diverged or standing.no_value or not standing.seeds:
        return said
    return f"{standing.seeds:,}, {said}" if said else f"{standing.seeds:,}"


def left_out(ranking: Ranking) -> str:
    """As in "2 diverged and 1 pruned"; empty if all were compared."""
    marks = Counter(s.mark for s in ranking.standings if s.mark not in COMPARED)
    words = {"no value": "without a value on every seed"}
    parts = [f"{total:,} {words.get(mark, mark)}" for mark, total in marks.items()]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def disagreement(ranking: Ranking, best: str) -> list[str]:
    """A warning, if the best over all envs is clearly beaten on some of them."""
    envs = ranking.scale.envs
    by_env = ranking.by_env if len(envs) > 1 else {}
    lost = [env for env, alone in by_env.items() if alone.by_name[best].mark == "behind"]
    if len(lost) > 3:
        return [f"The envs disagree: the leader is beaten on {len(lost)} of the {len(envs)}."]
    ahead = [f"{by_env[env].standings[0].contender.label} on {env}" for env in lost]
    return [f"The envs disagree: the leader is beaten by {' and by '.join(ahead)}."] if lost else []


def scored(standing: Standing, metric: str) -> str:
    scale = standing.scale
    statistic = STATISTICS[scale.statistic]
    return f"{statistic} {quantity(metric, scale)} {estimate(standing.score)}"


def verdict(ranking: Ranking, metric: str, noun: str, *, setting: str = "") -> str:
    """One sentence on whether there is a winner. `setting` qualifies it: " on fresh seeds"."""
    aside = f" (not compared: {others})" if (others := left_out(ranking)) else ""
    if (leader := ranking.leader) is None:
        return f"No winner{setting}: no {noun} has a score on every seed{aside}."
    name, score = leader.contender.label, scored(leader, metric)
    rivals, tied = ranking.marked("tied", "behind"), ranking.marked("tied")
    if len(ranking.standings) == 1:
        return f"There is one {noun}, so nothing to compare{setting}: {name} has {score}."
    if not rivals:
        if ranking.winner:
            return f"{name} wins{setting} with {score}: every other {noun} diverged."
        return f"No winner{setting}: {name} leads with {score}, but has no rival left{aside}."
    if not tied:
        beaten = rivals[0].contender.label if len(rivals) == 1 else f"all {len(rivals):,} others"
        verb = "wins" if ranking.winner else "leads"
        return f"{name} {verb}{setting} with {score}, ahead of {beaten} at 95% confidence{aside}."
    start = f"No winner{setting}: {name} leads with {score}"
    if any(standing.score.runs.min() < 2 for standing in (leader, *tied)):
        return f"{start}, but a single seed cannot tell skill from luck; run 5 or more{aside}."
    close = tied[0].contender.label if len(tied) == 1 else f"{len(tied):,} others"
    if ranking.more_seeds is not None:
        outlook = f"about {count(ranking.more_seeds, 'more seed')} each would settle it"
    elif tied[0].score.value == leader.score.value:
        outlook = "the best scores are equal, so more seeds are unlikely to settle it"
    else:
        outlook = f"the gap is too small for even {MAX_SEEDS:,} more seeds to settle"
    return f"{start} but cannot be told from {close}; {outlook}{aside}."
