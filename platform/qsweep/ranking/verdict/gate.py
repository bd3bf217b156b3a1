"""The one gate before every verdict: can these contenders be compared at all?

The leaderboard, a race and `compare` each hand their ranking to `verdict_on`, and nothing else
names a winner.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from qsweep.ranking.scores.baseline import Against
from qsweep.ranking.scores.contenders import NO_RUNS, SAME_STEPS, Contender
from qsweep.ranking.scores.divergence import as_failures
from qsweep.ranking.scores.measures import TRAINING, UNSTATED
from qsweep.ranking.scores.ranking import Ranking
from qsweep.ranking.scores.scale import Scale
from qsweep.ranking.scores.standings import Standing
from qsweep.ranking.text import wording
from qsweep.ranking.verdict.edits import edits_within
from qsweep.ranking.verdict.reasons import Reason
from qsweep.spec.file.model import Objective
from qsweep.stats.estimates import ALPHA
from qsweep.stats.racing import Outcome
from qsweep.store.record import SweepRecord

_MOST_KINDS = 4
_TAKE_OUT = "or take it out of the sweep file, and run again."


@dataclass(frozen=True)
class Verdict:
    ranking: Ranking
    reasons: list[Reason]  # why there can be none. A tie has no reason.
    outcome: Outcome = "undecided"
    bound: float | None = None  # how much better than the leader a rival may still be
    baseline: Standing | None = None
    against_baseline: dict[str, Against] = field(default_factory=dict)  # of each other, by name
    is_barred: bool = False  # whether the reasons are against any comparison, not just a winner


def verdict_on(
    ranking: Ranking,
    reasons: Sequence[Reason],
    within: float | None = None,
    baseline: str | None = None,
    passed_over: Sequence[Contender] = (),
) -> Verdict:
    """`reasons` are those of `reasons_against`, and any that only the caller can know.

    `within` is given by a race that found no rival to be better by more. `baseline` is a
    contender's name or method. Any of `passed_over` may be its method's best, though another
    stands for it.
    """
    leader, found = ranking.leader, [*reasons, *_without_value(ranking)]
    named = (s for s in ranking.standings if baseline in (s.contender.name, s.contender.method))
    base = next(named, None) if baseline else None
    is_barred = any(reason.kind != "selection" or not ranking.is_tested for reason in found)
    against, rivals = _against(ranking, base, is_barred, passed_over) if base else ({}, [])
    verdict = Verdict(ranking, found, "undecided", None, base, against, is_barred)
    if leader and ranking.is_tested:
        found += _one_seed(ranking)
        if not any(reason.kind == "unfinished" for reason in found):  # More runs may settle these.
            found += _diverged(ranking) if within is None or ranking.scale.is_open else []
            found += _open_scale(ranking)
            found += _unreached(leader)
    if rivals and not any(reason.kind == "selection" for reason in found):
        clause = f"{_named(rivals)} may be the best of its method, which diverged in some runs"
        found.append(Reason("selection", clause, f"Mend what diverged, {_TAKE_OUT}"))
    if found or leader is None:
        return verdict
    has_beaten = (
        ranking.marked("behind")
        or 0 < len(ranking.marked("diverged")) == len(ranking.standings) - 1
    )
    if base:  # The two tests differ a little, and must tell one story.
        said = [x for name, x in against.items() if leader in (base, ranking.by_name[name])]
        has_beaten = has_beaten and all(each.outcome in ("better", "worse") for each in said)
    if has_beaten and not ranking.marked("tied") and not rivals_in_doubt(ranking):
        leader.mark = "winner"
        return replace(verdict, outcome="winner", bound=0.0)
    is_known = math.isfinite(ranking.bound) and not ranking.scale.is_open
    outcome: Outcome = "undecided" if within is None or not is_known else "within"
    return replace(verdict, outcome=outcome, bound=ranking.bound if is_known else None)


def _against(
    ranking: Ranking, base: Standing, is_barred: bool, passed_over: Sequence[Contender]
) -> tuple[dict[str, Against], list[Contender]]:
    """Of each method, and the configurations for whose sake a result is withheld.

    A method is no better than another only if none of its other configurations may be its best.
    """
    judged = ranking.against(base.contender.name) if ranking.is_tested else {}
    by_method: dict[str, list[Contender]] = defaultdict(list)
    for contender in (*(standing.contender for standing in ranking.standings), *passed_over):
        by_method[contender.method or contender.name].append(contender)
    unsettled = {
        best.name: [c for c in others if judged.get(c.name, Against()).outcome != "worse"]
        for best, *others in by_method.values()
        if best.name in ranking.by_name
    }
    found, rivals = {}, dict[str, Contender]()
    for name in (name for name in unsettled if name != base.contender.name):
        each = found[name] = judged.get(name, Against())
        doubts = unsettled[name] * (each.outcome in ("worse", "within"))
        doubts += unsettled.get(base.contender.name, []) * (each.outcome in ("better", "within"))
        if is_barred or doubts:
            found[name] = Against(gap=each.gap, is_hopeless=not is_barred)
            rivals |= {} if is_barred else {contender.name: contender for contender in doubts}
    return found, list(rivals.values())


def reasons_against(
    contenders: Sequence[Contender], objective: Objective, records: Sequence[SweepRecord] = ()
) -> list[Reason]:
    """All that can be told before any test. `records` are the sweeps that they come from."""
    return [
        *_failed(records),
        *_lost_replay(contenders),
        *_unlike_measures(contenders, objective),
        *_unlike_truths(contenders, objective),
        *edits_within(records),
        *_unlike_steps([c for c in contenders if c.progress == "complete"], objective),
        *_cut(contenders),
        *_evolved(records),
    ]


def _without_value(ranking: Ranking) -> list[Reason]:
    """A run with no value may be the best of all, such as one whose first episode never ends."""
    if not (lacking := [standing.contender for standing in ranking.marked("no value")]):
        return []
    cure = f"Give it more steps, {_TAKE_OUT}"
    return [Reason("no value", f"{_named(lacking)} has no value on some seeds", cure)]


def _named(contenders: Sequence[Contender], most: int = 3) -> str:
    return wording.some_of([contender.label for contender in contenders], most)


def _failed(records: Sequence[SweepRecord]) -> Iterator[Reason]:
    for record in records:
        failed = [each.trial for each in record.trials if each.status == "failed"]
        if names := [*{" ".join(filter(None, [t.method, t.config_id])): 0 for t in failed}]:
            who = wording.some_of(names) + f" of {record.spec.name}" * (len(records) > 1)
            cure = f"Mend it, {_TAKE_OUT}"
            if record.spec.search.method != "grid":
                cure = "Mend it and run again, or start a sweep whose ranges leave it out."
            elif len({each.trial.config_id for each in record.trials}) <= len(names) + 1:
                cure = "Mend it, or give it other settings, and run again."
            yield Reason("failed", f"{who} failed, and may be the best", cure)


def _lost_replay(contenders: Sequence[Contender]) -> Iterator[Reason]:
    if broken := [contender for contender in contenders if contender.lost_replay]:
        clause = f"{_named(broken)} lost its replay in a resume"
        yield Reason("resumed", clause, "Run the sweep again with --redo-stale.")


def _by_kind(contenders: Sequence[Contender], attribute: str) -> dict[str, list[Contender]]:
    kinds = defaultdict(list)
    for contender in contenders:
        if kind := getattr(contender, attribute):
            kinds[kind].append(contender)
    return kinds


def _each_kind(kinds: dict[str, list[Contender]]) -> str:
    parts = [f"{kind} for {_named(some, 2)}" for kind, some in kinds.items()]
    return "; ".join([*parts[:_MOST_KINDS], *["and more"] * (len(parts) > _MOST_KINDS)])


def _unlike_measures(contenders: Sequence[Contender], objective: Objective) -> Iterator[Reason]:
    if len(kinds := _by_kind(contenders, "measure")) < 2:
        return
    cure = "Give the sweeps the same `evaluation` and `defaults_of`."
    if kinds.keys() & {TRAINING, UNSTATED}:
        cure = (
            f"If a script's {objective.metric} is of evaluation episodes, say so under its "
            f"`metrics`: {{{objective.metric}: {{tag: ITS_NAME, episodes: evaluation}}}}. If it is "
            "of training episodes, call it train_return there, and make that the objective."
        )
    yield Reason("measure", f"the returns are of unlike episodes ({_each_kind(kinds)})", cure)


def _unlike_truths(contenders: Sequence[Contender], objective: Objective) -> Iterator[Reason]:
    if len(kinds := _by_kind(contenders, "truth")) > 1:
        clause = f"{objective.metric} is measured against different truths ({_each_kind(kinds)})"
        other = " or, at one γ, by `regret`" * (objective.metric == "q_error")
        yield Reason("truth", clause, f"Compare by `return`{other}.")


def _unlike_steps(contenders: Sequence[Contender], objective: Objective) -> Iterator[Reason]:
    """Env by env, since each may have a budget of its own."""
    for env in dict.fromkeys(env for contender in contenders for env in contender.runs):
        scored = [(c, c.runs.get(env, NO_RUNS)) for c in contenders]
        scored = [(c, runs) for c, runs in scored if not runs.diverged.all()]
        ends = {c.label: runs.ended_between for c, runs in scored if runs.ended_between}
        longest = max((last for _, last in ends.values()), default=0)
        where = f" on {env}" * (len(contenders[0].runs) > 1)
        if short := {
            k: least for k, (least, _) in ends.items() if least < (1 - SAME_STEPS) * longest
        }:
            stops = [f"{label} at {step:,}" for label, step in short.items()]
            clause = f"some runs{where} end before step {longest:,} ({wording.some_of(stops)})"
            cure = f"Run them all for {longest:,} steps, or all for {min(short.values()):,}."
            yield Reason("steps", clause, cure)
            return
        if objective.summary != "final" and len(scored) > 1:
            first = min((runs.began for _, runs in scored if runs.began is not None), default=0)
            latest = first + SAME_STEPS * longest
            if late := [c for c, runs in scored if runs.began is None or runs.began > latest]:
                what = "AUCs" if objective.summary == "auc" else "scores"
                clause = f"the {what}{where} cannot cover the same steps, for want of a curve from "
                cure = (
                    "Give every run a value at the same steps, or compare the last values with "
                    f"`qsweep compare --metric {objective.metric}`."
                )
                yield Reason("steps", clause + _named(late), cure)
                return


def _evolved(records: Sequence[SweepRecord]) -> Iterator[Reason]:
    if names := [record.spec.name for record in records if record.spec.scheduler.kind == "pbt"]:
        whose = f" in {wording.some_of(names)}" * (len(records) > 1)
        clause = f"PBT's members{whose} share their history, and were selected on these seeds"
        yield Reason("selection", clause, "Run its best.yaml on fresh seeds.")


def has_one_seed(contender: Contender) -> bool:
    """Whether its seeds are copies, too few of which differ to show a spread."""
    return bool(contender.copies) and sum(contender.copies) / contender.repeats < 2


def _one_seed(ranking: Ranking) -> Iterator[Reason]:
    compared = [standing.contender for standing in ranking.marked("leader", "tied")]
    if len(compared) > 1 and (copied := list(filter(has_one_seed, compared))):
        clause = f"the seeds of {_named(copied)} have identical curves, and so are one seed"
        cure = (
            'Draw all randomness from the seed, which a script gets as "{seed}". If the runs do '
            "differ, and only never learn, report a metric that shows it, such as a loss."
        )
        yield Reason("seeds", clause, cure)


def _cut(contenders: Sequence[Contender]) -> Iterator[Reason]:
    """What an episode would have paid later is unknown, so either side may be the better."""
    cut = [each for each in contenders if each.cut_at and each.progress != "unfinished"]
    if cut and len(contenders) > 1:
        cap = max(each.cut_at for each in cut)
        clause = f"qsweep cut evaluation episodes of {_named(cut)} after {cap:,} steps"
        cure = (
            f"If that many are what you mean, add `max_episode_steps: {cap}` under `evaluation` "
            "and run again. If episodes pay later, start a sweep with more."
        )
        yield Reason("cut", clause, cure)


def rivals_in_doubt(ranking: Ranking) -> list[Contender]:
    """Another configuration of the leader's own method is no rival."""
    method = ranking.leader and ranking.leader.contender.method
    methods = {standing.contender.method for standing in ranking.standings}
    in_doubt = (standing.contender for standing in ranking.in_doubt)
    return [each for each in in_doubt if len(methods) < 2 or not method or each.method != method]


