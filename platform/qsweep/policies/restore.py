"""Brings a trial's agent back from its newest checkpoint, on the CPU."""

import atexit
import dataclasses
import functools
import shutil
import tempfile
from pathlib import Path

from qsweep.spec.planning.agent_arguments import agent_arguments
from qsweep.spec.user_code.reads import version_on_disk, withhold
from qsweep.spec.user_code.sources import beside
from qsweep.store.files import Files
from qsweep.store.journal import merged, trial_file
from qsweep.store.record import SweepRecord, TrialRecord
from qsweep.store.versions import canonical, restore_copies
from qsweep_algos.agent import Agent
from qsweep_algos.catalog import agent_class
from qsweep_algos.checkpoint import TornCheckpointError, read_checkpoint
from qsweep_algos.errors import InputError


def source_folder(record: SweepRecord, stored: TrialRecord | None = None) -> Path:
    """A folder with the user's files as this trial ran them, or as the last trials did.

    It is the sweep file's own unless they have changed or are gone, and then it holds the copies
    that were stored with the sweep.
    """
    folder = Path(record.folder) if Path(record.folder).is_dir() else Path.cwd()
    ran = merged(each.code for each in ([stored] if stored else record.trials))
    code = {name: digests[-1] for name, digests in ran.items() if not Path(name).is_absolute()}
    lacking = []
    for name, digest in code.items():
        now = version_on_disk(folder / name)
        if not now or len({canonical(record, name, each) for each in (digest, now.digest)}) > 1:
            lacking.append(name)
    if not lacking:
        return folder
    return _copies(record.location, folder, tuple(code.items()), tuple(lacking))


@functools.cache
def _copies(
    location: str, original: Path, code: tuple[tuple[str, str], ...], lacking: tuple[str, ...]
) -> Path:
    """A file that is nowhere to be had is missed only once opened: training alone may need it."""
    folder = Path(tempfile.mkdtemp(prefix="qsweep-code-")).resolve()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    restore_copies(Files(location), dict(code), folder)
    for name in lacking:
        if (path := (folder / name).resolve()).is_relative_to(folder) and not path.exists():
            withhold(path, _lack(name, original))
    # Whatever has no copy may still be where it was.
    for copy in [folder, *(path for path in folder.rglob("*") if path.is_dir())]:
        for path in (original / copy.relative_to(folder)).glob("*"):
            if path.name != "__pycache__" and not (copy / path.name).exists():
                (copy / path.name).symlink_to(path)
    return folder


def _lack(name: str, original: Path) -> str:
    state = "is another version" if (original / name).exists() else "is missing"
    return (
        f"the trial read {name}, of which the sweep has no copy, and {original / name} {state}. "
        f"Put the file that it read there. Or, where the sweep ran, add `files: [{name}]` to its "
        "sweep file and run that again, which copies the file and trains nothing."
    )


def restore_agent(record: SweepRecord, stored: TrialRecord) -> Agent:
    trial, folder = stored.trial, source_folder(record, stored)
    if record.spec.method(trial.method).command:
        raise InputError(f"{trial.title} is a script, which keeps its policy to itself")
    if stored.checkpoint is None:
        raise InputError(f"the trial {trial.id} has no checkpoint")
    try:
        with Files(record.location).open(trial_file(trial.id, stored.checkpoint)) as file:
            state, _ = read_checkpoint(file)
    except (TornCheckpointError, FileNotFoundError) as error:
        raise InputError(f"cannot read the checkpoint {stored.checkpoint}: {error}") from None
    with beside(folder):
        agent_type = agent_class(trial.algorithm)
        live = stored.lineage[-1][1] if stored.lineage else {}
        settings, task = agent_arguments(agent_type, record.spec, trial, folder, live)
        agent = agent_type(settings, dataclasses.replace(task, threads=1))
        agent.set_state(state)
    agent.notes.clear()  # They concern training that goes on from here.
    return agent
