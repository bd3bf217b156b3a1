"""What a trial's agent is built from: the one home of that rule, for training and for playback."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qsweep.spec.model import Method, SweepSpec
from qsweep.spec.trial import Trial
from qsweep_algos.agent import Agent, Settings, Task
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.evaluation import Evaluation


def task_of(spec: SweepSpec, env: EnvSpec, seeds: tuple[int, ...], gpu: float = 0.0) -> Task:
    evaluation = Evaluation(**spec.evaluation.model_dump(include=set(Evaluation.model_fields)))
    return Task(env, seeds, spec.steps, evaluation, max(1, int(spec.resources.cpu)), gpu)


def agent_config(method: Method, config: dict[str, Any]) -> dict[str, Any]:
    """A script's settings are its command, with the configuration as the values to fill in."""
    if method.command is None:
        return config
    return {"command": list(method.command), "metrics": method.metrics or {}, "values": config}


def changed_defaults(
    settings_type: type[Settings], config: dict[str, Any], stored: dict[str, Any]
) -> dict[str, tuple[Any, Any]]:
    """The settings left to a default that is another now: the stored value, and today's."""
    settings = settings_type.from_config(config)
    now = settings.model_dump(mode="json", exclude=settings.model_fields_set)
    return {
        name: (stored[name], value)
        for name, value in now.items()
        if name in stored and not _covers(value, stored[name])
    }


def kept_defaults(
    settings_type: type[Settings], config: dict[str, Any], stored: dict[str, Any]
) -> dict[str, Any]:
    """What to add to a stored `config`, such that a changed default does not change it."""
    return {name: old for name, (old, _) in changed_defaults(settings_type, config, stored).items()}


def _covers(now: Any, stored: Any) -> bool:
    """Whether they are equal, but for keys that were added since."""
    if isinstance(now, dict) and isinstance(stored, dict):
        return all(key in now and _covers(now[key], value) for key, value in stored.items())
    return repr(now) == repr(stored) or now == stored  # NaN equals NaN here


def agent_arguments(
    agent_type: type[Agent],
    spec: SweepSpec,
    trial: Trial,
    folder: Path,
    live: Mapping[str, float],
    gpu: float = 0.0,
) -> tuple[Settings, Task]:
    """`live` is what PBT has changed since."""
    settings_type = agent_type.settings_type
    config = agent_config(spec.method(trial.method), trial.config)
    kept = kept_defaults(settings_type, config, trial.resolved)
    settings = settings_type.from_config({**kept, **config, **live})
    return settings, task_of(spec, trial.env.beside(folder), trial.seeds, gpu)
