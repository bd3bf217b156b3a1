"""What to run to settle a tie, and what that is likely to cost."""

import math
from dataclasses import replace

import numpy as np

from qsweep.ranking.scores.standings import COMPARED, Ranking, Standing
from qsweep.ranking.verdict.race import Race
from qsweep.stats import racing
from qsweep.stats.estimates import Floats
from qsweep_algos.fields import MAX_SEEDS

_BLIND_SEEDS = 40  # to suggest where one seed shows no spread to go by
_HUGE = 1e150  # Scores about to overflow must not do so here.


def how_to_race(ranking: Ranking, search_seeds: int, look: int = 1) -> str:
    """For a sweep that has no race yet. `ranking` has all who would enter."""
    first, envs = max(racing.FIRST_SEEDS, search_seeds), len(ranking.scale.envs)
    gaps, spreads, seen = _seen(ranking.marked(*COMPARED))
    if seen < 2:
        entrants = (len(gaps) + 1) * envs
        return _command(_BLIND_SEEDS, None, entrants * first, entrants * _BLIND_SEEDS)
    within = _small_gap(ranking, gaps, spreads)
    cost = racing.forecast(
        gaps, spreads, seen, within=within, seeds=range(first, MAX_SEEDS), look=look
    )
    most = min(2 * cost.seeds[1], MAX_SEEDS)
    return _command(most, within, *(runs * envs for runs in cost.runs))


def how_to_go_on(race: Race) -> str:
    """For a race whose seeds are spent."""
    spent, envs = race.rounds[-1].seeds, len(race.scale.envs)
    if spent >= MAX_SEEDS:
        return (
            f"to accept a gap that small, run again with --set until.within={race.bound * 1.1:.2g}"
        )
    gaps, spreads, seen = _seen([race.ranking.by_name[name] for name in race.survivors])
    within = race.within or min(
        _small_gap(race.ranking, gaps, spreads), _round(race.bound / 2) or math.inf
    )
    cost = racing.forecast(
        gaps,
        spreads,
        seen,
        within=within,
        seeds=range(racing.next_seeds(spent, MAX_SEEDS), MAX_SEEDS),
        spent=spent,
        look=race.first_look + len(race.rounds),
        entrants=len(race.entrants),
    )
    return _command(min(2 * cost.seeds[1], MAX_SEEDS), within, *(r * envs for r in cost.runs))


def how_many_seeds(ranking: Ranking) -> str:
    """For a comparison, which cannot run anything itself."""
    gaps, spreads, seen = _seen(ranking.marked(*COMPARED))
    if seen < 2:
        return f"run {racing.FIRST_SEEDS} or more"
    within = _small_gap(ranking, gaps, spreads)
    seeds = range(racing.next_seeds(seen, max(MAX_SEEDS, seen + 1)), MAX_SEEDS)
    few, many = racing.forecast(gaps, spreads, seen, within=within, seeds=seeds).seeds
    return (
        f"about {_between(few, many)} seeds each are likely to settle it, or to show that no gap "
        f"exceeds {within:g}"
    )


def _seen(standings: list[Standing]) -> tuple[Floats, Floats, int]:
    """Each rival's mean gap to the leader, its standard deviation for one seed, and the seeds."""
    scale = replace(standings[0].scale, by_mean=True)
    leader, *rivals = sorted((Standing(s.contender, scale) for s in standings), key=Standing.order)
    leads = [leader.difference(rival) for rival in rivals]
    gaps, spreads = np.array([(x.gap, math.sqrt(x.variance * x.runs)) for x in leads]).T
    gaps, spreads = np.nan_to_num([gaps, spreads]).clip(0, _HUGE)
    return gaps, spreads, min(lead.runs for lead in leads)


def _small_gap(ranking: Ranking, gaps: Floats, spreads: Floats) -> float:
    """About half of what chance alone makes of one seed's gap, among the closer rivals."""
    close = spreads[(gaps <= gaps.min() + spreads) & (spreads > 0)]
    size = abs(ranking.standings[0].mean.value)
    return _round(float(np.median(close)) / 2 if len(close) else size / 100 or 0.01)


def _round(value: float) -> float:
    return float(f"{value:.1g}")


def _between(few: int, many: int) -> str:
    few, many = (int(float(f"{count:.2g}")) for count in (few, many))
    return f"{few:,} to {many:,}" if few < many else f"{many:,}"


def _command(max_seeds: int, within: float | None, few: int, many: int) -> str:
    flags = f"--set until.max_seeds={max_seeds}"
    if within is not None:
        flags += f" --set until.within={within:g}"
    return f"to settle it, run again with {flags} (likely {_between(few, many)} more runs)"
