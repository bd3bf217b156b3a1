"""What a board says beside its verdict: what is measured, each env's best, and its warnings."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from qsweep.ranking.scores.ranking import Ranking
from qsweep.ranking.scores.standings import COMPARED
from qsweep.ranking.text import wording
from qsweep.spec.file.model import Objective
from qsweep.spec.trial import Trial
from qsweep.stats import significance
from qsweep.stats.estimates import ALPHA
from qsweep.store.record import SweepRecord
from qsweep_algos.catalog import SCRIPT
from qsweep_algos.envs.atari.scores import human_scores_apply
from qsweep_algos.metrics import Metric

_MOST_ENVS_IN_WORDS = 6
_SOFTWARE = {"qsweep": "qsweep", "source": "qsweep's algorithms at"}
_SOFTWARE |= {name: name for name in ("ray", "torch", "numba", "numpy", "gymnasium", "ale-py")}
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


def explanation(objective: Objective, metric: Metric | None, ranking: Ranking) -> list[str]:
    scale, runs = (
        ranking.scale,
        [r for s in ranking.marked(*COMPARED) for r in s.contender.runs.values()],
    )
    ends = {end for r in runs for end in r.ended_between or (0,)}
    step = ends.pop() if len(ends) == 1 else None
    began = max((r.began or 0 for r in runs), default=0)
    label = metric and metric.label != objective.metric and metric.label
    if label and label[1:2].islower():  # unlike "R² of position" or "Q loss"
        label = label[:1].lower() + label[1:]
    meaning = _MEANINGS.get(objective.metric) or label
    when = f", after {wording.count(step, 'step')}" if step else ""
    if objective.summary == "auc":
        span = f"steps {began:,} to {step:,}" if step and began else "the run"
        when = f", averaged over {span} (AUC)"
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


def disagreement(ranking: Ranking) -> list[str]:
    """A warning, if the best on a chosen scale is clearly beaten on some of the envs."""
    rivals = ranking.pairs("tied", "behind")
    if ranking.scale.is_open or not ranking.is_tested or len(ranking.scale.envs) < 2:
        return []
    lost = {
        env: pair.rival.contender.label
        for pair in reversed(rivals)
        for env in pair.envs_lost(ALPHA / 2 / len(rivals))
    }
    if len(lost) > 3:
        total = len(ranking.scale.envs)
        return [f"The envs disagree: the leader is beaten on {len(lost)} of the {total}."]
    ahead = " and by ".join(f"{label} on {env}" for env, label in lost.items())
    return [f"The envs disagree: the leader is beaten by {ahead}."] if lost else []


def mixed_versions(records: Sequence[SweepRecord]) -> list[str]:
    """A warning, if qsweep or what it stands on changed between the trials."""
    ran: dict[str, Counter[str]] = defaultdict(Counter)
    for each in (each for record in records for each in record.trials):
        for name in _SOFTWARE.keys() & each.versions.keys():
            ran[name].update(each.versions[name])
    mixed = []
    for name, words in _SOFTWARE.items():
        each_version = [f"{v} ({wording.count(n, 'trial')})" for v, n in ran[name].items()]
        mixed += [f"{words} {wording.listed(each_version)}"] * (len(each_version) > 1)
    return [f"The trials ran under different versions: {'; '.join(mixed)}."] if mixed else []


def ignored_settings(record: SweepRecord) -> list[str]:
    """A warning, if a script gave the very same curves under different settings."""
    metric, ignored = record.spec.objective.metric, dict[str, None]()
    first: dict[tuple[object, ...], Trial] = {}
    for each in record.trials:
        trial, curve = each.trial, each.values.get(metric, np.zeros(0))
        if trial.algorithm == SCRIPT and len(np.unique(curve[np.isfinite(curve)])) > 1:
            twin = first.setdefault((trial.method, trial.env, trial.seeds, curve.tobytes()), trial)
            ignored |= {f"`{k}`": None for k, v in trial.swept.items() if twin.swept.get(k) != v}
    if not ignored:
        return []
    return [
        f"The script gave identical curves for different values of {wording.some_of([*ignored])}, "
        "so it may ignore that. It may read `false` as text, which is true: pass a switch as "
        '"{name: --name | --no-name}" or "{name: True | False}".'
    ]


def looks(earlier: int) -> list[str]:
    if not earlier:
        return []
    level, risk = significance.level_after(earlier), significance.risk_after(earlier)
    return [
        f"This is look {earlier + 1:,}: the sweep changed after a verdict, and every look is "
        f"another chance of a false winner. So this one is tested at {level:.2%}, and the 5% "
        f"no longer holds: over all looks it is at most {risk:.1%}. A race (`until`) keeps to 5% "
        "however long it runs."
    ]


def without_human_scores(objective: Objective, envs: Sequence[str]) -> list[str]:
    """A warning, if some envs keep the others from being human-normalised."""
    lacking = [env for env in envs if not human_scores_apply(objective.metric, [env])]
    if objective.normalise != "auto" or not 0 < len(lacking) < len(envs):
        return []
    return [
        f"There is no human score for {wording.some_of(lacking)}, so no env is human-normalised."
    ]
