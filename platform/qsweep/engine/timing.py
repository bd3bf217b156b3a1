"""Trains a pack for a moment in this process, to see what its steps and evaluations take."""

import contextlib
import dataclasses
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import psutil
from numpy.typing import NDArray

from qsweep.engine.packs import Pack
from qsweep.spec.planning.agent_arguments import agent_arguments
from qsweep.spec.planning.plan import Plan
from qsweep.spec.user_code.sources import beside
from qsweep_algos.agent import Agent, Settings, Task, obeys_masks
from qsweep_algos.compiling import running_seconds
from qsweep_algos.envs.episode_lengths import longest_episode
from qsweep_algos.errors import InputError
from qsweep_algos.evaluation import evaluation_rules
from qsweep_algos.pack import PackAgent
from qsweep_algos.script.agent import ScriptAgent

Seconds = NDArray[np.float64]  # of CPU time, and by the clock

_SETTLING_S, _TRAINING_S, _SCRIPT_S, _SCRIPT_PATIENCE_S = 0.2, 0.6, 10, 60
_SHORT_WARMUP = 128
_RLLIB_WARMUP = "num_steps_sampled_before_learning_starts"


def _nothing() -> Seconds:
    return np.zeros(2)


@dataclass
class Timing:
    """For all of a pack's seeds."""

    setup: Seconds
    step: Seconds
    warmup_steps: int = 0
    warmup_step: Seconds = field(default_factory=_nothing)
    evaluation: Seconds = field(default_factory=_nothing)  # with episodes as long as random play's
    longer: Seconds = field(default_factory=_nothing)  # what it adds if they all reach the cap

    def training(self, first: int, last: int) -> Seconds:
        warm = max(0, min(last, self.warmup_steps) - first)
        return warm * self.warmup_step + (last - first - warm) * self.step


def timed(plan: Plan, pack: Pack) -> Timing:
    kind, gpu = plan.methods[pack[0].method].agent_type, plan.spec.resources.gpu
    with beside(plan.folder, reload=False):
        trials = [agent_arguments(kind, plan.spec, each, plan.folder, {}, gpu) for each in pack]
        try:
            with _threads(trials[0][1].threads):
                return _of_script(*trials[0]) if kind is ScriptAgent else _of_agent(kind, trials)
        except (Exception, SystemExit) as error:  # This runs the user's code.
            cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            raise InputError(f"{pack[0].title} could not be timed: {cause}") from error


@contextlib.contextmanager
def _threads(count: int) -> Iterator[None]:
    """Ray gives a worker's torch so many. Here a user's agent would have every core."""
    with contextlib.ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        yield


def _taken(work: Callable[..., object], *arguments: Any) -> Seconds:
    """Without compiling."""
    before = running_seconds(), time.process_time(), time.perf_counter()
    work(*arguments)
    running, cpu, clock = np.subtract(
        (running_seconds(), time.process_time(), time.perf_counter()), before
    )
    return np.array([running, max(0.0, clock - (cpu - running))])


