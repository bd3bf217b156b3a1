"""Which seeds have the last word on a sweep, and the verdict that they give."""

from dataclasses import dataclass, field

from qsweep.ranking.board import Source
from qsweep.ranking.scores.configurations import Configuration, configurations
from qsweep.ranking.scores.standings import COMPARED, Ranking, Standing, rank
from qsweep.ranking.text import notes, wording
from qsweep.ranking.verdict import advice
from qsweep.ranking.verdict.race import Race, current_race, race_trials
from qsweep.ranking.verdict.search import Search


@dataclass(frozen=True)
class Decision:
    ranking: Ranking
    sentence: str
    source: Source = "search"
    cautions: list[str] = field(default_factory=list)
    # Those that ran on fresh seeds, whether or not these decide.
    fresh: dict[str, Configuration] = field(default_factory=dict)
    fresh_standings: dict[str, Standing] = field(default_factory=dict)
    race: Race | None = None


def decide(search: Search) -> Decision:
    """A race overrules `confirm`, and either overrules the search. None are ever pooled."""
    race = current_race(search)
    if race and (race.rounds or race.outcome):
        return _by_race(search, race)
    spec = search.record.spec
    race_is_owed = race is not None or (spec.until is not None and len(search.entrants) > 1)
    rerun = configurations(search.record, "confirm", search.prefix)
    if search.compares_methods:  # An extended search may have left a method's old best behind.
        rerun = {name: rerun[name] for name in search.entrants if name in rerun}
        needed = search.entrants
    else:  # It may have a new leader, which earlier reruns say nothing about.
        needed = search.leaders(1)
    are_done = all(configuration.is_done(spec.steps) for configuration in rerun.values())
    confirmed = search.is_finished and are_done and bool(needed) and set(needed) <= set(rerun)

    contenders = [c.contender(spec.objective, spec.steps) for c in rerun.values()]
    if search.compares_methods:
        contenders += [s.contender for s in search.candidates if s.mark not in COMPARED]
    may_win = not (search.doubts or race_is_owed)
    fresh = rank(contenders, search.scale, may_win=may_win, looks=search.record.looks)
    standings = {name: fresh.by_name[name] for name in rerun}
    # One configuration rerun has no rival: fresh seeds then count only if they break it.
    if confirmed and (len(contenders) > 1 or fresh.leader is None):
        sentence, cautions = _by_reruns(search, fresh, race_is_owed)
        return Decision(fresh, sentence, "fresh seeds", cautions, rerun, standings, race)
    ranking, sentence = _by_search(search, race_is_owed)
    cautions = notes.looks(search.record.looks)
    if rerun and not confirmed and not search.tunes_methods:
        cautions.append("The reruns on fresh seeds are unfinished: the verdict is the search's.")
    return Decision(ranking, sentence, "search", cautions, rerun, standings, race)


def _noun(search: Search) -> str:
    return "method" if search.compares_methods else "configuration"


def _verdict(search: Search, ranking: Ranking, setting: str, race_is_owed: bool) -> str:
    spec, bar, how = search.record.spec, "", ""
    if search.doubts:
        bar = search.doubts[0].clause
    elif race_is_owed and search.is_finished:
        bar = "the race on fresh seeds has yet to decide"
    elif search.is_finished and ranking.marked("tied"):
        entrants = ranking if search.compares_methods else search.ranking
        rounds = {
            (t.trial.race.number, t.trial.race.round) for t in race_trials(search) if t.trial.race
        }
        if len(entrants.marked(*COMPARED)) > 1:
            how = advice.how_to_race(entrants, len(spec.seeds), look=len(rounds) + 1)
    metric = notes.metric_name(spec.objective)
    return wording.verdict(ranking, metric, _noun(search), setting=setting, advice=how, bar=bar)


