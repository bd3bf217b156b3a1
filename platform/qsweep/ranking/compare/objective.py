"""The one objective and scale by which a comparison judges all its sources."""

from collections.abc import Sequence
from typing import Literal

from qsweep.ranking.text import notes, wording
from qsweep.ranking.text.notes import metric_name
from qsweep.spec.file.model import Objective
from qsweep.spec.planning.objective import check_direction
from qsweep.stats.samples import Aggregate
from qsweep.store.record import SweepRecord
from qsweep_algos.envs.atari.scores import human_scores_apply
from qsweep_algos.errors import InputError, suggestion

_NOT_ATARI = "human normalisation needs returns on Atari games, such as ALE/Pong-v5"


def shared_objective(
    records: Sequence[SweepRecord], metric: str | None, mode: Literal["min", "max"] | None
) -> Objective:
    if not records:
        return Objective(metric=metric or "score", mode=mode or "max")
    own = [record.spec.objective for record in records]
    if metric is None:
        if len({repr(each.scoring) for each in own}) > 1:
            aims = ", ".join(f"{r.spec.name} has {_aim(r.spec.objective)}" for r in records)
            raise InputError(f"the sweeps' objectives differ: {aims}. Choose one with --metric.")
        return own[0].model_copy(update={"mode": mode or own[0].mode})
    for record in records:
        if metric not in record.metrics:
            hint = suggestion(metric, record.metrics)
            raise InputError(f"{record.spec.name} has no metric {metric!r}. {hint}")
    if (mode := mode or records[0].metrics[metric].mode) is None:
        raise InputError(f"say whether more {metric} is better, with --mode max or --mode min")
    return Objective(metric=metric, mode=mode)


def _aim(objective: Objective) -> str:
    return (
        notes.steps_until(objective) if objective.summary == "steps_to" else metric_name(objective)
    )


def shared_aggregate(records: Sequence[SweepRecord], objective: Objective) -> Aggregate | None:
    own = (record.spec.objective for record in records)
    asked = {each.aggregate for each in own if each.metric == objective.metric and each.aggregate}
    if len(asked) > 1:
        raise InputError("the sweeps' aggregates differ. Choose one with --aggregate.")
    return next(iter(asked), None)


def with_scale(objective: Objective, envs: list[str], records: Sequence[SweepRecord]) -> Objective:
    """`auto` is the sweeps' own table, or else human even on one game, as papers have it."""
    is_atari = human_scores_apply(objective.metric, envs) and objective.summary != "steps_to"
    if objective.normalise == "human" and not is_atari:
        lacking = [env for env in envs if not human_scores_apply(objective.metric, [env])]
        raise InputError(
            f"{_NOT_ATARI}, and there is no human score for {wording.some_of(lacking)}"
        )
    if isinstance(table := objective.normalise, dict):
        if lacking := [env for env in envs if env not in table]:
            raise InputError(f"--normalise has no entry for {wording.some_of(lacking)}")
        check_direction({env: table[env] for env in envs})
    if objective.normalise != "auto":
        return objective
    own = [r.spec.objective for r in records if has_same_units(r.spec.objective, objective)]
    scales = [each.normalise for each in own if each.normalise not in ("auto", "human")]
    chosen = [{env: s[env] for env in envs} if isinstance(s, dict) else s for s in scales]
    if chosen and all(scale == chosen[0] for scale in chosen):
        return objective.model_copy(update={"normalise": chosen[0]})
    return objective.model_copy(update={"normalise": "human"}) if is_atari else objective


def has_same_units(own: Objective, other: Objective) -> bool:
    return (own.metric, own.threshold) == (other.metric, other.threshold)
