"""Tune's PBT, with its memory in the journal, which Tune itself would lose at a kill.

It sees `score` only at the steps where every trial reports it, so it compares at equal steps.
"""

import random
from typing import Any

import numpy as np
from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import PopulationBasedTraining

from qsweep.engine.ray_private import PbtInsides
from qsweep.spec.file.model import Pbt
from qsweep.spec.file.space import Domain, Space
from qsweep.spec.planning.steps import decision_steps
from qsweep.store.folder import SweepFolder
from qsweep.store.rounds import Move, read_round, write_round
from qsweep_algos import seeding


class JournaledPbt(PopulationBasedTraining):
    """Synchronous PBT. Tune ranks and perturbs; the trials copy each other's stored checkpoints."""

    def __init__(self, options: Pbt, folder: SweepFolder, space: Space) -> None:
        header = folder.current
        self._files, self._seed = folder.files, header.spec.search.seed
        self._domains = {domain.name: domain for domain in space.domains}
        super().__init__(
            time_attr="step",
            metric="score",
            mode="max",
            perturbation_interval=options.interval_steps or 1,
            hyperparam_mutations={name: _mutation(d) for name, d in self._domains.items()},
            quantile_fraction=options.quantile,
            synch=True,
            log_config=False,
        )
        self._insides = PbtInsides(self)
        rounds = decision_steps(header.spec, header.report_steps)
        undecided = (step for step in rounds if read_round(self._files, step) is None)
        self._insides.next_round = next(undecided, header.spec.steps)

    def on_trial_add(self, tune_controller: Any, trial: TuneTrial) -> None:
        """Tune's own refuses every searcher, though ours only lists the population."""
        self._insides.add(trial)

    def on_trial_result(
        self, tune_controller: Any, trial: TuneTrial, result: dict[str, Any]
    ) -> str:
        (report,) = result["reports"]  # PBT's members are never packed.
        if "score" not in report:
            return self.CONTINUE
        self._insides.note(trial, report)
        tune_controller.pause_trial(trial, should_checkpoint=False)
        return self.NOOP

    def choose_trial_to_run(self, tune_controller: Any) -> TuneTrial | None:
        """A round is decided here, and not on a result, since its last trial may fail."""
        reached = self._insides.steps_reached()
        if reached and min(reached) >= self._insides.next_round:
            self._decide(min(reached))
        return super().choose_trial_to_run(tune_controller)

    def _decide(self, step: int) -> None:
        seed = seeding.integer(self._seed, "pbt", step)
        random.seed(seed)  # Tune's PBT draws from the global streams.
        np.random.seed(seed)  # noqa: NPY002
        lower, upper = self._insides.worst_and_best()
        moves = {}
        for trial in lower:
            source = random.choice(upper)
            values = self._perturbed(source)
            moves[trial.config["ids"][0]] = Move(source=source.config["ids"][0], values=values)
        write_round(self._files, step, moves)
        self._insides.next_round = step + 1

    def _perturbed(self, source: TuneTrial) -> dict[str, float]:
        values = self._insides.perturbed(source)
        # Tune's factors would take a value out of the range that the user gave.
        bounds = {
            name: sorted(d.values) if d.is_list else d.ends() for name, d in self._domains.items()
        }
        return {name: min(max(v, bounds[name][0]), bounds[name][-1]) for name, v in values.items()}


def _mutation(domain: Domain) -> Any:
    return sorted(domain.values) if domain.is_list else getattr(tune, domain.kind)(*domain.values)
