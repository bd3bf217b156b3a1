"""Refuses searches that could not give an honest answer, and says why."""

from qsweep.spec.document import WORDS, Document
from qsweep.spec.model import MAX_POINTS, MAX_TRIALS, Asha, Pbt, SweepSpec
from qsweep.spec.space import Space, flattened
from qsweep_algos.agent import Settings
from qsweep_algos.errors import InputError


def check_search(spec: SweepSpec, space: Space) -> None:
    _check_env_arguments(spec)
    _check_method(spec, space)
    groups = -(-len(spec.seeds) // (spec.seeds_per_trial or len(spec.seeds)))
    trials = space.grid_size * (spec.search.samples or 1) * len(spec.env) * groups
    if trials > MAX_TRIALS:
        raise InputError(f"{trials:,} trials are past the limit of {MAX_TRIALS:,}", ("config",))
    if isinstance(spec.scheduler, Asha | Pbt):
        _check_scheduler(spec, space, groups)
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


def _check_method(spec: SweepSpec, space: Space) -> None:
    search = spec.search
    random = [domain for domain in space.domains if domain.kind != "grid_search"]
    grids = [domain for domain in space.domains if domain.kind == "grid_search"]
    if search.method == "grid":
        if random:
            raise InputError(
                f"a grid cannot cover `{random[0].kind}`. Write `grid_search`, "
                "or add `search: {method: random, samples: 20}`.",
                random[0].place,
            )
        if search.samples:
            raise InputError(
                "a grid takes no `samples`. Set `method: random`.", ("search", "samples")
            )
        return
    if search.samples is None:
        raise InputError(f"a search by {search.method} needs `samples`", ("search",))
    if search.method == "optuna" and grids:
        raise InputError("Optuna picks its own points: write `choice` here", grids[0].place)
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


def _check_scheduler(spec: SweepSpec, space: Space, groups: int) -> None:
    scheduler, key = spec.scheduler, ("scheduler",)
    name = scheduler.kind.upper()
    if len(spec.env) > 1:
        raise InputError(f"{name} would rank trials on different envs against each other", key)
    if groups > 1:
        raise InputError(
            f"{name} must see all of a configuration's seeds: drop `seeds_per_trial`", key
        )
    if isinstance(scheduler, Asha):
        if (scheduler.grace_steps or 0) >= spec.steps:
            raise InputError("`grace_steps` must be below `steps`", key)
        if scheduler.reduction_factor < 1.1:
            raise InputError("`reduction_factor` must be at least 1.1", key)
    elif isinstance(scheduler, Pbt):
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
        if spec.confirm:
            raise InputError(
                "PBT finds a schedule, not a configuration to confirm. "
                "Run the best.yaml that it writes, with fresh seeds.",
                ("confirm",),
            )
        if space.grid_size * (spec.search.samples or 1) < 2:
            raise InputError("PBT needs at least two configurations", key)


def check_mutable(space: Space, settings: Settings) -> None:
    """PBT's result must replay, so it may change only what a schedule can."""
    schedules = settings.schedules()
    for domain in space.domains:
        if domain.name not in schedules or any(type(v) not in (int, float) for v in domain.values):
            raise InputError(
                "PBT can vary only plain numbers for the settings that take a schedule: "
                + (", ".join(schedules) or "this algorithm has none"),
                domain.place,
            )
