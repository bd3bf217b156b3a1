"""`solve`, `bisim` and `certify`: what is known exactly of an env whose states can be listed."""

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qsweep.cli.options import (
    DEFAULT_STORAGE,
    AsJson,
    Storage,
    SweepName,
    WhichConfig,
    WhichEnv,
    WhichSeed,
)
from qsweep.messages import say
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.errors import InputError

if TYPE_CHECKING:
    from qsweep_algos.mdp import Bisimulation, FiniteMDP

MOST_ROWS = 64
MOST_ACTIONS = 8
MOST_CLASSES = 10

Env = Annotated[
    str, typer.Argument(metavar="ENV", help="A Gymnasium id, module:Id, module:Class or .npz file.")
]
Gamma = Annotated[float, typer.Option(help="The discount, below 1.")]
EnvArgs = Annotated[
    list[str] | None,
    typer.Option("--env-arg", metavar="KEY=VALUE", help="An argument of the env: is_rainy=true."),
]


class Form(StrEnum):
    entropy = "entropy"
    kl = "kl"


class TransitionDistance(StrEnum):
    wasserstein = "wasserstein"
    total_variation = "total_variation"
    energy = "energy"


class Policy(StrEnum):
    optimal = "optimal"
    agent = "agent"
    uniform = "uniform"


def solve(
    env: Env,
    gamma: Gamma = 0.99,
    env_arg: EnvArgs = None,
    temperature: Annotated[float | None, typer.Option(help="Solves for soft values.")] = None,
    form: Annotated[
        Form | None, typer.Option(help="entropy (the default), or kl to the uniform prior.")
    ] = None,
    as_json: AsJson = False,
    action_mask: Annotated[
        bool, typer.Option("--action-mask", help='Allows only what info["action_mask"] does.')
    ] = False,
) -> None:
    """Solves a finite MDP exactly."""
    import numpy as np

    from qsweep_algos.mdp import planning

    if form and temperature is None:
        raise InputError("--form chooses among soft values, so it needs --temperature")
    spec, mdp = _model(env, env_arg, action_mask)
    best = planning.solve(mdp, gamma, temperature, "kl" if form == Form.kl else "entropy")
    policy = best.q.argmax(axis=1)
    if as_json:
        q = np.where(np.isfinite(best.q), best.q.astype(object), None)  # type: ignore[call-overload]
        tables = {"v": best.v.tolist(), "q": q.tolist(), "policy": policy.tolist()}
        print(json.dumps({"value": best.value, **tables}))
        return
    soft = f", {form or Form.entropy} form at temperature {temperature:g}" if temperature else ""
    print(f"{_heading(spec, mdp, gamma)}{soft}")
    print(f"Optimal value from the start distribution: {best.value:.6f}")
    if mdp.time_limit:
        print(f"The time limit of {mdp.time_limit:,} steps plays no part in it.")
    live, shown = np.flatnonzero(mdp.live), range(mdp.actions if mdp.actions <= MOST_ACTIONS else 0)
    print(f"\n{'state':>6} {'V':>11} {'action':>6}", *(f"{f'Q[{a}]':>9}" for a in shown))
    for s in live[: MOST_ROWS if live.size <= MOST_ROWS else 10]:
        print(f"{s:6} {best.v[s]:11.6g} {policy[s]:6}", *(f"{best.q[s, a]:9.4g}" for a in shown))
    if live.size > MOST_ROWS:
        print(f"… and {live.size - 10:,} more live states. --json prints every state.")