def _by_search(search: Search, race_is_owed: bool) -> tuple[Ranking, str]:
    ranking, metric = search.ranking, notes.metric_name(search.record.spec.objective)
    setting = "" if search.is_finished else f" so far (unfinished, at step {search.step:,})"
    if search.tunes_methods or race_is_owed:
        contenders = [standing.contender for standing in search.candidates]
        separate = not search.tunes_methods
        looks = search.record.looks
        ranking = rank(contenders, search.scale, may_win=False, separate=separate, looks=looks)
    if not search.step:
        return ranking, "No winner: nothing has been evaluated yet."
    if search.is_evolved and ranking.leader:
        return ranking, (
            f"PBT's best member is {ranking.leader.contender.name}, with "
            f"{wording.scored(ranking.leader, metric)}; members share their history and were "
            "selected on these seeds, so no winner is claimed: replay its schedule on fresh seeds."
        )
    if search.tunes_methods and ranking.marked("tied") and not search.doubts:
        bar = "these seeds tuned the methods, so only fresh ones can compare them"
        return ranking, wording.verdict(ranking, metric, "method", setting=setting, bar=bar)
    return ranking, _verdict(search, ranking, setting, race_is_owed)


def _by_reruns(search: Search, fresh: Ranking, race_is_owed: bool) -> tuple[str, list[str]]:
    cautions = notes.looks(search.record.looks)
    if len(fresh.standings) == 1:
        remark = wording.remark(fresh.standings[0])
        return f"No winner: on fresh seeds, the leader {remark}.", cautions
    if search.compares_methods:
        return _verdict(search, fresh, " on fresh seeds", race_is_owed), cautions
    in_the_running = search.ranking.marked("leader", "tied")
    if unseen := [s for s in in_the_running if s.contender.name not in fresh.by_name]:
        cautions.append(
            f"Not rerun: {wording.count(len(unseen), 'configuration')} that the search could not "
            "tell from its leader. Raise confirm.top to include them."
        )
    setting = f" among the {wording.count(len(fresh.standings), 'leader')} rerun on fresh seeds"
    return _verdict(search, fresh, setting, race_is_owed), cautions


def _by_race(search: Search, race: Race) -> Decision:
    ranking, cautions = race.ranking, []
    if race.number > 1:
        cautions.append(
            f"This is race {race.number}, begun anew on unused seeds when the entrants, envs or "
            "steps changed. Its tests are stricter for the earlier looks, so the 5% holds over all."
        )
    if search.record.looks:
        cautions.append(
            f"The sweep grew {wording.count(search.record.looks, 'time')} after a verdict. The "
            "race has its own 5%, on fresh seeds, which does not cover verdicts outside a race."
        )
    standings = {name: ranking.by_name[name] for name in race.entrants}
    sentence = _race_verdict(search, race)
    return Decision(ranking, sentence, "race", cautions, race.configurations, standings, race)


def _race_verdict(search: Search, race: Race) -> str:
    ranking, noun = race.ranking, _noun(search)
    metric = notes.metric_name(search.record.spec.objective)
    leader, tied = ranking.leader, ranking.marked("tied")
    if search.doubts or leader is None or not race.rounds or race.outcome == "winner":
        seeds = f" on {wording.count(leader.seeds, 'fresh seed')}" if leader else ""
        bar = search.doubts[0].clause if search.doubts else ""
        setting = f" the race{seeds}" if ranking.winner else f" of the race{seeds}"
        return wording.verdict(ranking, metric, noun, setting=setting, bar=bar)
    name, last, rest = leader.contender.label, race.rounds[-1], wording.aside(ranking)
    leads = f"{name} leads with {wording.scored(leader, metric)} on {last.seeds:,} fresh seeds"
    if race.outcome == "within":
        return (
            f"Close enough: {leads}, and no other {noun} is more than {race.within:g} better, at "
            f"95% confidence{rest}."
        )
    if race.outcome is None:
        left = f"{len(race.survivors):,} of {len(race.entrants):,} are left"
        return f"No winner so far: {leads}; after round {last.number} of the race, {left}{rest}."
    better = f"up to {wording.number(race.bound)} " * (race.bound < float("inf"))
    return (
        f"No winner, and the race's seeds are spent: {leads}, but {'any of ' * (len(tied) > 1)}"
        f"{wording.others(tied)} may still be {better}better{rest}; {advice.how_to_go_on(race)}."
    )
