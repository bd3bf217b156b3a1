"""Refuses searches that could not give an honest answer, and says why."""

from collections.abc import Callable, Iterable, Iterator

from qsweep.spec.file.document import WORDS, Document
from qsweep.spec.file.envs import lookalikes
from qsweep.spec.file.model import MAX_POINTS, MAX_TRIALS, Asha, Method, Pbt, SweepSpec
from qsweep.spec.file.space import RANGES, Point
from qsweep.spec.planning.methods import MethodPlan
from qsweep.spec.planning.objective import has_fixed_scale
from qsweep.spec.planning.size import Size
from qsweep_algos.catalog import AGENTS, SCRIPT
from qsweep_algos.errors import InputError, KeyPath, suggestion
from qsweep_algos.validation import validated

_SIZING = ("seeds", "env", "config", "methods", "search", "confirm", "until", "test")
_OF_SCRIPTS = {
    "metrics": "names what a `command` reports",
    "python": "names the interpreter of a `command`",
    "environment": "holds the variables of a `command`. The task to train on is `env`",
}
_NO_SCALE = (
    "{} needs one score for each configuration, and scores on different envs have no common "
    "scale until all have run. Write, for each env, the scores that count as 0 and as 1: "
    "`objective: {{metric: {}, normalise: {{{}: [0, 1], ...}}}}`. Atari has the human scale."
)


def check_methods(spec: SweepSpec) -> None:
    """That each runs one thing: an algorithm or a script."""
    if spec.algorithm and spec.command:
        raise InputError("give `algorithm` or `command`, not both", ("command",))
    if spec.algorithm == SCRIPT:
        raise InputError("for a script, write `command` in place of `algorithm`", ("algorithm",))
    for name, own in (spec.methods or {}).items():
        key: KeyPath = ("methods", name)
        if own.algorithm == SCRIPT:
            raise InputError("for a script, write `command` in place of `algorithm`", key)
        if own.algorithm and own.command:
            raise InputError(f"method {name}: give `algorithm` or `command`, not both", key)
        if spec.method(name).algorithm is None:
            raise InputError(
                f"method {name} needs an `algorithm` or a `command`, its own or at the top", key
            )
        if not spec.method(name).command:
            _refuse_script_keys(own, key)
    if not (spec.methods or spec.algorithm or spec.command):
        raise InputError("`algorithm` is missing")
    if not any(spec.method(name).command for name in spec.method_names):
        _refuse_script_keys(spec, ())
    if spec.baseline is not None and len(spec.method_names) < 2:
        raise InputError("`baseline` names one of several `methods`", ("baseline",))
    if spec.baseline is not None and spec.baseline not in spec.method_names:
        hint = suggestion(spec.baseline, spec.methods or ())
        raise InputError(f"no method is named {spec.baseline!r}. {hint}", ("baseline",))


def _refuse_script_keys(keys: Method | SweepSpec, place: KeyPath) -> None:
    for key, meaning in _OF_SCRIPTS.items():
        if getattr(keys, key):
            raise InputError(f"`{key}` {meaning}", (*place, key))


def doubts_on_methods(methods: Iterable[MethodPlan], points: list[Point]) -> Iterator[str]:
    """A method's name is only a label, so one that lacks its settings would pass for another."""
    first_with: dict[tuple[str, frozenset[str]], str] = {}
    for method in methods:
        if not (name := method.name):
            continue
        if name in AGENTS and name != method.algorithm and not method.method.command:
            yield f"the method {name} runs {method.algorithm}. Is `algorithm: {name}` missing?"
        work = frozenset(method.identity(point) for point in points if point.method == name)
        if work and (twin := first_with.setdefault((method.algorithm, work), name)) != name:
            yield f"the methods {twin} and {name} have the same algorithm and settings"


def check_search(spec: SweepSpec, methods: list[MethodPlan]) -> None:
    _check_env_arguments(spec)
    for method in methods:
        is_told = "env" in method.placeholders or len({e.id for e in spec.every_env}) == 1
        if method.method.command and not is_told:
            message = 'the script would train on one env under several names: give it "{env}"'
            raise method.located(InputError(message, ("command",)))
        is_told = "steps" in method.placeholders or spec.as_tested.steps == spec.steps
        if method.method.command and not is_told:
            message = 'the script would not know that `test` has other steps: give it "{steps}"'
            raise method.located(InputError(message, ("command",)))
    _check_sampling(spec, methods)
    configurations = _configurations(methods)
    trials = sum(_configurations([m]) * spec.trials_per_configuration(m.name) for m in methods)
    if trials > MAX_TRIALS:
        raise InputError(f"{trials:,} trials are past the limit of {MAX_TRIALS:,}", ("config",))
    if isinstance(spec.scheduler, Asha | Pbt):
        _check_scheduler(spec, methods, configurations)
    if spec.until and configurations < 2 and len(methods) < 2:
        message = "`until` needs at least two configurations or methods to race"
        raise InputError(message, ("until",))
    if spec.resources.cpu > 1 and spec.resources.cpu != int(spec.resources.cpu):
        raise InputError("above 1, `cpu` must be a whole number", ("resources", "cpu"))


