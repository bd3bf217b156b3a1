"""What a trial's agent is built from: the one home of that rule, for training and for playback."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from qsweep.spec.file.model import Method, SweepSpec
from qsweep.spec.planning.defaults import with_stored_defaults
from qsweep.spec.trial import Trial
from qsweep_algos.agent import Agent, Settings, Task
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.evaluation import Evaluation
from qsweep_algos.script.settings import ScriptSettings
from qsweep_algos.upgrade import CONVENTIONS


def task_of(
    spec: SweepSpec, env: EnvSpec, seeds: tuple[int, ...], gpu: float = 0.0, folder: Path = Path()
) -> Task:
    evaluation = Evaluation(**spec.evaluation.model_dump(include=set(Evaluation.model_fields)))
    threads = max(1, int(spec.resources.cpu))
    env = env.beside(folder).model_copy(update={"conventions": CONVENTIONS[spec.defaults_of]})
    files = dict.fromkeys(file for name in spec.method_names for file in spec.method(name).files)
    return Task(env, seeds, spec.steps, evaluation, threads, gpu, folder, tuple(files))


def agent_config(method: Method, config: dict[str, Any]) -> dict[str, Any]:
    """A script's settings are its command, with the configuration as the values to fill in."""
    if method.command is None:
        return config
    return script_of(method).model_dump(mode="json") | {"values": config}


def script_of(method: Method) -> ScriptSettings:
    """Without the values of a configuration."""
    metrics = method.metrics or {}
    stated = {name: each for name, each in metrics.items() if not isinstance(each, str)}
    return ScriptSettings(
        command=method.command or (),
        metrics={
            name: each if isinstance(each, str) else each.tag for name, each in metrics.items()
        },
        python=method.python,
        environment=method.environment,
        steps_per_count={name: each.steps_per_count or 1 for name, each in stated.items()},
    )


def stored_config(agent_type: type[Agent], spec: SweepSpec, trial: Trial) -> dict[str, Any]:
    """The trial's `config`, with each default that has changed since at its stored value."""
    if spec.method(trial.method).command:
        return trial.config
    return with_stored_defaults(agent_type.settings_type, trial.config, trial.settings)


def agent_arguments(
    agent_type: type[Agent],
    spec: SweepSpec,
    trial: Trial,
    folder: Path,
    live: Mapping[str, float],
    gpu: float = 0.0,
) -> tuple[Settings, Task]:
    """`live` is what PBT has changed since, by dotted name."""
    config = agent_config(spec.method(trial.method), stored_config(agent_type, spec, trial))
    config |= {name: trial.resolved[name] for name in trial.left_open}
    for name, value in live.items():
        config = _replaced(config, name.split("."), value)
    settings = agent_type.settings_type.from_config(config)
    task = task_of(spec, trial.env, trial.seeds, gpu, folder)
    return settings, replace(task, total_steps=trial.steps or spec.steps)


def _replaced(config: dict[str, Any], path: list[str], value: float) -> dict[str, Any]:
    key, *rest = path
    return {**config, key: _replaced(config[key], rest, value) if rest else value}
