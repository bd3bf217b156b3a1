"""Hands Tune the trials that remain: the stored ones first, then any that Optuna proposes."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from ray.tune.search import Searcher

from qsweep.spec.trial import Trial


class TrialQueue(Searcher):
    """`propose` returns further trials, and an empty list once there are no more."""

    def __init__(self, trials: Iterable[Trial], propose: Callable[[], list[Trial]] = list) -> None:
        super().__init__()
        self._waiting, self._propose = deque(trials), propose

    def suggest(self, trial_id: str) -> Any:
        if not self._waiting:
            self._waiting.extend(self._propose())
        if not self._waiting:
            return Searcher.FINISHED
        trial = self._waiting.popleft()
        return {"id": trial.id, "trial": trial.model_dump_json()}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Results are read from the journal."""