def bisim(
    env: Env,
    gamma: Gamma = 0.99,
    env_arg: EnvArgs = None,
    quotient: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Writes the MDP of the classes.")
    ] = None,
    picture: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draws the metric: png, svg or pdf.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Finds the bisimulation metric and classes of a finite MDP of up to 5,000 states."""
    from qsweep_algos.mdp import save_mdp, solve

    for path in filter(None, (quotient, picture)):
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"cannot write {path}: name a file in a folder that exists")
    if picture and picture.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--picture {picture}: the name must end in .png, .svg or .pdf")
    spec, mdp = _model(env, env_arg)
    found = _bisimulate_with_progress(mdp, gamma)
    if as_json:
        print(json.dumps({"metric": found.metric.tolist(), "classes": found.classes.tolist()}))
    else:
        print(_heading(spec, mdp, gamma))
        _print_classes(found)
    try:
        if quotient:
            save_mdp(found.quotient, quotient)
            entry = {"id": "qsweep/Table-v0", "path": str(quotient)}
            limit = {"max_episode_steps": mdp.time_limit} if mdp.time_limit else {}
            say(f"Wrote the quotient. In a sweep file:  env: {json.dumps(entry | limit)}")
        if picture:
            from qsweep.report.figures.distances import bisimulation_figure

            title = f"{spec.label}, γ = {gamma:g}"
            bisimulation_figure(found, solve(mdp, gamma).v, title).savefig(picture, dpi=110)
            say(f"Wrote {picture}")
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from None


def certify(
    name: SweepName,
    config: WhichConfig = None,
    seed: WhichSeed = None,
    env: WhichEnv = None,
    distance: Annotated[
        TransitionDistance, typer.Option(help="Of the transition loss.")
    ] = TransitionDistance.wasserstein,
    policy: Annotated[
        Policy, typer.Option(help="The latent model's optimal one, the agent's, or uniform.")
    ] = Policy.optimal,
    storage: Storage = DEFAULT_STORAGE,
    as_json: AsJson = False,
) -> None:
    """Checks DeepMDP's bounds for a trained model, each beside the truth."""
    from qsweep.policies import certification
    from qsweep.ranking.choice import choose_member
    from qsweep.store.folder import SweepFolder

    record = SweepFolder.open(storage, name).read()
    stored, member = choose_member(record, config, env, seed)
    audited = certification.certify_checkpoint(record, stored, member, distance, policy)
    print(json.dumps(audited.as_data()) if as_json else audited.as_text())


def _model(env: str, pairs: list[str] | None, masked: bool = False) -> tuple[EnvSpec, "FiniteMDP"]:
    from qsweep.spec.file.document import read_document
    from qsweep.spec.user_code.sources import beside
    from qsweep_algos.envs.exact.model import require_model

    for pair in pairs or []:
        if not pair.partition("=")[0].isidentifier() or "=" not in pair:
            raise InputError(f"--env-arg {pair}: write KEY=VALUE, as in is_rainy=true")
    try:  # Values are read as in a sweep file.
        args = read_document({}, [f"args.{pair}" for pair in pairs or []]).data.get("args", {})
    except InputError as error:
        raise InputError(str(error).replace("--set args.", "--env-arg ")) from None
    if env.lower().endswith(".npz"):
        env, args = "qsweep/Table-v0", {"path": env, **args}
    spec = EnvSpec(id=env, args=args)
    with beside(Path.cwd()):
        mdp = require_model(spec.beside(Path()), masked)
    if mdp.start_is_estimated:
        say("The env has no initial_state_distrib, so its start is estimated from resets.")
    return spec, mdp


def _bisimulate_with_progress(mdp: "FiniteMDP", gamma: float) -> "Bisimulation":
    import time

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    from qsweep_algos.mdp import bisimulate

    console, told = Console(stderr=True), time.monotonic()
    columns = (TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Finding the classes", total=None)

        def show(stage: str, share: float) -> None:
            nonlocal told
            bar.update(task, description=stage, completed=min(share, 0.999), total=1)
            if not console.is_terminal and time.monotonic() > told + 2:
                told = time.monotonic()
                say(f"{stage}, {share:.0%}" if 0 < share < 1 else stage)

        return bisimulate(mdp, gamma, show)


def _print_classes(found: "Bisimulation") -> None:
    import numpy as np

    sizes = np.bincount(found.classes)
    print(f"{sizes.size:,} bisimulation class{'es' * (sizes.size > 1)}")
    merged = np.flatnonzero(sizes > 1)
    for label in merged[:MOST_CLASSES]:
        members = np.flatnonzero(found.classes == label)
        more = f" and {members.size - 16:,} more" * (members.size > 16)
        print(f"  class {label}: states {', '.join(map(str, members[:16]))}{more}")
    if merged.size > MOST_CLASSES:
        print(f"  … and {merged.size - MOST_CLASSES:,} more classes of several states")
    if found.metric.any():
        apart = np.where(found.metric > 0, found.metric, np.nan)
        for word, pick in (("Nearest", np.nanargmin), ("Farthest", np.nanargmax)):
            s, t = np.unravel_index(pick(apart), apart.shape)
            print(f"{word} states of different classes: {s} and {t}, at {apart[s, t]:.6g}")


def _heading(spec: EnvSpec, mdp: "FiniteMDP", gamma: float) -> str:
    return f"{spec.label}: {mdp.states:,} states, {mdp.actions:,} actions, γ = {gamma:g}"
