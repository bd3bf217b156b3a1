"""Numbers and standings in words, shared by the terminal and the pages."""

import math
from collections import Counter
from collections.abc import Sequence

from qsweep.ranking.scores.ranking import Ranking
from qsweep.ranking.scores.scale import Scale
from qsweep.ranking.scores.standings import COMPARED, Gap, Standing
from qsweep.stats.estimates import Estimate

NOTHING = "–"
STATISTICS = {"mean": "mean", "iqm": "IQM"}
SIGNS = {"winner": "*", "leader": ">", "tied": "="}
MEANINGS = {"winner": "winner", "leader": "leader", "tied": "cannot be told from the leader"}
RESULTS = {
    "better": "better",
    "worse": "worse",
    "within": "within the margin",
    "undecided": "undecided",
}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(names: Sequence[str], most: int = 4) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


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


def with_interval(value: float, low: float, high: float) -> str:
    middle, interval = value_and_interval(value, low, high)
    return f"{middle} ({interval})" if interval else middle


def estimate(of: Estimate) -> str:
    return with_interval(*of.interval)


def gap(of: Gap | None) -> str:
    return with_interval(of.value, of.low, of.high) if of else ""


def probability(of: Gap | None) -> str:
    return f"{of.probability:.3f}" if of and not math.isnan(of.probability) else ""


def every_seed(standing: Standing, most: int) -> str:
    """The scores in order or, if there are too many, the two extremes."""
    scores = sorted(standing.seed_scores().tolist())
    if len(scores) > most:
        return f"{number(scores[0])} … {number(scores[-1])}"
    return " ".join(map(number, scores))


def quantity(metric: str, scale: Scale) -> str:
    if scale.sign != scale.raw_sign:
        return f"{metric} score"  # which is better the other way than the metric
    return {"human": "human-normalised ", "none": ""}.get(scale.kind, "normalised ") + metric


def better(sign: int) -> str:
    return "higher" if sign > 0 else "lower"


def scale_note(scale: Scale) -> str:
    if scale.kind == "none":
        return f"{better(scale.sign).capitalize()} is better."
    how = {
        "human": "human-normalised: 0 is random play and 1 is a human tester",
        "table": "normalised by the sweep's own table of what counts as 0 and as 1",
        "range": f"normalised{' on a log scale' * scale.is_error}: on each env, 0 is the worst run"
        f"{f' of {scale.made_from}' * bool(scale.made_from)} and 1 the best",
    }[scale.kind]
    note = f"Scores are {how}, so a {better(scale.sign)} score is better."
    if scale.level_envs:
        note += f" Left out, as every run there has the same score: {some_of(scale.level_envs)}."
    return note + " Nobody chose this scale, so it orders and does not decide." * scale.is_open


def remark(standing: Standing) -> str:
    """What keeps a contender out of the comparison, if anything."""
    contender, parts = standing.contender, []
    if standing.diverged:
        parts.append(f"{standing.diverged} of {standing.runs} diverged")
    elif contender.diverged_elsewhere:
        parts.append(f"{count(contender.diverged_elsewhere, 'run')} diverged in the search")
    if standing.no_value:
        parts.append(f"{standing.no_value} of {standing.runs} without a value")
    if contender.progress == "unfinished" and not contender.step:
        parts.append("unfinished" if standing.runs else "not evaluated yet")
    elif between := contender.failed_between:
        low, high = between
        when = f"at step {low:,}" if low == high else f"between steps {low:,} and {high:,}"
        parts.append(f"failed {when}")
    elif contender.progress != "complete":
        when = "after" if contender.progress == "failed" else "at"
        at = f" {when} step {contender.step:,}" if contender.step else ""
        parts.append(contender.progress + at)
    return "; ".join(parts) or ("no value" if standing.mark == "no value" else "")


def seeds(standing: Standing) -> str:
    """How many, and what became of them."""
    said = remark(standing)
    if standing.diverged or standing.no_value or not standing.seeds:
        return said
    uneven = 0 < standing.fewest_seeds < standing.seeds
    many = f"{standing.fewest_seeds:,} to " * uneven + f"{standing.seeds:,}"
    many += f", {len(copies):,} distinct" if (copies := standing.contender.copies) else ""
    return f"{many}, {said}" if said else many


def left_out(ranking: Ranking) -> str:
    """As in "2 diverged and 1 pruned"; empty if all were compared."""
    marks = Counter(s.mark for s in ranking.standings if s.mark not in COMPARED)
    words = {"no value": "without a value on every seed"}
    return listed([f"{total:,} {words.get(mark, mark)}" for mark, total in marks.items()])


def scored(standing: Standing, metric: str) -> str:
    scale = standing.scale
    statistic = STATISTICS[scale.aggregate]
    return f"{statistic} {quantity(metric, scale)} {estimate(standing.score)}"


def aside(ranking: Ranking) -> str:
    return f" (not compared: {others})" if (others := left_out(ranking)) else ""


def others(rivals: Sequence[Standing], every: bool = False) -> str:
    if len(rivals) == 1:
        return rivals[0].contender.label
    if every and len(rivals) == 2:
        return "both others"
    return f"{'all ' * every}{len(rivals):,} others"
