"""The keys of a sweep file."""

import json
import math
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from qsweep.spec.file.envs import Envs
from qsweep.spec.file.race import Until
from qsweep_algos.catalog import SCRIPT
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.evaluation import Evaluation
from qsweep_algos.fields import MAX_SEEDS, Count, Model, Number, Positive, Seeds, Whole
from qsweep_algos.script.settings import with_whole_numbers
from qsweep_algos.upgrade import CONVENTIONS

MAX_TRIALS = 20_000
MAX_POINTS = 2_000
_LONGEST_NAME = 100
NAME_PATTERN = rf"^[A-Za-z0-9][A-Za-z0-9._-]{{0,{_LONGEST_NAME - 1}}}$"


def _short_for(key: str, model: type[Model]) -> BeforeValidator:
    """Lets `search: optuna` stand for `search: {method: optuna}`."""
    return BeforeValidator(
        lambda value: {key: value} if isinstance(value, str) else value,
        json_schema_input_type=str | model,
    )


def _is_pair(ends: Any) -> Any:
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        raise ValueError("write two numbers: the scores that count as 0 and as 1")
    return ends


def _is_scale(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] == ends[1]:
        raise ValueError("the scores that count as 0 and as 1 must differ")
    return ends


_Scale = Annotated[tuple[Number, Number], BeforeValidator(_is_pair), AfterValidator(_is_scale)]
_Normalise = Annotated[
    Annotated[Literal["auto", "human", "range", "none"], Tag("name")]
    | Annotated[dict[str, _Scale], Tag("table")],
    Discriminator(lambda value: "table" if isinstance(value, dict) else "name"),
]
_Threshold = Annotated[
    Annotated[Number, Tag("name")] | Annotated[dict[str, Number], Tag("table")],
    Discriminator(lambda value: "table" if isinstance(value, dict) else "name"),
]


class Objective(Model):
    metric: str = "return"
    mode: Literal["min", "max"] | None = None  # a stored sweep always has one
    # auc: the mean over env steps, by trapezoids. steps_to: the first step at the `threshold`.
    summary: Literal["final", "auc", "steps_to"] = "final"
    threshold: _Threshold | None = None  # Once planned, a table's keys are the envs' labels.
    # What ranks, over seeds and envs. By default the mean, but the IQM on several Atari games.
    aggregate: Literal["mean", "iqm"] | None = None
    # How scores on a list of envs are put on one scale. auto: human on Atari, else range.
    # A table has, for each env, the scores that count as 0 and as 1. Once planned, its keys are
    # the envs' labels.
    normalise: _Normalise = "auto"

    @model_validator(mode="after")
    def _threshold_goes_with_steps(self) -> Self:
        if (self.summary == "steps_to") != (self.threshold is not None):
            raise ValueError("write `summary: steps_to` and a `threshold` together")
        return self

    @property
    def sign(self) -> int:
        """1 if a higher score is better, else −1. `mode` is of the metric, not of its summary."""
        return -1 if self.mode == "min" or self.summary == "steps_to" else 1

    @property
    def scoring(self) -> tuple[Any, ...]:
        """All that decides a run's own score."""
        return self.metric, self.mode, self.summary, self.threshold

    def on(self, env: str) -> "Objective":
        """With this env's own threshold."""
        if not isinstance(self.threshold, dict):
            return self
        return self.model_copy(update={"threshold": self.threshold.get(env, math.nan)})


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


class HeldOut(Model):
    """Where and for how long the fresh seeds run, if not as in the search."""

    env: Envs | None = None
    steps: Count | None = None

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if not (self.env or self.steps):
            raise ValueError("give it an `env`, or `steps`, or both")
        return self


def _bytes_of(size: Any) -> int:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([MGT])(i?)B?", str(size))
    if not found or not float(found[1]):
        raise ValueError(f"write a size with its unit, such as 8GB or 512MiB, not {size!r:.60}")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** (2 + "MGT".index(found[2])))


def _is_size(size: Any) -> Any:
    _bytes_of(size)
    return size


class Resources(Model):
    """What one trial takes."""

    cpu: Positive = 1
    gpu: Annotated[Number, Field(ge=0, le=1)] = 0
    memory: Annotated[str, BeforeValidator(_is_size)] | None = None

    @property
    def memory_bytes(self) -> int:
        return _bytes_of(self.memory) if self.memory else 0


class EvaluationPlan(Evaluation):
    points: Annotated[Count, Field(le=MAX_POINTS)] = 20
    spacing: Literal["linear", "log"] | None = None


