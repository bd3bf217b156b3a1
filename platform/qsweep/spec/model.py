"""The keys of a sweep file."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.evaluation import Evaluation
from qsweep_algos.fields import MAX_SEEDS, Count, Model, Number, Positive, Seeds, Whole, distinct

MAX_TRIALS = 20_000
MAX_POINTS = 2_000
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$"


def _env_list(value: Any) -> Any:
    envs: list[dict[str, Any]] = []
    for env in value if isinstance(value, list | tuple) else [value]:
        if isinstance(env, str):
            envs.append({"id": env})
        elif isinstance(env, dict) and "id" in env:
            envs.append({"id": env["id"], "args": {k: v for k, v in env.items() if k != "id"}})
        else:
            raise ValueError("write an id, {id: ..., argument: ...}, or a list of these")
    return envs


def _short_for(key: str, model: type[Model]) -> BeforeValidator:
    """Lets `search: optuna` stand for `search: {method: optuna}`."""
    return BeforeValidator(
        lambda value: {key: value} if isinstance(value, str) else value,
        json_schema_input_type=str | model,
    )


class Objective(Model):
    metric: str
    mode: Literal["min", "max"] | None = None  # a stored sweep always has one
    summary: Literal["final", "auc"] = "final"  # auc: the mean over env steps, by trapezoids
    # How scores on a list of envs are put on one scale. auto: human on Atari, else range.
    normalise: Literal["auto", "human", "range", "none"] = "auto"


class Search(Model):
    method: Literal["grid", "random", "optuna"] = "grid"
    samples: Annotated[Count, Field(le=MAX_TRIALS)] | None = None
    seed: Whole = 0


class NoScheduler(Model):
    kind: Literal["none"] = "none"


class Asha(Model):
    kind: Literal["asha"]
    grace_steps: Count | None = None
    reduction_factor: Annotated[Number, Field(gt=1)] = 3


class Pbt(Model):
    kind: Literal["pbt"]
    interval_steps: Count | None = None
    quantile: Annotated[Number, Field(gt=0, le=0.5)] = 0.25


class Confirm(Model):
    top: Count = 3
    seeds: Annotated[Count, Field(ge=2, le=MAX_SEEDS)] | None = None  # default: as many again


class Resources(Model):
    """What one trial takes."""

    cpu: Positive = 1
    gpu: Annotated[Number, Field(ge=0, le=1)] = 0


class EvaluationPlan(Evaluation):
    points: Annotated[Count, Field(le=MAX_POINTS)] = 20
    spacing: Literal["linear", "log"] | None = None


_Schedulers = NoScheduler | Asha | Pbt


class SweepSpec(Model):
    name: str = Field(pattern=NAME_PATTERN)
    algorithm: str
    env: Annotated[
        tuple[EnvSpec, ...],
        Field(min_length=1),
        BeforeValidator(
            _env_list, json_schema_input_type=str | dict[str, Any] | list[str | dict[str, Any]]
        ),
        AfterValidator(distinct),
    ]
    seeds: Seeds = tuple(range(5))
    steps: Count
    objective: Annotated[Objective, _short_for("metric", Objective)] = Objective(metric="return")
    config: dict[str, Any] = Field(default_factory=dict)
    search: Annotated[Search, _short_for("method", Search)] = Search()
    scheduler: Annotated[
        _Schedulers,
        Field(discriminator="kind"),
        BeforeValidator(
            lambda value: {"kind": value} if isinstance(value, str) else value,
            json_schema_input_type=Literal["none", "asha", "pbt"] | _Schedulers,
        ),
    ] = NoScheduler()
    confirm: Confirm | None = None
    resources: Resources = Resources()
    evaluation: EvaluationPlan = EvaluationPlan()
    seeds_per_trial: Count | None = None
    max_concurrent: Count | None = None
    time_limit_s: Positive | None = None
    checkpoint_every_s: Positive = 30

    @property
    def confirm_seeds(self) -> int:
        return (self.confirm.seeds or max(2, len(self.seeds))) if self.confirm else 0

    @property
    def most_seeds_per_trial(self) -> int:
        """In any stage."""
        most = max(len(self.seeds), self.confirm_seeds)
        return min(most, self.seeds_per_trial or most)
