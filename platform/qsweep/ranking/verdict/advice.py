"""What to run to settle a tie, and what that is likely to cost."""

import math

import numpy as np

from qsweep.ranking.scores.ranking import Ranking
from qsweep.ranking.scores.standings import COMPARED, Pair
from qsweep.ranking.verdict.gate import Verdict
from qsweep.ranking.verdict.race import Race
from qsweep.stats import guard, racing
from qsweep.stats.racing import Rivals
from qsweep_algos.fields import MAX_SEEDS

_BLIND_SEEDS = 40  # to suggest where one seed shows no spread to go by
_HUGE = 1e150  # Scores about to overflow must not do so here.


def seeds_to_rule_out(ranking: Ranking) -> float:
    """How many it takes until no unseen outcome can undo the lead over those that are tied."""
    tied = ranking.pairs("tied")
    level = racing.guard_level(len(tied) + 1)
    needed = max(
        guard.runs_to_close(
            each.lead.gap / each.reach, level, trimmed=each.leader.sample.is_trimmed
        )
        for pair in tied
        for each in pair.deciding
        if each.reach > 0
    )
    return max(float(np.ceil(needed)), tied[0].leader.seeds + 1)


def how_to_race(ranking: Ranking, search_seeds: int, look: int = 1) -> str:
    """For a sweep that has no race yet. `ranking` has all who would enter."""
    first, envs = max(racing.FIRST_SEEDS, search_seeds), len(ranking.scale.envs)
    seen = rivals_seen(ranking.pairs("tied", "behind"))
    if seen.seeds < 2:
        entrants = (len(seen.gaps) + 1) * envs
        return _command(_BLIND_SEEDS, 0, entrants * first, entrants * _BLIND_SEEDS)
    within = _small_gap(ranking, seen)
    cost = racing.forecast(seen, within=within, seeds=range(first, MAX_SEEDS), look=look)
    return _command_for(cost, within, envs)


def how_to_go_on(race: Race) -> str:
    """For a race whose seeds are spent."""
    spent, envs, ranking = race.rounds[-1].seeds, len(race.scale.envs), race.ranking
    if spent >= MAX_SEEDS:
        within = ranking.bound * 1.1
        return f"to accept a gap that small, run again with --set until.within={within:.2g}"
    seen = rivals_seen(ranking.pairs("tied"))
    within = race.within or min(_small_gap(ranking, seen), _round(ranking.bound / 2) or math.inf)
    cost = racing.forecast(
        seen,
        within=within,
        seeds=range(racing.next_seeds(spent, MAX_SEEDS), MAX_SEEDS),
        spent=spent,
        look=race.first_look + len(race.rounds),
        entrants=race.field,
    )
    return _command_for(cost, within, envs)


def how_to_settle(verdict: Verdict, race: Race | None, search_seeds: int = 0) -> str:
    """For those that are undecided against the baseline. A comparison has no `search_seeds`."""
    ranking, base = verdict.ranking, verdict.baseline
    left = [ranking.by_name[n] for n, x in verdict.against_baseline.items() if not x.is_final]
    if not base or verdict.is_barred or base.mark not in COMPARED:
        return ""
    both = [(Pair(own, base), Pair(base, own)) for own in left if own.mark in COMPARED]
    spent = race.rounds[-1].seeds if race and race.rounds else 0
    if not both or spent >= MAX_SEEDS:
        return ""
    seen = rivals_seen([max(pairs, key=lambda pair: pair.lead.gap) for pairs in both])
    if seen.seeds < 2:
        return ""
    first = racing.next_seeds(spent, MAX_SEEDS) if spent else max(racing.FIRST_SEEDS, search_seeds)
    within = (race and race.within) or _small_gap(Ranking(ranking.scale, [base]), seen)
    look = race.first_look + len(race.rounds) if race else 1
    entrants, seeds = len(ranking.standings), range(first, MAX_SEEDS)
    cost = racing.forecast(
        seen, within=within, seeds=seeds, spent=spent, look=look, entrants=entrants, both_ways=True
    )
    if not search_seeds:
        few, many = cost.seeds
        return f"about {_between(few, many)} seeds each would settle gaps of over {within:g}"
    return _command_for(cost, within, len(ranking.scale.envs))


def how_many_seeds(ranking: Ranking) -> str:
    """For a comparison, which cannot run anything itself."""
    seen = rivals_seen(ranking.pairs("tied", "behind"))
    if seen.seeds < 2:
        return f"run {racing.FIRST_SEEDS} or more"
    if not (within := _small_gap(ranking, seen)):
        return ""
    seeds = range(racing.next_seeds(seen.seeds, max(MAX_SEEDS, seen.seeds + 1)), MAX_SEEDS)
    few, many = racing.forecast(seen, within=within, seeds=seeds).seeds
    return (
        f"about {_between(few, many)} seeds each are likely to settle it, or to show that no gap "
        f"exceeds {within:g}"
    )


def rivals_seen(rivals: list[Pair]) -> Rivals:
    """Where the leader must be ahead on every env, by the one on which that is the least sure."""
    pairs = [
        min(pair.deciding, key=lambda p: p.lead.gap / (p.half_width() or 1)) for pair in rivals
    ]
    found = [(p.lead.gap, math.sqrt(p.lead.variance * p.lead.runs), p.reach) for p in pairs]
    gaps, spreads, reaches = np.nan_to_num(found).clip(0, _HUGE).T
    seeds = min(pair.lead.runs for pair in pairs)
    return Rivals(gaps, spreads, reaches, seeds, pairs[0].leader.sample.is_trimmed)


def _small_gap(ranking: Ranking, seen: Rivals) -> float:
    """About half of what chance alone makes of one seed's gap, among the closer rivals.

    0 where the leader is ahead by more than chance, so that a race can end with a winner.
    """
    if ranking.is_past_noise:
        return 0
    close = seen.spreads[(seen.gaps <= seen.gaps.min() + seen.spreads) & (seen.spreads > 0)]
    size = abs(ranking.standings[0].mean.value)
    return _round(float(np.median(close)) / 2 if len(close) else size / 100 or 0.01)


def _round(value: float) -> float:
    return float(f"{value:.1g}")


def _between(few: int, many: int) -> str:
    few, many = (int(float(f"{count:.2g}")) for count in (few, many))
    return f"{few:,} to {many:,}" if few < many else f"{many:,}"


def _command_for(cost: racing.Forecast, within: float, envs: int) -> str:
    """With room for twice the seeds that the forecast needs at most."""
    most = min(2 * cost.seeds[1], MAX_SEEDS)
    return _command(most, within, *(runs * envs for runs in cost.runs))


def _command(max_seeds: int, within: float, few: int, many: int) -> str:
    flags = f"--set until.max_seeds={max_seeds}" + f" --set until.within={within:g}" * bool(within)
    return f"to settle it, run again with {flags} (likely {_between(few, many)} more runs)"