def _diverged(ranking: Ranking) -> Iterator[Reason]:
    if (leader := ranking.leader) and (rivals := rivals_in_doubt(ranking)):
        first = ranking.by_name[rivals[0].name]
        score = wording.number(as_failures(leader, first).rival.score.value)
        clause = (
            f"{rivals[0].label} ({wording.remark(first)}) is not shown to be worse: with each "
            f"diverged run as a failure, it scores {score}"
        )
        clause += f". Nor {'is' if len(rivals) == 2 else 'are'} {_named(rivals[1:])}" * (
            len(rivals) > 1
        )
        cure = (
            "More seeds of a race (`until.max_seeds`) may settle that. Or mend what diverges, or "
            "take it out of the sweep file."
        )
        yield Reason("diverged", clause, cure)


def _unreached(leader: Standing) -> Iterator[Reason]:
    if leader.at_budget == leader.runs:
        cure = "Start a sweep with more steps, or with a threshold that is easier to reach."
        yield Reason("threshold", "no run reached the threshold before its last step", cure)


def _open_scale(ranking: Ranking) -> Iterator[Reason]:
    tied = ranking.pairs("tied")
    if not ranking.scale.is_open or not tied or ranking.is_past_noise:
        return
    if any(pair.lead.runs < 2 for pair in tied):  # which is a tie on any scale
        return
    lost = [(pair.rival, envs) for pair in tied if (envs := pair.envs_lost(ALPHA / 2 / len(tied)))]
    if lost:
        rival, envs = lost[0]
        clause = (
            f"the envs disagree on these seeds: {rival.contender.label} is ahead on "
            f"{wording.some_of(envs)}, so which leads depends on the scale"
        )
    else:
        others = wording.others([pair.rival for pair in tied])
        clause = f"no scale is fixed, and it is not surely ahead of {others} on every env"
    yield Reason("scale", clause, how_to_fix_the_scale(ranking.scale))


def how_to_fix_the_scale(scale: Scale) -> str:
    return (
        "Say which scores count as 0 and as 1 on each env, under `objective` or after "
        "`compare --normalise`. These runs suggest "
        f"`normalise: {json.dumps(scale.as_table(), ensure_ascii=False)}`."
    )
