"""What a board says beside its verdict: what is measured, each env's best, and its warnings."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from qsweep.ranking import wording
from qsweep.ranking.contenders import Scale
from qsweep.ranking.standings import Ranking
from qsweep.spec.model import Objective
from qsweep.stats import significance
from qsweep.stats.estimates import ALPHA
from qsweep_algos.envs.atari.scores import human_scores_apply
from qsweep_algos.metrics import Metric

_MOST_ENVS_IN_WORDS = 6
_MEANINGS = {
    "return": "the total reward of an episode",
    "q_error": "the largest gap between a learned Q-value and its true value",
    "regret": "the discounted reward that the greedy policy loses against an optimal one",
}
STEP_SIZE_TERMS = {
    "converges": "Q is proved to reach its true values",
    "slow": "Q is proved to reach its true values, but very slowly",
    "noise floor": "the step size stays large, so noise keeps the error from falling below a level",
    "stalls": "the step size shrinks so fast that learning stops short of the true values",
    "outside theorem": "the step size shrinks too slowly for the usual proof, but may work",
    "unproven": "no proof covers this step size",
}


def metric_name(objective: Objective) -> str:
    return objective.metric + (" AUC" if objective.summary == "auc" else "")


def explanation(
    objective: Objective, metric: Metric | None, scale: Scale, step: int | None
) -> list[str]:
    label = metric and metric.label != objective.metric and metric.label
    if label and label[1:2].islower():  # unlike "R² of position" or "Q loss"
        label = label[:1].lower() + label[1:]
    meaning = _MEANINGS.get(objective.metric) or label
    when = f", after {wording.count(step, 'step')}" if step else ""
    if objective.summary == "auc":
        when = f", averaged over {wording.count(step, 'step') if step else 'the run'} (AUC)"
    measured = f"Measured: {objective.metric}{f', {meaning}' if meaning else ''}{when}."
    lines = [f"{measured} {wording.better(scale.raw_sign).capitalize()} is better."]
    return lines + [wording.scale_note(scale)] * (scale.kind != "none")


def best_on_each_env(by_env: Mapping[str, Ranking], best: str, metric: str) -> list[str]:
    """In the metric's own units."""
    leaders = {env: alone.leader for env, alone in by_env.items() if alone.leader}
    if len(leaders) > _MOST_ENVS_IN_WORDS:
        won = sum(leader.contender.name == best for leader in leaders.values())
        return [f"The leader has the best {metric} on {won} of the {len(leaders)} envs."]
    lines = []
    for env, leader in leaders.items():
        ours, score = by_env[env].by_name[best].mean, f"{metric} {wording.estimate(leader.mean)}"
        if len(leaders) == 1:
            lines.append(f"In raw units, the leader has {metric} {wording.estimate(ours)}.")
        elif leader.mean.value == ours.value:
            lines.append(f"Best on {env}: the leader, with {score}.")
        else:
            theirs = f"{leader.contender.label}, with {score}"
            lines.append(f"Best on {env}: {theirs}. The leader has {wording.number(ours.value)}.")
    return lines


def disagreement(by_env: Mapping[str, Ranking], best: str) -> list[str]:
    """A warning, if the best over all envs is clearly beaten on some of them."""
    lost = [env for env, alone in by_env.items() if alone.by_name[best].mark == "behind"]
    if len(lost) > 3:
        return [f"The envs disagree: the leader is beaten on {len(lost)} of the {len(by_env)}."]
    ahead = [f"{by_env[env].standings[0].contender.label} on {env}" for env in lost]
    return [f"The envs disagree: the leader is beaten by {' and by '.join(ahead)}."] if lost else []


def rare_failure(ranking: Ranking, floor: float, within: float | None = None) -> list[str]:
    """A warning, if a rate of failure that the leader's seeds cannot rule out undoes the verdict.

    A failure scores `floor`. The verdict is a win or, given `within`, that none is so much better.
    """
    leader, rivals = ranking.leader, ranking.marked("tied" if within else "behind")
    if leader is None or not rivals:
        return []
    sign, rival = ranking.scale.sign, max(rivals, key=lambda s: ranking.scale.sign * s.mean.value)
    fall = sign * (leader.mean.value - floor)
    gap = sign * (leader.mean.value - rival.mean.value) + (within or 0)
    has_shown = np.nanmean(sign * (leader.scores - floor), axis=1).min() <= fall / 10
    if has_shown or not 0 < gap < fall * significance.unseen_failure_rate(leader.seeds):
        return []
    rate = gap / fall
    needed = math.ceil(math.log(ALPHA) / math.log1p(-rate))
    then = f"{within:g} worse" if within else "no better"
    return [
        f"A failure too rare to have shown in {wording.count(leader.seeds, 'seed')} would undo the "
        f"{'verdict' if within else 'lead'}: if {leader.contender.label} fell to "
        f"{wording.number(floor)} in {100 * rate:.2g}% of its runs, its mean would be {then} than "
        f"that of {rival.contender.label}. Ruling that out takes {wording.count(needed, 'seed')} "
        "without such a run."
    ]


def outliers(ranking: Ranking) -> list[str]:
    """Explains a rival that is behind though the interval of its gap holds 0."""
    names = [
        rival.contender.label
        for rival in ranking.marked("behind")
        if (leader := ranking.leader)
        and (raw := leader.difference(rival)).gap <= raw.half_width()
        and leader.lead_over(rival).p_value <= ALPHA / 2
    ]
    return [
        f"The gap to {wording.some_of(names)} has 0 in its interval only because a few very bad "
        "runs widen it. With those runs made less bad, the leader is surely ahead."
    ] * bool(names)


def looks(earlier: int) -> list[str]:
    if not earlier:
        return []
    level, risk = significance.level_after(earlier), significance.risk_after(earlier)
    return [
        f"This is look {earlier + 1:,}: the sweep grew after a verdict, and every look is another "
        f"chance of a false winner. So this one is tested at {level:.2%}, and the 5% no longer "
        f"holds: over all looks it is at most {risk:.1%}. A race (`until`) keeps to 5% however "
        "long it runs."
    ]


def without_human_scores(objective: Objective, envs: Sequence[str]) -> list[str]:
    """A warning, if some envs keep the others from being human-normalised."""
    lacking = [env for env in envs if not human_scores_apply(objective.metric, [env])]
    if objective.normalise != "auto" or not 0 < len(lacking) < len(envs):
        return []
    return [
        f"There is no human score for {wording.some_of(lacking)}, so no env is human-normalised, "
        "and the mean ranks in place of the IQM."
    ]
