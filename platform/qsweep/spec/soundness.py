"""Refuses searches that could not give an honest answer, and says why."""

from qsweep.spec.document import WORDS, Document
from qsweep.spec.methods import MethodPlan
from qsweep.spec.model import MAX_POINTS, MAX_TRIALS, Asha, Pbt, SweepSpec
from qsweep.spec.space import Point, flattened
from qsweep_algos.errors import InputError, KeyPath


def check_methods(spec: SweepSpec) -> None:
    """That each runs one thing: an algorithm or a script."""
    if spec.algorithm and spec.command:
        raise InputError("give `algorithm` or `command`, not both", ("command",))
    for name, own in (spec.methods or {}).items():
        key: KeyPath = ("methods", name)
        if own.algorithm and own.command:
            raise InputError(f"method {name}: give `algorithm` or `command`, not both", key)
        if spec.method(name).algorithm is None:
            raise InputError(
                f"method {name} needs an `algorithm` or a `command`, its own or at the top", key
            )
        if own.metrics and not spec.method(name).command:
            raise InputError("`metrics` names what a `command` reports", (*key, "metrics"))
    if not (spec.methods or spec.algorithm or spec.command):
        raise InputError("`algorithm` is missing")
    if spec.metrics and not any(spec.method(name).command for name in spec.method_names):
        raise InputError("`metrics` names what a `command` reports", ("metrics",))


def check_search(spec: SweepSpec, methods: list[MethodPlan]) -> None:
    _check_env_arguments(spec)
    _check_sampling(spec, methods)
    configurations = sum(method.space.grid_size * method.samples for method in methods)
    trials = configurations * spec.trials_per_configuration
    if trials > MAX_TRIALS:
        raise InputError(f"{trials:,} trials are past the limit of {MAX_TRIALS:,}", ("config",))
    if isinstance(spec.scheduler, Asha | Pbt):
        _check_scheduler(spec, methods, configurations)
    if spec.resources.cpu > 1 and spec.resources.cpu != int(spec.resources.cpu):
        raise InputError("above 1, `cpu` must be a whole number", ("resources", "cpu"))


def check_spelling(source: Document) -> None:
    """An env would take the text "no" for true, and run without a word."""
    for path, word in source.unquoted.items():
        if path[0] == "env" and all(isinstance(key, str) for key in path[2:]) and path[1:]:
            raise InputError(
                f"{path[-1]}: {word!r} is text in YAML 1.2. Write {WORDS[word.lower()]}, "
                "or put it in quotes if text is meant.",
                path,
            )


def _check_env_arguments(spec: SweepSpec) -> None:
    for env in spec.env:
        for key in flattened(env.args):
            if key.rsplit(".", 1)[-1] in ("grid_search", "choice"):
                raise InputError(
                    "domains belong under `config`. For several envs, list them.", ("env",)
                )


def _check_sampling(spec: SweepSpec, methods: list[MethodPlan]) -> None:
    search = spec.search
    domains = [(method, domain) for method in methods for domain in method.space.domains]
    random = [(method, domain) for method, domain in domains if domain.kind != "grid_search"]
    if search.method == "grid":
        for method, domain in random:
            message = (
                f"a grid cannot cover `{domain.kind}`. Write `grid_search`, "
                "or add `search: {method: random, samples: 20}`."
            )
            raise method.located(InputError(message, domain.place))
        if search.samples:
            raise InputError(
                "a grid takes no `samples`. Set `method: random`.", ("search", "samples")
            )
        return
    if search.samples is None:
        raise InputError(f"a search by {search.method} needs `samples`", ("search",))
    for method, domain in domains:
        if search.method == "optuna" and domain.kind == "grid_search":
            message = "Optuna picks its own points: write `choice` here"
            raise method.located(InputError(message, domain.place))
    if not random:
        raise InputError(
            "there is nothing to sample: no `choice`, `uniform`, `loguniform` or `randint`",
            ("search",),
        )
    if search.method == "optuna" and len(spec.env) > 1:
        raise InputError(
            "Optuna needs one score for each configuration, and scores on several envs have no "
            "common scale until all have run. Use `method: random`, or one env.",
            ("search",),
        )


def _check_scheduler(spec: SweepSpec, methods: list[MethodPlan], configurations: int) -> None:
    scheduler, key = spec.scheduler, ("scheduler",)
    name = scheduler.kind.upper()
    if any(method.method.command for method in methods):
        raise InputError(f"{name} would have to pause a script, which a `command` cannot be", key)
    if len(spec.env) > 1:
        raise InputError(f"{name} would rank trials on different envs against each other", key)
    if spec.trials_per_configuration > 1:
        raise InputError(
            f"{name} must see all of a configuration's seeds: drop `seeds_per_trial`", key
        )
    if isinstance(scheduler, Asha):
        if (scheduler.grace_steps or 0) >= spec.steps:
            raise InputError("`grace_steps` must be below `steps`", key)
        if scheduler.reduction_factor < 1.1:
            raise InputError("`reduction_factor` must be at least 1.1", key)
    elif isinstance(scheduler, Pbt):
        if spec.methods:
            raise InputError(
                "PBT finds a schedule, which `methods` cannot compare on fresh seeds. Run it "
                "alone, and make the `config` of the best.yaml that it writes a method.",
                key,
            )
        if not spec.steps / MAX_POINTS <= (scheduler.interval_steps or 0) < spec.steps:
            raise InputError(
                f"`interval_steps` must cut `steps` into 2 to {MAX_POINTS:,} rounds", key
            )
        if spec.search.method == "optuna":
            raise InputError(
                "PBT changes settings midway, so Optuna would learn from false ones", key
            )
        if spec.objective.summary == "auc":
            raise InputError(
                "a PBT member's curve mixes several lineages: use `summary: final`", key
            )
        if spec.confirm or spec.until:
            raise InputError(
                "PBT finds a schedule, not a configuration to confirm or race. "
                "Run the best.yaml that it writes, with fresh seeds.",
                ("confirm" if spec.confirm else "until",),
            )
        if configurations < 2:
            raise InputError("PBT needs at least two configurations", key)


def check_mutable(method: MethodPlan, point: Point) -> None:
    """PBT's result must replay, so it may change only what a schedule can."""
    schedules = method.settings(point).schedules()
    for domain in method.space.domains:
        if domain.name not in schedules or any(type(v) not in (int, float) for v in domain.values):
            names = ", ".join(schedules) or "this algorithm has none"
            message = "PBT can vary only plain numbers for the settings that take a schedule"
            raise method.located(InputError(f"{message}: {names}", domain.place))
