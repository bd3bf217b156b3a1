"""Which seeds have the last word on a sweep, and the verdict that they give."""

import math
from dataclasses import dataclass, field
from typing import Literal

from qsweep.ranking.scores.configurations import Configuration, configurations
from qsweep.ranking.scores.ranking import Ranking, rank
from qsweep.ranking.scores.standings import COMPARED, Pair, Standing
from qsweep.ranking.text import notes, wording
from qsweep.ranking.verdict import advice
from qsweep.ranking.verdict.current_race import current_race, race_trials
from qsweep.ranking.verdict.gate import Verdict, reasons_against, verdict_on
from qsweep.ranking.verdict.race import Race
from qsweep.ranking.verdict.reasons import GO_ON, Reason, may_be_tested
from qsweep.ranking.verdict.search import RankedSearch
from qsweep.ranking.verdict.sentences import rare_outcomes, sentence
from qsweep.stats.estimates import ALPHA

Source = Literal["search", "fresh seeds", "race"]

_RACE_IS_OWED = Reason("unfinished", "the race on fresh seeds has yet to decide", GO_ON)


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    sentence: str
    source: Source = "search"
    cautions: list[str] = field(default_factory=list)
    # Those that ran on fresh seeds, whether or not these decide.
    fresh: dict[str, Configuration] = field(default_factory=dict)
    fresh_standings: dict[str, Standing] = field(default_factory=dict)
    race: Race | None = None


def decide(search: RankedSearch) -> Decision:
    """A race overrules `confirm`, and either overrules the search. None are ever pooled."""
    record, objective = search.record, search.record.spec.objective
    race = current_race(search)
    if race and (race.rounds or race.outcome):
        reasons = search.reasons or reasons_against(race.contenders, objective)
        if may_be_tested(reasons):
            return _by_race(search, race, reasons)
        return Decision(*_by_search(search, reasons))
    rerun = configurations(record, "confirm", search.prefix)
    if search.compares_methods:  # An extended search may have left a method's old best behind.
        needed = search.finalists
        rerun = {name: rerun[name] for name in needed if name in rerun}
    else:  # It may have a new leader, which earlier reruns say nothing about.
        needed = search.leaders(1)
    are_done = all(each.is_done(record.spec.as_tested.steps) for each in rerun.values())
    confirmed = search.is_finished and are_done and bool(needed) and set(needed) <= set(rerun)

    contenders = [search.on_fresh_seeds(configuration) for configuration in rerun.values()]
    reasons = search.reasons or reasons_against(contenders, objective)
    if not search.is_finished:
        reasons = [Reason("unfinished", "the search is unfinished", GO_ON), *reasons]
    elif not reasons and (race is not None or search.will_race):
        reasons = [_RACE_IS_OWED]
    elif not reasons and not confirmed and (search.to_confirm or not are_done):
        reasons = [Reason("unfinished", "the reruns on fresh seeds have yet to decide", GO_ON)]

    scale = search.fresh_scale(contenders)
    # One configuration rerun has no rival: fresh seeds then count only if they break it.
    has_rivals = search.compares_methods or len(contenders) > 1 or bool(record.spec.test)
    unscored = [s for s in search.candidates if s.mark not in (*COMPARED, "pruned")]
    contenders += search.beside_fresh(
        s for s in unscored if has_rivals and s.contender.name not in rerun
    )
    fresh = rank(contenders, scale, test=may_be_tested(reasons), looks=record.looks)
    doubted = {standing.contender.name for standing in search.ranking.in_doubt}
    pruned = (s for s in fresh.standings if s.contender.progress == "pruned")
    fresh.in_doubt += [standing for standing in pruned if standing.contender.name in doubted]
    standings = {name: fresh.by_name[name] for name in rerun}
    cautions = notes.looks(record.looks)
    if confirmed and (has_rivals or fresh.leader is None):
        verdict, said = _by_reruns(search, fresh, reasons)
        return Decision(verdict, said, "fresh seeds", cautions, rerun, standings, race)
    if record.spec.test:  # Its scores so far are of something else than the search's.
        standings = {}
    return Decision(*_by_search(search, reasons), "search", cautions, rerun, standings, race)


def _noun(search: RankedSearch) -> str:
    return "method" if search.compares_methods else "configuration"


def _tested(search: RankedSearch) -> str:
    return " of the test" * bool(search.record.spec.test)


def _verdict(
    search: RankedSearch, ranking: Ranking, reasons: list[Reason], within: float | None = None
) -> Verdict:
    others = search.passed_over(ranking) if search.baseline and search.compares_methods else []
    return verdict_on(ranking, reasons, within, search.baseline, others)


def _how_to_settle(search: RankedSearch, verdict: Verdict, race: Race | None) -> str:
    """A race would be against the file's baseline, and not one that was named afterwards."""
    spec = search.record.spec
    is_own = search.baseline == spec.baseline
    return advice.how_to_settle(verdict, race, len(spec.seeds)) if is_own else ""


def _said(
    search: RankedSearch, ranking: Ranking, reasons: list[Reason], setting: str
) -> tuple[Verdict, str]:
    spec, how = search.record.spec, ""
    verdict = _verdict(search, ranking, reasons)
    entrants = ranking if search.compares_methods else search.ranking
    if verdict.baseline:
        how = _how_to_settle(search, verdict, None)
    elif not verdict.reasons and ranking.marked("tied") and entrants.pairs("tied", "behind"):
        places = (each.trial.race for each in race_trials(search))
        rounds = {(place.number, place.round) for place in places if place}
        how = advice.how_to_race(entrants, len(spec.seeds), look=len(rounds) + 1)
    metric = notes.metric_name(spec.objective)
    return verdict, sentence(verdict, metric, _noun(search), setting=setting, advice=how)


