"""Whether a trial of an earlier sweep gave what a planned one would give, and if not, why."""

import contextlib
import functools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qsweep.spec.file.space import brief
from qsweep.spec.planning.agent_arguments import agent_arguments, task_of
from qsweep.spec.trial import Trial
from qsweep.spec.user_code.packages import packages_of
from qsweep.spec.user_code.reads import version_on_disk
from qsweep.spec.user_code.sources import Sources, beside, modules_named
from qsweep.store import upgrade
from qsweep.store.folder import SweepFolder
from qsweep.store.journal import evaluated_at, last_step
from qsweep.store.record import Header, TrialRecord
from qsweep.store.versions import canonical
from qsweep_algos.catalog import SCRIPT, agent_class
from qsweep_algos.errors import InputError

_LIBRARIES = ("numpy", "numba", "torch", "gymnasium", "ale-py", "ray")


@dataclass
class EarlierTrial:
    sweep: SweepFolder
    stored: TrialRecord


def work_of(trial: Trial, settings: dict[str, Any]) -> str:
    """Equal for two ways of writing one configuration on one env. Parts act in their order."""
    order = [[*parts] for n in ("losses", "hooks") if isinstance(parts := settings.get(n), dict)]
    work = [trial.algorithm, trial.env.id, trial.env.args, settings, order]
    return json.dumps(work, sort_keys=True)


class Sameness:
    """`header` is that of the sweep which would take the copies."""

    def __init__(self, header: Header) -> None:
        self._header, self._spec, self._folder = header, header.spec, Path(header.folder)
        self.sources = Sources(header.spec, self._folder)
        self._reads_alike = functools.cache(upgrade.reads_alike)

    def settings_of(self, old: EarlierTrial) -> dict[str, Any]:
        """With those that its release lacked at the values that it would resume with."""
        trial = old.stored.trial
        if old.stored.versions.get("source") != [self._header.provenance["source"]]:
            with contextlib.suppress(InputError), beside(self._folder, reload=False):
                kind = agent_class(trial.algorithm)
                if trial.algorithm == SCRIPT:  # Its method may have another command by now.
                    return kind.settings_type.from_config(trial.resolved).model_dump(mode="json")
                spec = old.sweep.current.spec
                settings, task = agent_arguments(kind, spec, trial, self._folder, {})
                return settings.model_dump(mode="json") | kind.describe(settings, task).resolved
        return trial.resolved

    def obstacle(self, old: EarlierTrial, trial: Trial) -> str | None:
        """Of two trials with one algorithm and env. The seeds are the caller's to compare."""
        checks = (self._protocol, self._settings, self._software, self._files)
        return next((reason for check in checks for reason in check(old, trial)), None)

    def _protocol(self, old: EarlierTrial, trial: Trial) -> Iterator[str]:
        stored, spec, theirs = old.stored, self._spec, old.sweep.current.spec
        last = last_step(spec, trial)
        if trial.phase == "search" and spec.scheduler.kind != "none":
            yield f"{spec.scheduler.kind.upper()} decides here how each trial goes on"
        if stored.lineage:
            yield "PBT bred it there"
        if stored.status != "finished":
            yield "it was pruned there" if stored.status == "pruned" else "it did not finish there"
        if stored.steps[-1] != last:
            yield f"it ran for {stored.steps[-1]:,} steps, not {last:,}"
        if stored.steps.tolist() != evaluated_at(self._header, trial):
            yield "it was evaluated at other steps"
        if trial.phase not in ("search", stored.trial.phase):
            yield "its seeds were not fresh ones there"
        now = task_of(spec, trial.env, trial.seeds, folder=self._folder)
        for header in old.sweep.headers_of(stored):
            then = task_of(header.spec, trial.env, trial.seeds, folder=self._folder)
            if then.evaluation != now.evaluation:
                yield "`evaluation` differs"
            if bool(header.spec.resources.gpu) != bool(spec.resources.gpu):
                yield f"it ran on a {'GPU' if header.spec.resources.gpu else 'CPU'}"
            if then.threads != now.threads:
                yield "it ran with another `resources.cpu`, which changes the rounding"
        if theirs.defaults_of != spec.defaults_of:
            masked = trial.resolved.get("action_mask") is True
            with beside(self._folder, reload=False):
                if trial.algorithm == SCRIPT or not self._reads_alike(now.env, masked):
                    yield f"`defaults_of` is {theirs.defaults_of or 'not set'} there"

    def _settings(self, old: EarlierTrial, trial: Trial) -> Iterator[str]:
        then = self.settings_of(old)
        if work_of(trial, then) != work_of(trial, trial.resolved):
            for name, value in trial.resolved.items():
                if then.get(name) != value:
                    yield f"`{name}` was {brief(then.get(name))}, and is {brief(value)}"
            yield "its settings differ"

    def _software(self, old: EarlierTrial, trial: Trial) -> Iterator[str]:
        ran, now = old.stored.versions, self._header.versions_of(trial.method)
        if ran.get("source") != [now["source"]]:
            imports = modules_named(self._spec, self._folder, [trial])
            if not upgrade.trains_as_released(old.stored, bool(self._spec.resources.gpu), imports):
                yield "another version of qsweep's algorithms ran it"
        if upgrade.lost_replay(old.stored):
            yield "it resumed without RLlib's replay buffer"
        own = self._header.interpreters.get(trial.method or "")
        wanted = own or {name: now[name] for name in _LIBRARIES}
        for name, version in (wanted | packages_of(self._spec, self._folder, [trial])).items():
            if name not in ran:
                yield f"the version of {name} that ran it is not known"
            elif ran[name] != [version]:
                yield f"it ran with {name} {' and '.join(ran[name])}, not {version}"

    def _files(self, old: EarlierTrial, trial: Trial) -> Iterator[str]:
        header, table = old.sweep.current, str(trial.env.args.get("path"))
        if header.tables.get(table) != self._header.tables.get(table):
            yield f"{table} has changed"
        for name, digests in old.stored.code.items():
            if not (now := version_on_disk(self._folder / name)):
                yield f"it used {name}, which is missing here"
            elif len({canonical(header, name, each) for each in (*digests, now.digest)}) > 1:
                yield f"{name} has changed"
        for name in sorted(self.sources.named(trial) - {*old.stored.code, table}):
            yield f"the version of {name} that ran it is not known"
