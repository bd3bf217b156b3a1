"""What a board says beside its verdict: what is measured, each env's best, and its warnings."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from qsweep.ranking import wording
from qsweep.ranking.contenders import Scale
from qsweep.ranking.standings import COMPARED, Ranking, Standing
from qsweep.spec.model import Objective
from qsweep.stats import significance
from qsweep.stats.estimates import ALPHA
from qsweep_algos.envs.atari_scores import human_scores_apply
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
    meaning = _MEANINGS.get(objective.metric) or (label and label[:1].lower() + label[1:])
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


def rare_failure(ranking: Ranking, seen: Iterable[Standing]) -> list[str]:
    """A warning, if a rate of failure that the winner's seeds cannot rule out would undo its lead.

    A failure scores as the worst run `seen` or, where higher is better and that is worse, as 0.
    """
    winner, rivals = ranking.winner, ranking.marked("behind")
    if winner is None or not rivals:
        return []
    sign, rival = ranking.scale.sign, max(rivals, key=lambda s: ranking.scale.sign * s.mean.value)
    sound = [s for s in (*ranking.standings, *seen) if s.mark in COMPARED]
    floor = min(float((sign * standing.seed_scores()).min()) for standing in sound)
    floor = min(floor, 0) if sign > 0 else floor
    fall, gap = sign * winner.mean.value - floor, sign * (winner.mean.value - rival.mean.value)
    has_shown = np.nanmean(sign * winner.scores, axis=1).min() - floor <= fall / 10
    if has_shown or not 0 < gap < fall * significance.unseen_failure_rate(winner.seeds):
        return []
    rate = gap / fall
    needed = math.ceil(math.log(ALPHA) / math.log1p(-rate))
    return [
        f"A failure too rare to have shown in {wording.count(winner.seeds, 'seed')} would undo the "
        f"lead: if {winner.contender.label} fell to {wording.number(sign * floor)} in "
        f"{100 * rate:.2g}% of its runs, it would be no better than {rival.contender.label}. "
        f"Ruling that out takes {wording.count(needed, 'seed')} without such a run."
    ]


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
