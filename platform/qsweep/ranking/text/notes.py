"""What a board says beside its verdict: what is measured, each env's best, and its warnings."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from qsweep.ranking.scores.ranking import Ranking
from qsweep.ranking.scores.standings import COMPARED
from qsweep.ranking.text import wording
from qsweep.spec.file.model import Objective, SweepSpec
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
    "converges": "Q is proved to reach its true values, if every action keeps being tried",
    "slow": "Q is proved to reach its true values if every action keeps being tried, but slowly",
    "noise floor": "the step size stays large, so noise keeps the error from falling below a level",
    "stalls": "the step size shrinks so fast that learning stops short of the true values",
    "outside theorem": "the step size shrinks too slowly for the usual proof, but may work",
    "unproven": "no proof covers this step size",
}


def metric_name(objective: Objective) -> str:
    if objective.summary == "steps_to":
        return "steps to threshold"
    return objective.metric + (" AUC" if objective.summary == "auc" else "")


def steps_until(objective: Objective) -> str:
    table = objective.threshold if isinstance(objective.threshold, dict) else {}
    each = wording.some_of([f"{value:g} on {env}" for env, value in table.items()])
    end = "most" if objective.mode == "min" else "least"
    return f"steps until {objective.metric} is at {end} {each or f'{objective.threshold:g}'}"


def held_out(spec: SweepSpec) -> list[str]:
    """What the fresh seeds meet that played no part in tuning."""
    if not spec.test:
        return []

    def run(of: SweepSpec) -> str:
        envs = wording.some_of([env.label for env in of.env])
        return f"on {envs} for {wording.count(of.steps, 'step')}"

    tested = spec.as_tested
    both = [env.label for env in tested.env if env in spec.env] if tested.env != spec.env else []
    words = f"are tuned {run(spec)}, and tested {run(tested)}."
    if set(tested.env) <= set(spec.env) and tested.steps == spec.steps:
        return [f"Held out: only the seeds. Settings {words}"]
    return [f"Held out: settings {words}" + f" Not held out: {wording.some_of(both)}." * bool(both)]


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
    if objective.summary == "steps_to":
        charged = f"all {step:,}" if step else "all its steps"
        measured = (
            f"Measured: the {steps_until(objective)} at an evaluation. A run that never gets "
            f"there counts as {charged}."
        )
    lines = [f"{measured} {wording.better(scale.raw_sign).capitalize()} is better."]
    return lines + [wording.scale_note(scale)] * (scale.kind != "none")


def best_on_each_env(by_env: Mapping[str, Ranking], best: str, who: str, metric: str) -> list[str]:
    """By the mean under any aggregate, and with no test. `who` is what the leader is called."""
    leaders = {env: alone.leader for env, alone in by_env.items() if alone.leader}
    start = "The leader" if who == "the leader" else who
    if len(leaders) > _MOST_ENVS_IN_WORDS:
        won = sum(leader.contender.name == best for leader in leaders.values())
        return [f"{start} has the best mean {metric} on {won} of the {len(leaders)} envs."]
    lines = []
    for env, leader in leaders.items():
        ours, score = by_env[env].by_name[best].mean, f"{metric} {wording.estimate(leader.mean)}"
        if len(leaders) == 1:
            lines.append(f"In raw units, {who} has mean {metric} {wording.estimate(ours)}.")
        elif leader.mean.value == ours.value:
            lines.append(f"Best mean on {env}: {who}, with {score}.")
        else:
            theirs = f"{leader.contender.label}, with {score}"
            lines.append(f"Best mean on {env}: {theirs}. {start} has {wording.number(ours.value)}.")
    return lines


def whole_budgets(ranking: Ranking) -> list[str]:
    """Their true steps to the threshold may be far more."""
    slow = [
        f"{each.at_budget:,} of {each.runs:,} for {each.contender.label}"
        for each in ranking.marked(*COMPARED)
        if each.at_budget
    ]
    return [f"Some runs count as the whole budget: {wording.some_of(slow, 6)}."] if slow else []


def disagreement(ranking: Ranking) -> list[str]:
    """A warning, if the best on a chosen scale trails on some env by more than noise.

    Rare outcomes are not allowed for, so it speaks of these seeds alone.
    """
    rivals = ranking.pairs("tied", "behind")
    if ranking.scale.is_open or not ranking.is_tested or len(ranking.scale.envs) < 2:
        return []
    lost = {
        env: pair.rival.contender.label
        for pair in reversed(rivals)
        for env in pair.envs_lost(ALPHA / 2 / len(rivals))
    }
    ahead = " and ".join(f"{label} on {env}" for env, label in lost.items())
    if len(lost) > 3:
        ahead = f"on {len(lost)} of the {len(ranking.scale.envs)}"
    return [f"The envs disagree on these seeds: the leader trails {ahead}."] if lost else []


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


def reused(record: SweepRecord) -> list[str]:
    whence = Counter(each.origin.sweep for each in record.trials if each.origin)
    trials = f"{whence.total():,} of {wording.count(len(record.trials), 'trial')}"
    return [f"Copied from {wording.listed([*whence])}, and not trained: {trials}."] * bool(whence)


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
        f"This is look {earlier + 1:,}: the sweep changed after a verdict, or reuses trials that "
        "were in one, and every look is another chance of a false winner. So this one is tested "
        f"at {level:.2%}, and the 5% no longer holds: over all looks it is at most {risk:.1%}. "
        "A race (`until`) keeps to 5% however long it runs."
    ]


def without_human_scores(objective: Objective, envs: Sequence[str]) -> list[str]:
    """A warning, if some envs keep the others from being human-normalised."""
    lacking = [env for env in envs if not human_scores_apply(objective.metric, [env])]
    if objective.normalise != "auto" or not 0 < len(lacking) < len(envs):
        return []
    return [
        f"There is no human score for {wording.some_of(lacking)}, so no env is human-normalised."
    ]
