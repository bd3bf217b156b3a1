"""Hands Tune the trials that remain: the stored ones first, then any that Optuna proposes."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from ray.tune.search import Searcher

from qsweep.spec.trial import Trial


class TrialQueue(Searcher):
    """`propose` returns further trials, and an empty list once there are no more.
    `next_round` does the same, but is asked only when all trials so far have ended.

    A trial that must wait for others is held here and not paused in Tune, where it would count
    against `max_concurrent` and could keep out those that it waits for.
    """

    def __init__(
        self,
        trials: Iterable[Trial],
        propose: Callable[[], list[Trial]] = list,
        next_round: Callable[[], list[Trial]] | None = None,
    ) -> None:
        super().__init__()
        self._waiting, self._propose, self._next_round = deque(trials), propose, next_round
        self._live: set[str] = set()  # by Tune's ids
        self.held: dict[str, Trial] = {}
        self.may_hold = False

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles it into a snapshot, which is never read."""
        return {}

    def release(self, trial_ids: Iterable[str]) -> None:
        """Those of them that are held go on before all others."""
        trials = [self.held.pop(name) for name in trial_ids if name in self.held]
        self._waiting.extendleft(reversed(trials))

    def suggest(self, trial_id: str) -> Any:
        if not self._waiting:
            self._waiting.extend(self._propose())
        if not self._waiting:
            self._propose = list
            if self._live and (self.may_hold or self._next_round):
                return None
            self._waiting.extend(self._next_round() if self._next_round else ())
        if not self._waiting:
            return Searcher.FINISHED
        trial = self._waiting.popleft()
        self._live.add(trial_id)
        return {"id": trial.id, "trial": trial.model_dump_json()}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Results are read from the journal."""
        self._live.discard(trial_id)
