"""Stores what a start of the driver adds to a sweep, and deals with edits of the user's files."""

import time
import uuid
from collections.abc import Callable
from typing import Literal

from qsweep.engine.provenance import provenance
from qsweep.engine.reuse import Reuse
from qsweep.engine.stages import stages_of
from qsweep.messages import say
from qsweep.ranking.text.wording import count, some_of
from qsweep.spec.planning.plan import Plan
from qsweep.spec.trial import Trial
from qsweep.spec.user_code.listed_files import listed_files
from qsweep.spec.user_code.reads import version_on_disk
from qsweep.spec.user_code.sources import table_digests
from qsweep.store import disk, versions
from qsweep.store.extension import Extension, extend
from qsweep.store.folder import SweepFolder
from qsweep.store.journal import last_step
from qsweep.store.record import Header, SweepRecord, TrialRecord
from qsweep.store.upgrade import lost_replay
from qsweep.tracking.uris import remembered
from qsweep_algos.errors import InputError

Edits = Literal["redo", "accept"] | None  # what to do about trials that ran other code


def edits_of(*, redo_stale: bool, accept_edits: bool) -> Edits:
    if redo_stale and accept_edits:
        raise InputError("either redo the stale trials or accept the edits, not both")
    return "redo" if redo_stale else "accept" if accept_edits else None


def _header(plan: Plan, folder: SweepFolder, extension: Extension) -> Header:
    """That of the next start, but for its `tracking` and `code`."""
    old = folder.header
    return Header(
        sweep_id=old.sweep_id if old else uuid.uuid4().hex,
        began=old.began if old else time.time(),
        spec=extension.spec,
        document=plan.document,
        text=plan.text,
        folder=str(plan.folder),
        report_steps=extension.report_steps,
        metrics=(old.metrics if old else {}) | plan.metrics,
        provenance=provenance(plan),
        interpreters=plan.interpreter_versions(),
        tables=table_digests(plan),
        tracking=None,
        same_code=old.same_code if old else {},
        random_returns=plan.random_returns(old.random_returns if old else {}),
        retired=extension.retired,
    )


def preview(plan: Plan, folder: SweepFolder) -> tuple[Header, Reuse, list[Trial]]:
    """What `prepare` would store, and the trials that would then be owed. Writes nothing."""
    extension = extend(plan, folder)
    reuse = Reuse(folder, header := _header(plan, folder, extension))
    stored = folder.read(ended=True) if folder.header else None
    every = [*stored.trials, *stored.retired] if stored else []
    owed = {each.trial.id: each.trial for each in every} | {t.id: t for t in extension.trials}
    for each in every:
        is_whole = each.is_settled and (each.status == "pruned" or _is_whole(each, header))
        if is_whole or header.retires(each.trial):
            del owed[each.trial.id]
    return header, reuse, reuse.split(owed.values())


def _is_whole(stored: TrialRecord, header: Header) -> bool:
    return stored.steps[-1] == last_step(header.spec, stored.trial)


def prepare(
    plan: Plan,
    folder: SweepFolder,
    start: int,
    tracking_uri: str | None,
    edits: Edits = None,
    is_stopped: Callable[[], bool] = bool,
) -> SweepRecord:
    old = folder.header
    with plan.source.locating():
        extension = extend(plan, folder)
    before = folder.read(ended=True) if old else None
    every = [*before.trials, *before.retired] if before else []
    stored = [each for each in every if each.trial.config_id not in extension.retired]
    header = _header(plan, folder, extension).model_copy(
        update={"tracking": remembered(folder, tracking_uri), "code": _digests(plan, stored)}
    )
    _copy_listed(plan, folder)
    stale = _stale(header, stored)
    lost = [each.trial.id for each in stored if each.is_settled and lost_replay(each)]
    _explain(stale, lost, len(stored), edits)
    redone = {*stale, *lost} if edits == "redo" else set()
    stages = stages_of(header.spec, lambda: plan)
    if left := [name for name in header.retired if old and name not in old.retired]:
        say(f"No longer in the file: {some_of(left)}. The rows stay in `qsweep results`.")
    if old and before and before.status == "finished" and not extension.trials:
        is_same = (old.spec, old.tracking) == (header.spec, header.tracking)
        # A race is judged by today's rules, and may owe seeds though it had ended.
        is_same = is_same and not any(stage.next_trials(before) for stage in stages)
        if is_same and stale == _stale(old, stored) and not (stale and edits) and not redone:
            return before

    dropped: list[str] = []
    if edits == "accept":
        header = header.model_copy(update={"same_code": versions.accepted(header, stored)})
    elif redone:
        # Who was rerun on fresh seeds followed from the stale results, and is decided anew.
        dropped = [each.trial.id for each in stored if each.trial.phase != "search"]
    reuse = Reuse(folder, header, is_stopped)
    added = reuse.split(trial for trial in extension.trials if trial.id not in dropped)
    folder.add_plan(start, added, header, dropped)
    if redone:
        # PBT's members copied stale ones, and ASHA's pruned trials were judged against them.
        is_pbt = header.spec.scheduler.kind == "pbt"
        redone |= {e.trial.id for e in stored if is_pbt or e.status == "pruned"}
        disk.delete_journals(folder, redone)

    record = folder.read(ended=True)
    owed = reuse.split(each.trial for each in record.trials if not each.is_settled)
    for line in reuse.summary(owed):
        say(line)
    if copied := reuse.copy(start, owed):
        record = folder.read(ended=True)
    if not any(each.checkpoint for each in record.trials):
        disk.delete_own(folder.files, "rounds")  # PBT begins again, with nothing to copy from.
    if (old or copied) and not any(stage.next_trials(record) for stage in stages):
        folder.mark_complete(start)
        record.status = "finished"
    return record


def _copy_listed(plan: Plan, folder: SweepFolder) -> None:
    """Trials copy what they run, but a file may be listed after the last of them has ended."""
    names = [name for method in plan.spec.method_names for name in plan.spec.method(method).files]
    found = filter(None, map(version_on_disk, listed_files(plan.folder, names)))
    versions.store_copies(
        folder.files, {v.digest: v.content for v in found if v.content is not None}
    )


def _digests(plan: Plan, stored: list[TrialRecord]) -> dict[str, str]:
    """Of the files that trials have run, as they are now. A missing one is unknown."""
    names = sorted({name for each in stored for name in each.code})
    return {name: now.digest for name in names if (now := version_on_disk(plan.folder / name))}


def _stale(header: Header, stored: list[TrialRecord]) -> dict[str, list[str]]:
    return {e.trial.id: files for e in stored if (files := versions.stale_files(header, e))}


def _explain(stale: dict[str, list[str]], lost: list[str], trials: int, edits: Edits) -> None:
    if lost:
        resumed = (
            f"{len(lost):,} of {count(trials, 'trial')} resumed without RLlib's replay buffer."
        )
        cure = "`qsweep run` with --redo-stale runs them again."
        say(f"{resumed} Running them again." if edits == "redo" else f"warning: {resumed} {cure}")
    if not stale:
        if edits and not lost:
            say("No trial is stale: none is known to have run another version of your files.")
        return
    files = versions.named(sorted({name for names in stale.values() for name in names}))
    changed = f"{files} changed since {len(stale):,} of {count(trials, 'trial')} ran."
    say(
        {
            "redo": f"{changed} Running {'them' if len(stale) > 1 else 'it'} again.",
            "accept": f"{changed} Recorded: the edit changes no result.",
            None: f"warning: {changed} {versions.CURE}",
        }[edits]
    )
