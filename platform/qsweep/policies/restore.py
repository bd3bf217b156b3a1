"""Brings a trial's agent back from its newest checkpoint, on the CPU."""

import dataclasses
import posixpath
from pathlib import Path

from qsweep.spec.building import agent_arguments
from qsweep.spec.sources import beside
from qsweep.store.files import Files
from qsweep.store.journal import trial_folder
from qsweep.store.record import SweepRecord, TrialRecord
from qsweep_algos.agent import Agent
from qsweep_algos.catalog import agent_class
from qsweep_algos.checkpoint import TornCheckpointError, read_checkpoint
from qsweep_algos.errors import InputError


def source_folder(record: SweepRecord) -> Path:
    """Where the user's modules and tables are: where they were, or on another machine, here."""
    return Path(record.folder) if Path(record.folder).is_dir() else Path.cwd()


def restore_agent(record: SweepRecord, stored: TrialRecord) -> Agent:
    trial, folder = stored.trial, source_folder(record)
    if stored.checkpoint is None:
        raise InputError(f"the trial {trial.id} has no checkpoint yet")
    name = posixpath.basename(stored.checkpoint).partition("?")[0]
    try:
        with Files(record.location).open(f"{trial_folder(trial.id)}/{name}") as file:
            state, _ = read_checkpoint(file)
    except (TornCheckpointError, FileNotFoundError) as error:
        raise InputError(f"cannot read the checkpoint {stored.checkpoint}: {error}") from None
    with beside(folder):
        agent_type = agent_class(record.spec.algorithm_of(trial))
        live = stored.lineage[-1][1] if stored.lineage else {}
        settings, task = agent_arguments(agent_type, record.spec, trial, folder, live)
        agent = agent_type(settings, dataclasses.replace(task, threads=1))
        agent.set_state(state)
    agent.notes.clear()  # They concern training that goes on from here.
    return agent
