"""`run --debug`: one seed of one configuration in this process, unbatched and stored nowhere."""

import bdb
import contextlib
import dataclasses
import shlex
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from qsweep.messages import say
from qsweep.spec.planning.agent_arguments import agent_arguments
from qsweep.spec.planning.plan import Plan, plan_sweep
from qsweep.spec.planning.steps import report_steps
from qsweep.spec.trial import Trial
from qsweep.spec.user_code.sources import beside
from qsweep_algos.deep.debugging import unbatched
from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.script.settings import ScriptSettings


def debug(file: Path, overrides: Iterable[str], method: str | None, config: str | None) -> None:
    """The user's exceptions keep their tracebacks."""
    with unbatched():
        plan = plan_sweep(file, overrides)
        trial = _chosen(plan, method, config)
        agent_type, seed = plan.methods[trial.method].agent_type, trial.seeds[0]
        with beside(plan.folder, reload=False), contextlib.suppress(bdb.BdbQuit):
            settings, task = agent_arguments(agent_type, plan.spec, trial, plan.folder, {})
            task = dataclasses.replace(task, seeds=(seed,))
            if isinstance(settings, ScriptSettings):
                command = shlex.join(settings.arguments(task, Path()))
                raise InputError(f"{trial.title} is a script. Debug it by itself: {command}")
            say(f"Training seed {seed} of {trial.title} here, on the CPU. Nothing is stored.")
            with contextlib.closing(agent_type(settings, task)) as agent:
                steps = [0, *report_steps(plan.spec)]
                for step, more in zip(steps[1:], np.diff(steps).tolist(), strict=True):
                    agent.train(more)
                    values = (f"{k} {np.ravel(v)[0]:.4g}" for k, v in agent.evaluate().items())
                    say(f"step {step:,}: {', '.join(values)}")
                    while agent.notes:
                        say(f"note: {agent.notes.pop(0)}")


def _chosen(plan: Plan, method: str | None, config: str | None) -> Trial:
    """By default the first, on the first env."""
    if method is not None and method not in plan.methods:
        names = list(plan.spec.methods or ())
        hint = suggestion(method, names) if names else "The file has no `methods`."
        raise InputError(f"--method: there is no {method!r}. {hint}")
    own = [trial for trial in plan.known_trials if method in (None, trial.method)]
    if chosen := next((trial for trial in own if config in (None, trial.config_id)), None):
        return chosen
    hint = suggestion(str(config), dict.fromkeys(trial.config_id for trial in own))
    raise InputError(f"--config: there is no {config!r}{f' in {method}' * bool(method)}. {hint}")