def _of_agent(kind: type[Agent], trials: list[tuple[Settings, Task]]) -> Timing:
    """A real warm-up or evaluation may take minutes. So short ones are timed, and scaled."""
    settings, task = trials[0]
    warmup, total = _warmup_of(kind, settings), task.total_steps or 1
    if warmup := min(warmup, total):
        trials = [(_with_warmup(each, min(warmup, _SHORT_WARMUP)), own) for each, own in trials]
    usual, cap = _episode_lengths(kind, settings, task)
    # Even an untrained policy mostly lasts this long.
    short, setups, evaluations = min(max(8, usual // 5), 200), [], []
    for most in (1, short):
        cut = [(each, _capped(own, most) if cap else own) for each, own in trials]
        began = running_seconds()
        agent = cast(PackAgent, kind).of_trials(cut) if len(cut) > 1 else kind(*cut[0])
        with contextlib.closing(agent):
            setups.append(running_seconds() - began)  # The first also imports.
            agent.train(1)
            evaluate = cast(PackAgent, agent).evaluate_trials if len(cut) > 1 else agent.evaluate
            evaluations.append(_least(evaluate))
            if most > 1:
                warm = max(0, min(warmup, _SHORT_WARMUP) - 2)
                warmup_step = _taken(agent.train, warm) / warm if warm else _nothing()
                step = _pace(agent, max(1, total - warm - 1), _period_of(settings))
    # The clock is too unsteady for a difference of two moments. Training shows how far it is ahead.
    each = max(0, evaluations[1][0] - evaluations[0][0]) / (short - 1) * step / (step[0] or 1)
    evaluation, longer = evaluations[0] + each * usual, each * (cap - usual)
    return Timing(np.full(2, min(setups)), step, warmup, warmup_step, evaluation, longer)


def _episode_lengths(kind: type[Agent], settings: Settings, task: Task) -> tuple[int, int]:
    """Of random play, and at most. Both are 0 for tables, and for a user's own evaluation."""
    if kind.spacing == "log" or not kind.evaluate.__module__.startswith("qsweep_algos."):
        return 0, 0
    cap = evaluation_rules(task.env, task.evaluation, masked := obeys_masks(settings)).cap
    return min(cap, longest_episode(task.env, masked) or cap), cap


def _least(work: Callable[[], object]) -> Seconds:
    taken = [_taken(work)]
    while len(taken) < 10 and sum(each[0] for each in taken[1:]) < _SETTLING_S:
        taken.append(_taken(work))
    return np.min(taken, axis=0)


def _capped(task: Task, cap: int) -> Task:
    evaluation = task.evaluation.model_copy(update={"max_episode_steps": cap})
    return dataclasses.replace(task, evaluation=evaluation)


def _warmup_of(kind: type[Agent], settings: Any) -> int:
    if rllib := getattr(kind, "algorithm_type", None):
        usual = getattr(rllib.get_default_config(), _RLLIB_WARMUP, 0)
        return int(settings.rllib.get(_RLLIB_WARMUP, usual))
    steps = getattr(settings, "warmup_steps", 0)
    return steps if isinstance(steps, int) else 0


def _with_warmup(settings: Any, steps: int) -> Settings:
    if hasattr(settings, "warmup_steps"):
        return settings.model_copy(update={"warmup_steps": steps})
    return settings.model_copy(update={"rllib": settings.rllib | {_RLLIB_WARMUP: steps}})


def _period_of(settings: Any) -> int:
    """The steps from one bout of updates to the next."""
    steps = getattr(settings, "rollout_size", None) or getattr(settings, "burst_period_steps", 1)
    return steps if isinstance(steps, int) and steps > 0 else 1


def _pace(agent: Agent, most: int, period: int) -> Seconds:
    """For each step, once the first calls' own costs are past. A short run is timed whole."""
    done, pace = 0, _nothing()
    for budget in (_SETTLING_S, _TRAINING_S):
        first, spent = done, _nothing()
        while done < most and spent[0] < budget and spent[1] < 5 * budget:
            # Slow growth, since an agent may have a period that we do not know of.
            steps = min(most - done, period * max(1, done // period // 4))
            spent += _taken(agent.train, steps)
            done += steps
        pace = spent / (done - first) if done > first else pace
    return pace


def _of_script(settings: Any, task: Task) -> Timing:
    """By its later reports, since the first may come from a warm-up."""
    here, began = psutil.Process(), time.perf_counter()
    seen: dict[int, Seconds] = {}  # by the step that it had reported
    others = set(here.children(recursive=True))
    with contextlib.closing(ScriptAgent(settings, task)) as script:
        while not script.wait(0.1):
            clock, cpu = time.perf_counter() - began, 0.0
            for process in set(here.children(recursive=True)) - others:
                with contextlib.suppress(psutil.Error):
                    cpu += sum(process.cpu_times()[:4])
            if script.reach:
                seen.setdefault(script.reach, np.array([cpu, clock]))
            if len(seen) > 2 and clock > _SCRIPT_S + min(each[1] for each in seen.values()):
                middle, last = list(seen)[len(seen) // 2], max(seen)
                step = np.maximum(0, seen[last] - seen[middle]) / max(1, last - middle)
                return Timing(seen[last] - last * step, step)
            if clock > _SCRIPT_PATIENCE_S and len(seen) <= 2:
                raise InputError(f"it reported too little in {_SCRIPT_PATIENCE_S} s to show a pace")
        return Timing(np.array([script.cpu_seconds, time.perf_counter() - began]), _nothing())
