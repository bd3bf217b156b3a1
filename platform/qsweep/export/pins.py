"""A stored sweep as a sweep file that leaves nothing to a default."""

import functools
from pathlib import Path
from typing import Any

from qsweep.spec.file.space import each_whole
from qsweep.spec.planning.agent_arguments import stored_config
from qsweep.spec.trial import Trial
from qsweep.spec.user_code.sources import beside
from qsweep.store.record import Header, SweepRecord
from qsweep_algos.catalog import SCRIPT, agent_class
from qsweep_algos.errors import InputError


def pinned(header: Header, record: SweepRecord, folder: Path) -> dict[str, Any]:
    """Every key of the model comes along. `folder` has the user's modules."""
    spec, data = header.spec, header.model_dump(mode="json")["spec"]
    del data["reuse"]  # Those sweeps are not there, and change no row.
    data["name"] = spec.name_ending("-rerun")
    if spec.seeds == tuple(range(len(spec.seeds))):
        data["seeds"] = len(spec.seeds)
    for name in spec.method_names:
        own = data["methods"][name] if name else data
        trials = [each.trial for each in record.trials if each.trial.method == name]
        if trials and trials[0].algorithm != SCRIPT:
            with beside(folder):
                pins = _pins(record, trials)
            own["config"] = each_whole(own["config"], functools.partial(_with_pins, pins))
        if name:
            data["methods"][name] = _said(own)
    return _said(data)


def _with_pins(pins: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    """`lr` may be another name for a `step_size` that is pinned."""
    return {k: v for k, v in config.items() if k != "lr" or "step_size" not in pins} | pins


def _said(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value not in (None, [], {})}


def _pins(record: SweepRecord, trials: list[Trial]) -> dict[str, Any]:
    """The settings that all of a method's trials share, and that the file did not spell out."""
    kind = agent_class(trials[0].algorithm)
    make, ran, found = kind.settings_type.from_config, {}, []
    for trial in {(trial.config_id, trial.env): trial for trial in trials}.values():
        settings = make(stored_config(kind, record.spec, trial)).model_dump(mode="json")
        ran[trial.config_id] = trial.config, settings
        if record.status == "finished":  # or the env of a later trial may decide otherwise
            settings = settings | {name: trial.resolved[name] for name in trial.left_open}
        found.append(settings)
    given = {name for config, _ in ran.values() for name in make(config).model_fields_set}
    swept = {name.partition(".")[0] for trial in trials for name in trial.swept}
    pins = {
        name: _brief(value)
        for name, value in found[0].items()
        if all(each[name] == value for each in found)
        and (name not in given or (name not in swept and _is_partial(trials[0].config.get(name))))
    }
    settled = {name for trial in trials for name in trial.left_open}
    for config, then in ran.values():
        now = make(config | pins).model_dump(mode="json")
        if lost := [name for name in then.keys() - settled if repr(now[name]) != repr(then[name])]:
            raise InputError(
                f"the default of `{min(lost)}` has changed since this sweep ran, and differed "
                "between its configurations, so no one file repeats them. Give the sweep's own "
                "file to the release that ran it."
            )
    return pins


def _is_partial(given: Any) -> bool:
    """Whether a setting, as written, may have defaults of its own."""
    return isinstance(given, dict) or given is True


def _brief(value: Any) -> Any:
    is_constant = isinstance(value, dict) and value.get("kind") == "constant"
    return value["value"] if is_constant and not value.get("count") else value