def _by_search(search: RankedSearch, reasons: list[Reason]) -> tuple[Verdict, str]:
    ranking = search.ranking
    if search.tunes_methods:  # Only fresh seeds can compare those that these seeds picked.
        ranking = rank([s.contender for s in search.candidates], search.scale, test=False)
    if not search.step:
        return _verdict(search, ranking, reasons), "No winner: nothing has been evaluated yet."
    return _said(
        search, ranking, reasons, f" so far, at step {search.step:,}" * (not search.is_finished)
    )


def _by_reruns(search: RankedSearch, fresh: Ranking, reasons: list[Reason]) -> tuple[Verdict, str]:
    if len(fresh.standings) == 1 and fresh.leader is None:
        remark = wording.remark(fresh.standings[0])
        return verdict_on(fresh, reasons), f"No winner: on fresh seeds, the leader {remark}."
    return _said(
        search, fresh, reasons or _passed_over(search, fresh), " on fresh seeds" + _tested(search)
    )


def _passed_over(search: RankedSearch, fresh: Ranking) -> list[Reason]:
    """Sound configurations that got no fresh seeds, though nothing that stands rules them out."""
    if (leader := fresh.leader) is None:
        return []
    broken = {standing.contender.name for standing in fresh.marked("diverged")}

    def is_behind(searched: Standing) -> bool:
        return Pair(leader, Standing(searched.contender, fresh.scale)).is_apart(ALPHA / 2)

    left = []
    fields = search.by_method if search.compares_methods else {None: search.ranking.standings}
    for method, (best, *others) in fields.items():
        sound = [s for s in others if s.mark in COMPARED and s.contender.name not in fresh.by_name]
        if best.contender.name in broken and (not method or method != leader.contender.method):
            left += [each for each in sound if search.record.spec.test or not is_behind(each)]
        elif not method:
            left += [standing for standing in sound if standing.mark == "tied"]
    if not left:
        return []
    cure = "Take what diverged out of the sweep file, and run again."
    if not search.compares_methods:
        top = 1 + max(list(search.ranking.by_name).index(each.contender.name) for each in left)
        cure = f"Run again with --set confirm.top={top}, or race them with `until`."
    clause = f"{wording.others(left)}, which the search could not rule out, got no fresh seeds"
    return [Reason("selection", clause, cure)]


def _by_race(search: RankedSearch, race: Race, reasons: list[Reason]) -> Decision:
    ranking, cautions = race.ranking, []
    if race.number > 1:
        cautions.append(
            f"This is race {race.number}, begun anew on unused seeds when the entrants, envs, "
            "steps or objective changed. Its tests are stricter for the earlier looks, so the 5% "
            "holds over all."
        )
    if search.record.looks:
        cautions.append(
            f"The sweep changed {wording.count(search.record.looks, 'time')} after a verdict. "
            "This race errs at most 5% of the time, but each earlier verdict was a further chance "
            "of a false winner."
        )
    if race.outcome is None:
        left = f"{len(race.survivors):,} of {len(race.entrants):,} are left"
        clause = f"after round {race.rounds[-1].number} of the race, {left}"
        reasons = [Reason("unfinished", clause, GO_ON), *reasons]
    elif search.compares_methods and not reasons:
        reasons = _passed_over(search, ranking)
    within = race.within if race.outcome == "within" else None
    verdict = _verdict(search, ranking, reasons, within)
    standings = {name: ranking.by_name[name] for name in race.configurations}
    said = _race_sentence(search, race, verdict)
    return Decision(verdict, said, "race", cautions, race.configurations, standings, race)


def _race_sentence(search: RankedSearch, race: Race, verdict: Verdict) -> str:
    ranking, noun = race.ranking, _noun(search)
    metric = notes.metric_name(search.record.spec.objective)
    if verdict.baseline:
        how = _how_to_settle(search, verdict, race)
        setting = " so far" if race.outcome is None else " on fresh seeds" + _tested(search)
        return sentence(verdict, metric, noun, setting=setting, advice=how, margin=race.within)
    leader, tied, rest = ranking.leader, ranking.marked("tied"), wording.aside(ranking)
    seeds = f" on {wording.count(leader.seeds, 'fresh seed')}{_tested(search)}" if leader else ""
    leads = (
        leader and f"{leader.contender.label} leads with {wording.scored(leader, metric)}{seeds}"
    )
    if verdict.outcome == "within":
        return (
            f"Close enough: {leads}, and no other {noun} is more than {race.within:g} better, at "
            f"95% confidence{rest}."
        )
    if verdict.reasons or not tied or not race.rounds:
        setting = (
            " so far"
            if race.outcome is None
            else " in" * (verdict.outcome != "winner") + " the race"
        )
        return sentence(verdict, metric, noun, setting=setting + seeds)
    start, how = f"No winner, and the race's seeds are spent: {leads}", advice.how_to_go_on(race)
    if only_rare := rare_outcomes(ranking, how):
        return f"{start}{rest}, {only_rare}"
    better = f"up to {wording.number(ranking.bound)} " * math.isfinite(ranking.bound)
    who = f"{'any of ' * (len(tied) > 1)}{wording.others(tied)}"
    return f"{start}, but {who} may still be {better}better{rest}; {how}."
