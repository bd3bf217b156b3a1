"""Finds the race, among those that a sweep has stored, which answers today's question."""

from dataclasses import replace

from qsweep.ranking.scores.configurations import gathered
from qsweep.ranking.verdict.baseline_race import BaselineRace
from qsweep.ranking.verdict.race import Race, place_of
from qsweep.ranking.verdict.search import RankedSearch
from qsweep.store.record import TrialRecord


def race_trials(search: RankedSearch) -> list[TrialRecord]:
    return [each for each in search.record.trials if each.trial.race]


def current_race(search: RankedSearch) -> Race | None:
    """The newest race, unless the sweep has since got other entrants, envs, steps or weights."""
    if not (stored := race_trials(search)) or not search.is_finished:
        return None
    number = max(place_of(each).number for each in stored)
    trials = [each for each in stored if place_of(each).number == number]
    left = (t for t in search.record.retired if t.trial.race and place_of(t).number == number)
    frozen = {t.trial.env.label: place_of(t).scale for t in (*left, *trials)}
    place = place_of(trials[0])
    ran = {search.prefix + each.trial.config_id for each in trials}
    diverged = {standing.contender.name for standing in search.ranking.marked("diverged")}
    scale = search.scale
    if search.holds_envs_out:  # Its first round takes the search's place.
        first = (each for each in trials if place_of(each).round == 1)
        entrants = gathered(search.record, first, search.prefix).values()
        scale = search.fresh_scale([*map(search.on_fresh_seeds, entrants)])
        if scale.kind == "range" == place.scale.kind:
            frozen = frozen | {env: scale.frozen(env) for env in scale.envs if env in frozen}
            scale = replace(scale, made_from="the first round")
    if (
        ran - diverged != set(search.entrants) - diverged
        or set(frozen) != set(scale.envs)
        or place.steps != search.record.spec.as_tested.steps
        or place.aggregate not in (None, scale.aggregate)
        or (thawed := scale.thawed(frozen)) is None
    ):
        return None
    places = (each.trial.race for each in (*stored, *search.record.retired))
    earlier = {(each.number, each.round) for each in places if each and each.number < number}
    kind = BaselineRace if search.record.spec.baseline else Race
    return kind(search, trials, thawed, first_look=len(earlier) + 1)