def _arguments(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError('no shell reads it, so write a list: [python, train.py, --seed, "{seed}"]')
    if not isinstance(value, list | tuple):
        return value
    for item in value:
        if isinstance(item, dict) and list(item.values()) == [None]:
            raise ValueError(f'YAML reads braces as a mapping. Write "{{{next(iter(item))}}}"')
        if isinstance(item, dict) and len(item) == 1 and "|" in str(*item.values()):
            ((name, flags),) = item.items()
            raise ValueError(f'YAML reads braces as a mapping. Write "{{{name}: {flags}}}"')
        if not isinstance(item, str | int | float):
            raise ValueError(
                f"an argument is text or a number, not {item!r:.60}. "
                'To sweep a value, put it under `config`, and write "{its_name}" here'
            )
    return [item if isinstance(item, str) else json.dumps(item) for item in value]


_Command = Annotated[
    tuple[str, ...],
    Field(min_length=1),
    BeforeValidator(_arguments, json_schema_input_type=list[str | float | bool]),
]
_Files = Annotated[
    tuple[str, ...],
    BeforeValidator(
        lambda value: [value] if isinstance(value, str) else value or (),
        json_schema_input_type=str | list[str],
    ),
]
_Variable = Annotated[
    str,
    BeforeValidator(
        lambda value: (
            json.dumps(with_whole_numbers(value)) if isinstance(value, int | float) else value
        ),
        json_schema_input_type=str | float | bool,
    ),
]
_Config = Annotated[dict[str, Any], BeforeValidator(lambda value: {} if value is None else value)]


class ScriptMetric(Model):
    """A script's name for a metric, with what it measures."""

    tag: str
    episodes: Literal["training", "evaluation"] | None = None
    steps_per_count: Positive | None = None  # the env steps to each step that it reports


_Tag = Annotated[
    Annotated[str, Tag("name")] | Annotated[ScriptMetric, Tag("table")],
    Discriminator(lambda value: "table" if isinstance(value, dict | ScriptMetric) else "name"),
]


def _as_run(metric: str | ScriptMetric) -> str | ScriptMetric:
    """Without what changes no trial."""
    if isinstance(metric, str):
        return metric
    return metric.model_copy(update={"episodes": None}) if metric.steps_per_count else metric.tag


class Method(Model):
    """An algorithm or a script, with a search space of its own."""

    algorithm: str | None = None
    config: _Config = Field(default_factory=dict)
    command: _Command | None = None
    metrics: dict[str, _Tag] | None = None  # our name: the script's
    python: str | None = None  # the script's own interpreter
    environment: dict[str, _Variable] = Field(default={})
    files: _Files = ()  # or folders, to be copied into the sweep and sent to a cluster


_AS_METHODS = "`methods: {A: {algorithm: TabularQ}, B: {algorithm: SoftQ}}`"


def _one_algorithm(value: Any) -> Any:
    if isinstance(value, list | dict):
        raise ValueError(f"takes one name. To compare several, write {_AS_METHODS}")
    return value


def _named_methods(value: Any) -> Any:
    if not isinstance(value, dict):
        raise ValueError(f"give each a name, as in {_AS_METHODS}")
    for name, method in value.items():
        for key in method if isinstance(method, dict) else ():
            if key in SweepSpec.model_fields.keys() - Method.model_fields.keys():
                raise ValueError(f"{name} cannot have its own `{key}`: all methods share the top's")
        if not re.fullmatch(r"\S(.{0,58}\S)?", name) or not name.isprintable():
            raise ValueError(f"a method's name is 1 to 60 characters on one line, not {name!r:.80}")
        if re.fullmatch(r"c\d{3,}", name):
            raise ValueError(f"{name!r} looks like a configuration's id: choose another name")
    return {name: {} if method is None else method for name, method in value.items()}


_Methods = Annotated[
    dict[str, Method],
    Field(min_length=1),
    BeforeValidator(_named_methods, json_schema_input_type=dict[str, Method | None]),
]
_Schedulers = NoScheduler | Asha | Pbt


class SweepSpec(Model):
    name: str = Field(pattern=NAME_PATTERN)
    # For the methods that name none: see `method`.
    algorithm: Annotated[str | None, BeforeValidator(_one_algorithm)] = None
    command: _Command | None = None
    metrics: dict[str, _Tag] | None = None
    python: str | None = None
    environment: dict[str, _Variable] = Field(default={})
    files: _Files = ()  # of every method
    methods: _Methods | None = None
    env: Envs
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
    until: Until | None = None
    reuse: _Files = ()  # earlier sweeps, whose equal trials are copied and not trained
    test: HeldOut | None = None
    baseline: str | None = None  # the method that the others are set against
    resources: Resources = Resources()
    evaluation: EvaluationPlan = EvaluationPlan()
    seeds_per_trial: Count | None = None
    max_concurrent: Count | None = None
    max_pack: Count | None = None
    time_limit_s: Positive | None = None
    checkpoint_every_s: Positive = 30
    defaults_of: Literal["0.2.0"] | None = None  # the release whose `Conventions` it keeps

    @model_validator(mode="before")
    @classmethod
    def _whole_numbers_in_commands(cls, data: Any) -> Any:
        def rewritten(keys: Any) -> Any:
            has_command = isinstance(keys, dict) and "command" in keys
            return keys | {"command": with_whole_numbers(keys["command"])} if has_command else keys

        release = data.get("defaults_of") if isinstance(data, dict) else None
        if release and not CONVENTIONS.get(str(release), CONVENTIONS[None]).whole_numbers:
            return data
        if isinstance(data, dict) and isinstance(methods := data.get("methods"), dict):
            data = data | {"methods": {name: rewritten(own) for name, own in methods.items()}}
        return rewritten(data)

    @property
    def method_names(self) -> list[str | None]:
        """A file without `methods` has one, which has no name."""
        return [*self.methods] if self.methods else [None]

    def name_ending(self, suffix: str) -> str:
        """For a sweep that is made from this one, and no longer than a name may be."""
        return self.name[: _LONGEST_NAME - len(suffix)] + suffix

    def method(self, name: str | None) -> Method:
        """With the top level's algorithm or script if it has neither, and with its `files`.

        `config` is only its own.
        """
        own = (self.methods or {}).get(name or "") or Method()
        source = own if own.algorithm or own.command else self
        named = own.metrics or self.metrics or {self.objective.metric: self.objective.metric}
        tags = {ours: _as_run(theirs) for ours, theirs in named.items()}
        return Method.model_construct(
            algorithm=SCRIPT if source.command else source.algorithm,
            config=own.config,
            command=source.command,
            metrics=tags if source.command else None,
            python=(own.python or self.python) if source.command else None,
            environment=self.environment | own.environment if source.command else {},
            files=(*self.files, *own.files),
        )

    def stated_episodes(self, name: str | None, metric: str) -> str | None:
        """What a script's metric measures. It changes no trial, so `method` leaves it out."""
        own = (self.methods or {}).get(name or "") or Method()
        return getattr((own.metrics or self.metrics or {}).get(metric), "episodes", None)

    @property
    def algorithms(self) -> list[str]:
        """Those of all methods, each once."""
        return list(dict.fromkeys(str(self.method(name).algorithm) for name in self.method_names))

    @property
    def confirm_seeds(self) -> int:
        """The fresh seeds on which the leaders, or the best of each method, are run again."""
        if not (self.confirm or self.test) and len(self.method_names) == 1:
            return 0
        return (self.confirm and self.confirm.seeds) or max(2, len(self.seeds))

    @property
    def confirm_top(self) -> int:
        """How many leaders those are, without `methods`. A race takes the place of the default."""
        return (self.confirm or Confirm()).top * bool(
            self.confirm or (self.test and not self.until)
        )

    @property
    def as_tested(self) -> "SweepSpec":
        """With the envs and steps of the fresh seeds."""
        if not (test := self.test):
            return self
        own = {"env": test.env or self.env, "steps": test.steps or self.steps}
        return self.model_copy(update=own | {"scheduler": NoScheduler()})

    @property
    def every_env(self) -> tuple[EnvSpec, ...]:
        return tuple(dict.fromkeys((*self.env, *self.as_tested.env)))

    def group_size(self, method: str | None) -> int | None:
        """The most seeds in a trial. A script's has one, so a rerun repeats no finished seed."""
        return 1 if self.method(method).command else self.seeds_per_trial

    def trials_per_configuration(self, method: str | None = None) -> int:
        """In the search."""
        return len(self.env) * -(-len(self.seeds) // (self.group_size(method) or len(self.seeds)))

    @property
    def most_seeds_per_trial(self) -> int:
        """In any stage."""
        most = max(len(self.seeds), self.confirm_seeds)
        return min(most, self.seeds_per_trial or most)