def _configurations(methods: list[MethodPlan]) -> int:
    """At most, since some may come up twice."""
    return sum(method.space.grid_size * method.samples for method in methods)


def check_size(
    spec: SweepSpec, methods: list[MethodPlan], stored: Callable[[], Document | None]
) -> None:
    try:
        Size(spec, _configurations(methods)).check()
    except InputError:
        before = stored()
        old = before and validated(SweepSpec, before.data)
        if not old or any(getattr(old, key) != getattr(spec, key) for key in _SIZING):
            raise


def check_spelling(source: Document) -> None:
    """An env would take the text "no" for true, and run without a word."""
    for path, word in source.unquoted.items():
        # An entry of a list is left alone, unless the list is of options or of wrappers.
        own = path[1:] if path[:2] == ("test", "env") else path
        lists = {own[at - 1] for at in range(2, len(own)) if isinstance(own[at], int)}
        names = [key for key in own[1:] if isinstance(key, str) and key != "grid_search"]
        if own[0] == "env" and names and lists <= {"grid_search", "wrappers"}:
            raise InputError(
                f"{names[-1]}: {word!r} is text in YAML 1.2. Write {WORDS[word.lower()]}, "
                "or put it in quotes if text is meant.",
                path,
            )


def _check_env_arguments(spec: SweepSpec) -> None:
    for env in spec.every_env:
        for name, kind in lookalikes(env.args):
            if kind not in RANGES:  # Those may be the env's own words, and get a note.
                raise InputError(
                    f"{name}: write `grid_search` for `{kind}`, which makes an env of each value. "
                    "An env is a task to run every configuration on, never something to optimise.",
                    ("env", name) if env in spec.env else ("test", "env", name),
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
        is_optunas = method.is_adaptive or (search.method == "optuna" and not random)
        if is_optunas and domain.kind == "grid_search":
            message = "Optuna picks its own points: write `choice` here"
            raise method.located(InputError(message, domain.place))
    if not random:
        raise InputError(
            "there is nothing to sample: no `choice`, `uniform`, `loguniform` or `randint`",
            ("search",),
        )
    if search.method == "optuna":
        _check_scale(spec, "Optuna", ("search",))


def _check_scale(spec: SweepSpec, judge: str, key: KeyPath) -> None:
    if not has_fixed_scale(spec):
        raise InputError(_NO_SCALE.format(judge, spec.objective.metric, spec.env[0].id), key)


def _check_scheduler(spec: SweepSpec, methods: list[MethodPlan], configurations: int) -> None:
    scheduler, key = spec.scheduler, ("scheduler",)
    name = scheduler.kind.upper()
    if any(method.method.command for method in methods):
        raise InputError(f"{name} would have to pause a script, which a `command` cannot be", key)
    if isinstance(scheduler, Asha):
        _check_scale(spec, name, key)
        if (scheduler.grace_steps or 0) >= spec.steps:
            raise InputError("`grace_steps` must be below `steps`", key)
        if scheduler.reduction_factor < 1.1:
            raise InputError("`reduction_factor` must be at least 1.1", key)
    elif isinstance(scheduler, Pbt):
        if len(spec.env) > 1:
            raise InputError("PBT would copy weights between trials on different envs", key)
        if spec.trials_per_configuration() > 1:
            message = "PBT must see all of a configuration's seeds: drop `seeds_per_trial`"
            raise InputError(message, key)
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
        if spec.objective.summary != "final":
            raise InputError(
                "a PBT member's curve mixes several lineages: use `summary: final`", key
            )
        if spec.confirm or spec.until or spec.test:
            raise InputError(
                "PBT finds a schedule, not a configuration to confirm or race. "
                "Run the best.yaml that it writes, with fresh seeds.",
                ("confirm" if spec.confirm else "until" if spec.until else "test",),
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
