"""Refuses an agent of the user's own that would lose what it learnt whenever a trial resumes."""

import contextlib
import dataclasses
import multiprocessing
import os
import signal
from collections.abc import Iterable
from multiprocessing.connection import Connection
from pathlib import Path

from qsweep.spec.planning.agent_arguments import agent_arguments
from qsweep.spec.planning.methods import MethodPlan
from qsweep.spec.planning.plan import Plan
from qsweep.spec.trial import Trial
from qsweep.spec.user_code.sources import beside
from qsweep_algos.errors import InputError
from qsweep_algos.resuming import resume_fault

PATIENCE_SECONDS = 60
_MOST_EPISODE_STEPS = 200


def try_resuming(plan: Plan) -> list[str]:
    """Tries the first and the last trial of each method. Returns notes on any left unchecked."""
    notes = []
    for name, method in plan.methods.items():
        is_rllibs = method.agent_type.settings_type.__module__.startswith("qsweep_algos.rllib.")
        if ":" not in method.algorithm or is_rllibs:
            continue
        own = [trial for trial in plan.known_trials if trial.method == name]
        try:
            fault = _in_a_process(plan, method, {t.id: t for t in (own[0], own[-1])}.values())
        except EOFError:
            notes.append(
                f"{method.algorithm} crashed, or took over {PATIENCE_SECONDS} s, when it was "
                "tried for a resume, so that is unchecked"
            )
            continue
        if fault:
            with plan.source.locating():
                raise method.located(InputError(f"{method.algorithm} {fault}.", ("algorithm",)))
    return notes


def _in_a_process(plan: Plan, method: MethodPlan, trials: Iterable[Trial]) -> str | None:
    """Which the agent may crash, hang or fill with prints. A fork has the imports already."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=_answer, args=(plan, method, trials, writer))
    with reader:
        with writer:
            process.start()
        try:
            return reader.recv()
        finally:
            process.kill()
            process.join()


def _answer(plan: Plan, method: MethodPlan, trials: Iterable[Trial], writer: Connection) -> None:
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(PATIENCE_SECONDS)  # which ends it even if the driver is gone
    with Path(os.devnull).open("w") as nowhere, contextlib.redirect_stderr(nowhere):
        os.dup2(nowhere.fileno(), 2)  # where `beside` sends standard output too
        with beside(plan.folder, reload=False):
            faults = (_fault(plan, method, trial) for trial in trials)
            writer.send(next(filter(None, faults), None))


def _fault(plan: Plan, method: MethodPlan, trial: Trial) -> str | None:
    settings, task = agent_arguments(method.agent_type, plan.spec, trial, plan.folder, {})
    cap = min(task.evaluation.max_episode_steps or _MOST_EPISODE_STEPS, _MOST_EPISODE_STEPS)
    once = task.evaluation.model_copy(update={"episodes": 1, "max_episode_steps": cap})
    brief = dataclasses.replace(task, seeds=task.seeds[:2], evaluation=once, threads=1)
    try:
        return resume_fault(method.agent_type, settings, brief)
    except (Exception, SystemExit):  # The trial reports it with a traceback, and the others go on.
        return None
