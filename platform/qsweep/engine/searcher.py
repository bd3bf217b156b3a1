"""Hands Tune the trials that remain, in packs: the stored ones, then any that Optuna proposes."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from ray.tune.search import Searcher

from qsweep.engine.packs import Pack, PackPlanner
from qsweep.spec.trial import Trial


class TrialQueue(Searcher):
    """`propose` returns the trials of a further configuration, and none once there are no more.
    `next_round` returns further trials too, but is asked only when all so far have ended.

    A trial that must wait for others is held here and not paused in Tune, where it would count
    against `max_concurrent` and could keep out those that it waits for.
    """

    def __init__(
        self,
        trials: Iterable[Trial],
        planner: PackPlanner,
        places: Callable[[], int],
        propose: Callable[[], list[Trial]] = list,
        next_round: Callable[[], list[Trial]] | None = None,
    ) -> None:
        super().__init__()
        self._planner, self._places = planner, places
        self._propose, self._next_round = propose, next_round
        self._loose = list(trials)  # not yet in a pack
        self._waiting: deque[Pack] = deque()
        self._live: dict[str, Pack] = {}  # by Tune's ids
        self.held: dict[str, Trial] = {}
        self.may_hold = False
        self.suggestions = 1  # how many configurations are proposed at a time for a free place
        self._first = True

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles it into a snapshot, which is never read."""
        return {}

    def go_on(self, trials: Iterable[Trial]) -> None:
        """Before all others, in new packs."""
        self._loose += trials

    def release(self, trial_ids: Iterable[str]) -> None:
        self.go_on(self.held.pop(name) for name in trial_ids if name in self.held)

    def suggest(self, trial_id: str) -> Any:
        if self._loose or not self._waiting:
            self._form_packs()
        if not self._waiting:
            may_split = any(len(pack) > 1 for pack in self._live.values())
            if self._live and (self.may_hold or may_split or self._next_round):
                return None
            self._loose = self._next_round() if self._next_round else []
            self._form_packs()
        if not self._waiting:
            return Searcher.FINISHED
        self._live[trial_id] = pack = self._waiting.popleft()
        return {"ids": [each.id for each in pack], "trials": [t.model_dump_json() for t in pack]}

    def _form_packs(self) -> None:
        if not self._loose and self._propose is list:  # Tune asks at every turn of its loop.
            return
        free = max(1, self._places() - len(self._live) - len(self._waiting))
        if self._first or not self._loose:  # Those that it began with count among the proposed.
            wanted = self.suggestions * free if self.suggestions > 1 else 1
            for _ in range(wanted - len({trial.config_id for trial in self._loose})):
                if not (trials := self._propose()):
                    self._propose = list
                self._loose += trials
        self._waiting.extendleft(reversed(self._planner.packs(self._loose, free)))
        self._loose, self._first = [], False

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Results are read from the journal. A pack in trouble goes on as two halves."""
        pack = self._live.pop(trial_id, [])
        if len(pack) > 1 and (error or "trouble" in (result or ())):
            half = len(pack) // 2
            self._waiting.extendleft((pack[half:], pack[:half]))
