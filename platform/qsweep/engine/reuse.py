"""`reuse`: copies into a sweep the finished trials of earlier ones that it would only repeat."""

import contextlib
import functools
import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from qsweep.engine.sameness import EarlierTrial, Sameness, work_of
from qsweep.ranking.text.wording import count, listed, some_of
from qsweep.spec.file.model import SweepSpec
from qsweep.spec.trial import Trial
from qsweep.spec.user_code.reads import Version, version_on_disk
from qsweep.store import versions
from qsweep.store.attempt import Attempt
from qsweep.store.folder import SweepFolder
from qsweep.store.record import Header, Origin, SweepRecord, entrants_left_behind
from qsweep_algos.errors import InputError

_MOST_REASONS = 8


def earlier_sweeps(spec: SweepSpec, folder: SweepFolder, beside: Path) -> list[SweepFolder]:
    """One that the stored sweep already names may have been removed since."""
    found = []
    for index, name in enumerate(spec.reuse):
        is_path = "/" in name and "://" not in name
        try:
            given = beside / Path(name).expanduser() if is_path else name
            found.append(SweepFolder.open(folder.storage.location, given))
            if found[-1].files.location == folder.files.location:
                raise InputError(f"{name} is this sweep itself. Give this one another `name`")
        except InputError as error:
            if not folder.header or name not in folder.current.spec.reuse:
                raise InputError(f"reuse: {error}", ("reuse", index)) from None
    return found


