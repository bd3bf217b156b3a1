"""What the gate will say of a sweep, as far as its plan tells before any training."""

from qsweep.ranking.scores.contenders import Contender
from qsweep.ranking.scores.measures import measure_of
from qsweep.ranking.verdict.gate import reasons_against
from qsweep.spec.planning.objective import has_fixed_scale
from qsweep.spec.planning.plan import Plan
from qsweep_algos.metrics import ground_truth


def notes_before_training(plan: Plan) -> list[str]:
    """The plan's own, and then what stands in the way of a verdict."""
    spec, objective = plan.spec, plan.spec.objective
    contenders = {}
    for trial in plan.known_trials:
        label = trial.method or trial.label or trial.config_id
        measure = measure_of(spec, trial.method, objective.metric)
        truth = ground_truth(objective.metric, trial.resolved)
        contenders[label, truth] = Contender(label, label, {}, measure=measure, truth=truth)
    reasons = reasons_against(list(contenders.values()), objective)
    notes = [f"no winner can be named, since {reason.text}" for reason in reasons]
    tested = spec.as_tested
    if (
        objective.normalise == "auto"
        and not has_fixed_scale(tested)
        and plan.size.configurations > 1
    ):
        table = ", ".join(f'"{env.label}": [WORST, BEST]' for env in tested.env[:2])
        units = " and `within` has no units" * bool(spec.until and spec.until.within)
        notes.append(
            f"no scale is fixed, so a winner must be ahead on every env{units}. To weigh the envs, "
            f"write `normalise: {{{table}{', ...' * (len(tested.env) > 2)}}}` under `objective`."
        )
    return plan.notes + notes
