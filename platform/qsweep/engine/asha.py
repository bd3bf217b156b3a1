"""Tune's ASHA within each method, with its memory in the journal, which outlasts a kill."""

from collections import defaultdict
from types import SimpleNamespace
from typing import Any

import numpy as np
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler

from qsweep.child import tell
from qsweep.engine.searcher import TrialQueue
from qsweep.engine.stages.scoring import configuration_score, reached
from qsweep.spec.file.model import Asha
from qsweep.spec.planning.steps import decision_steps
from qsweep.spec.trial import Trial
from qsweep.store.folder import SweepFolder
from qsweep.store.record import TrialRecord


class JournaledAsha(FIFOScheduler):
    """Judges a configuration once all its trials have reached the rung.

    Those that come earlier leave Tune and are held in the queue, so they take up no slot. If one
    fails, the configuration cannot be judged, and the others go on. A pack that loses a trial
    ends there, and the rest go on from their checkpoints in new packs.
    """

    def __init__(
        self, options: Asha, folder: SweepFolder, stored: list[TrialRecord], queue: TrialQueue
    ) -> None:
        super().__init__()
        self._folder, self._queue, self._spec = folder, queue, folder.current.spec
        queue.may_hold = self._spec.trials_per_configuration() > 1
        self._judges = {
            method: ASHAScheduler(
                time_attr="step",
                metric="score",
                mode="max",
                max_t=2 * self._spec.steps,  # trials end by themselves
                grace_period=options.grace_steps or 1,
                reduction_factor=options.reduction_factor,
            )
            for method in self._spec.method_names
        }
        self._at: dict[str, int] = defaultdict(int)  # by trial: the step that is safely stored
        self._passed: dict[str, float] = defaultdict(float)  # by configuration: the last such rung
        self._pruned: set[str] = set()
        groups = defaultdict(list)
        for each in stored:
            if each.trial.phase == "search":
                groups[each.trial.config_id].append(each)
        for config, group in groups.items():
            self._recall(config, group)

    def _recall(self, config: str, group: list[TrialRecord]) -> None:
        """A trial that goes on reports again from its checkpoint, and is judged then."""
        self._at |= {each.trial.id: each.checkpoint_step for each in group}
        furthest = max(np.inf if each.is_settled else each.checkpoint_step for each in group)
        for rung in decision_steps(self._spec, self._folder.current.report_steps):
            if rung < furthest:
                self._passed[config] = rung
                if rung <= reached(group):
                    self._passes(group, rung)
        if any(each.status == "pruned" for each in group):
            self._pruned.add(config)  # A kill may have come before all were marked.

    def _passes(self, group: list[TrialRecord], rung: int) -> bool:
        """Under the configuration's id, since Tune gives a trial a new one at every start."""
        ours: Any = SimpleNamespace(trial_id=group[0].trial.config_id)
        judge, nobody = self._judges[group[0].trial.method], None
        result = {"step": rung, "score": configuration_score(self._spec, group, rung)}
        judge.on_trial_add(nobody, ours)  # type: ignore[arg-type]
        return judge.on_trial_result(nobody, ours, result) != self.STOP  # type: ignore[arg-type]

    def on_trial_result(
        self, tune_controller: Any, trial: TuneTrial, result: dict[str, Any]
    ) -> str:
        pack = [self._folder.trials[name] for name in trial.config["ids"]]
        rungs = {each["id"]: each["step"] for each in result["reports"] if "score" in each}
        self._at |= rungs
        leaving = set()
        for ours in pack:
            rung, config = rungs.get(ours.id, 0), ours.config_id
            is_due = rung > self._passed[config] and config not in self._pruned
            if is_due and not self._decide(ours, rung):
                self._queue.held[ours.id] = ours
                leaving.add(ours.id)
            elif config in self._pruned and (rungs or len(pack) == 1):
                self._folder.mark_pruned(ours.id)
                leaving.add(ours.id)
        if not leaving:
            return self.CONTINUE
        for report in result["reports"]:
            report["done"] = report["id"] in leaving
        self._queue.go_on(ours for ours in pack if ours.id not in leaving)
        return self.STOP

    def _decide(self, trial: Trial, rung: int) -> bool:
        """False if some of the configuration's trials have yet to come."""
        names = self._siblings(trial)
        if any(self._at[name] < rung for name in names):
            return False
        group = [self._folder.read_trial(name, None) for name in names]
        if reached(group) < rung:  # One lost its checkpoint, and is on its way again.
            return False
        if self._passes(group, rung):
            self._passed[trial.config_id] = rung
            self._queue.release(names)
            return True
        self._pruned.add(trial.config_id)
        for name in names:
            if self._queue.held.pop(name, None):
                self._folder.mark_pruned(name)
                tell(trial=name, step=rung, done=True)
        return True

    def _siblings(self, trial: Trial) -> list[str]:
        return [
            other.id
            for other in self._folder.trials.values()
            if other.config_id == trial.config_id and other.phase == "search"
        ]

    def on_trial_complete(
        self, tune_controller: Any, trial: TuneTrial, result: dict[str, Any]
    ) -> None:
        if any("error" in report for report in result.get("reports", ())):
            self.on_trial_error(tune_controller, trial)

    def on_trial_error(self, tune_controller: Any, trial: TuneTrial) -> None:
        if len(trial.config["ids"]) > 1:  # A pack is split, and none of its trials has failed.
            return
        ours = self._folder.trials[trial.config["ids"][0]]
        self._passed[ours.config_id] = np.inf
        self._queue.release(self._siblings(ours))