class Reuse:
    """Only reads the earlier sweeps. A copy that is cut short is made again at the next start."""

    def __init__(
        self, folder: SweepFolder, header: Header, is_stopped: Callable[[], bool] = bool
    ) -> None:
        self._folder, self._header, self._is_stopped = folder, header, is_stopped
        self._sweeps = earlier_sweeps(header.spec, folder, Path(header.folder))
        self._sameness = Sameness(header)
        self._found: dict[str, EarlierTrial] = {}  # by the trial that it serves
        self._missed: dict[str, tuple[str, str]] = {}  # by trial: the sweep, and the reason

    @functools.cached_property
    def _records(self) -> dict[SweepFolder, SweepRecord]:
        return {sweep: sweep.read(ended=True) for sweep in self._sweeps}

    @functools.cached_property
    def _earlier(self) -> dict[str, list[EarlierTrial]]:
        """By their work, and by their `config` as written, to explain a changed default."""
        by_work, spec = defaultdict(list), self._header.spec
        for sweep, record in self._records.items():
            for stored in (*record.trials, *record.retired):
                if (trial := stored.trial).algorithm in spec.algorithms:
                    old = EarlierTrial(sweep, stored)
                    by_work[work_of(trial, self._sameness.settings_of(old))].append(old)
                    by_work[f"written {work_of(trial, trial.config)}"].append(old)
        return by_work

    def split(self, trials: Iterable[Trial]) -> list[Trial]:
        """Finds the earlier trials that serve these. A new one is split by the seeds of those."""
        return [part for trial in trials for part in self._parts(trial)]

    def _parts(self, trial: Trial) -> list[Trial]:
        if not self._sweeps or trial.id in self._found:
            return [trial]
        is_stored = trial.id in self._folder.trials or trial.id in self._folder.retired
        like = self._earlier.get(work_of(trial, trial.resolved))
        like = like or self._earlier.get(f"written {work_of(trial, trial.config)}", [])
        left, parts, misses = set(trial.seeds), [], []
        for old in sorted(like, key=lambda old: -len(old.stored.trial.seeds)):
            seeds = old.stored.trial.seeds
            if left.isdisjoint(seeds):
                continue
            reason = self._sameness.obstacle(old, trial)
            if not reason and not (seeds == trial.seeds if is_stored else left.issuperset(seeds)):
                reason = "its seeds are grouped into trials otherwise"
            if reason:
                misses.append((seeds, (old.sweep.name, reason)))
                continue
            left -= set(seeds)
            parts.append(_part(trial, seeds))
            self._found[parts[-1].id] = old
        if left:
            parts.append(_part(trial, tuple(seed for seed in trial.seeds if seed in left)))
            if missed := next((why for seeds, why in misses if left.intersection(seeds)), None):
                self._missed[parts[-1].id] = missed
        return sorted(parts, key=lambda part: trial.seeds.index(part.seeds[0]))

    def found(self, trial: Trial) -> EarlierTrial | None:
        return self._found.get(trial.id)

    def copy(self, start: int, trials: Iterable[Trial]) -> list[str]:
        """Those of these stored trials for which `split` found one. Returns their ids."""
        wanted = {t.id: self._code(t) for t in trials if self.found(t)}
        code = (version for own in wanted.values() for version in own.values())
        versions.store_copies(
            self._folder.files, {v.digest: v.content for v in code if v.content is not None}
        )

        def copy_one(trial_id: str) -> bool:
            code, old = wanted[trial_id], self._found[trial_id]
            with contextlib.suppress(FileNotFoundError):  # It has just been removed: train it.
                if not self._is_stopped():
                    attempt = Attempt(self._folder.files, trial_id, start)
                    attempt.ran({name: version.digest for name, version in code.items()})
                    attempt.copy(old.sweep.files, old.stored, self._origin(old))
                    return True
            return False

        done = self._folder.each(copy_one, wanted)
        return [trial_id for trial_id, is_done in zip(wanted, done, strict=True) if is_done]

    def _code(self, trial: Trial) -> dict[str, Version]:
        """Today's versions, which are the earlier trial's or were declared to equal them."""
        ran = (Path(self._header.folder, name) for name in self._found[trial.id].stored.code)
        opened = {path: version for path in ran if (version := version_on_disk(path))}
        return self._sameness.sources.as_stored(trial, opened)

    def _origin(self, old: EarlierTrial) -> Origin:
        place = old.stored.trial.race
        return Origin(
            sweep=old.sweep.name,
            trial=old.stored.trial.id,
            versions=old.stored.versions,
            looks=self._looks[old.sweep],
            entrants=self._entrants[old.sweep, place.number] if place else 0,
        )

    @functools.cached_property
    def _entrants(self) -> dict[tuple[SweepFolder, int], int]:
        """Of each earlier race."""
        races = defaultdict(list)
        for sweep, record in self._records.items():
            for each in (*record.trials, *record.retired):
                if each.trial.race:
                    races[sweep, each.trial.race.number].append(each)
        return {
            race: len({each.trial.config_id for each in own}) + entrants_left_behind(own)
            for race, own in races.items()
        }

    @functools.cached_property
    def _looks(self) -> dict[SweepFolder, int]:
        """As if this sweep were the earlier one, changed. A race pays in its own way."""
        spec, own, looks = self._header.spec, {"name", "reuse"}, {}
        for sweep, record in self._records.items():
            is_changed = record.spec.model_dump(exclude=own) != spec.model_dump(exclude=own)
            has_rivals = len({each.trial.config_id for each in record.trials}) > 1
            is_another = is_changed and has_rivals and sweep.is_complete()
            looks[sweep] = 0 if spec.until else record.looks + is_another
        return looks

    def lines(self, trials: list[Trial]) -> Iterator[str]:
        """What becomes of these, which came from `split`."""
        copied = Counter(old.sweep for old in map(self.found, trials) if old)
        missed = defaultdict(list)
        for trial in trials:
            if trial.id in self._missed:
                missed[self._missed[trial.id]].append(trial.config_id)
        if copied:
            whence = listed([sweep.name for sweep in copied])
            yield f"Copied from {whence}: {copied.total():,} of {count(len(trials), 'trial')}."
        for (sweep, reason), configs in list(missed.items())[:_MOST_REASONS]:
            which = f"{count(len(configs), 'trial')} ({some_of([*dict.fromkeys(configs)])})"
            yield f"Not copied from {sweep}: {which}. For each, {reason}."
        if len(missed) > _MOST_REASONS:
            yield f"Others are not copied for {count(len(missed) - _MOST_REASONS, 'more reason')}."

    def summary(self, trials: list[Trial]) -> Iterator[str]:
        """`lines`, with what is said only before a sweep starts."""
        yield from (lines := list(self.lines(trials)))
        if self._sweeps and trials and not lines:
            names = listed([sweep.name for sweep in self._sweeps])
            yield f"Nothing to copy from {names}: no trial has these settings, envs and seeds."
        if looks := max((self._looks[o.sweep] for o in map(self.found, trials) if o), default=0):
            yield (
                f"The copies were in a verdict, so this one is look {looks + 1}, and stricter. "
                "A race (`until`) keeps to 5%."
            )


def _part(trial: Trial, seeds: tuple[int, ...]) -> Trial:
    if seeds == trial.seeds:
        return trial
    digest = hashlib.sha256(json.dumps([trial.id, seeds]).encode()).hexdigest()
    memory = trial.memory_bytes * len(seeds) // len(trial.seeds)
    update = {"id": f"{trial.config_id}-{digest[:8]}", "seeds": seeds, "memory_bytes": memory}
    return trial.model_copy(update=update)
