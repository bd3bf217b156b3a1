"""Puts an `Exploration`, which is written for one env, to work on all lanes of a population."""

import json
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qsweep_algos import seeding
from qsweep_algos.agent import State
from qsweep_algos.deep.debugging import unseen
from qsweep_algos.deep.exploration.base import Exploration
from qsweep_algos.deep.exploration.boltzmann import Boltzmann
from qsweep_algos.deep.exploration.persistent import Persistent
from qsweep_algos.deep.parts.instances import Instance
from qsweep_algos.deep.parts.part import Part, Value
from qsweep_algos.deep.parts.randomness import global_state, seeded
from qsweep_algos.deep.parts.settings import PartSettings
from qsweep_algos.errors import InputError
from qsweep_algos.importing import cached_until_unload

SHIPPED: dict[str, type[Exploration]] = {"boltzmann": Boltzmann, "persistent": Persistent}
_REHEARSED_STEPS = 200


class Explorers:
    """`parts` has each member's. `firsts` says which lanes have begun an episode since they last
    acted, member by member.
    """

    def __init__(
        self, parts: Sequence[Part], seeds: tuple[int, ...], firsts: NDArray[np.bool_]
    ) -> None:
        self._parts, self._firsts, self._lanes = parts, firsts, len(firsts) // len(seeds)
        keys = [(seed, lane) for seed in seeds for lane in range(self._lanes)]
        self._rules = [Instance(parts[i // self._lanes], *key) for i, key in enumerate(keys)]
        self._randoms = [seeding.generator(seed, "exploration rule", k) for seed, k in keys]

    def act(self, q: NDArray[np.float32], step: int, first_lane: int = 0) -> NDArray[np.int64]:
        """From Q (members, n, actions) on each member's next n lanes, which step in turn."""
        actions, rows = np.empty(q.shape[:2], np.int64), q.astype(np.float64)
        legal, sound = q != -np.inf, q < np.inf
        for i in range(q.shape[1]):
            for m, part in enumerate(self._parts):
                if m == 0 or part is not self._parts[m - 1]:
                    scheduled = part.values_at(step + i)
                lane = m * self._lanes + first_lane + i
                if not (sound[m, i].all() and legal[m, i].any()):  # It has diverged.
                    actions[m, i] = legal[m, i].argmax()
                    continue
                rule, first = self._rules[lane].object, bool(self._firsts[lane])
                vars(rule).update(scheduled)
                chosen = rule.act(rows[m, i], self._randoms[lane], first)
                actions[m, i], self._firsts[lane] = _checked(part, chosen, legal[m, i]), False
        return actions

    def get_state(self, lane: int) -> State:
        random = json.dumps(self._randoms[lane].bit_generator.state)
        return self._rules[lane].get_state() | {"random": random, "first": bool(self._firsts[lane])}

    def set_state(self, lane: int, state: State) -> None:
        self._rules[lane].set_state(state)
        self._firsts[lane] = state.get("first", True)
        if state:
            self._randoms[lane].bit_generator.state = json.loads(state["random"])


def _checked(part: Part, chosen: Any, legal: NDArray[np.bool_]) -> int:
    if hasattr(chosen, "__index__") and 0 <= (action := operator.index(chosen)) < len(legal):
        if legal[action]:
            return action
        problem = "an illegal action. Their Q is −inf: choose among np.flatnonzero(q > -np.inf)"
    else:
        problem = f"which is no whole number from 0 to {len(legal) - 1}"
    raise InputError(f"{part.reference}.act returned {chosen!r}, {problem}")


def exploration_part(settings: PartSettings, value: Value, actions: int, masked: bool) -> Part:
    """Raises `InputError` for a rule that cannot be made, or that fails its rehearsal."""
    part = Part("exploration", settings, Exploration, SHIPPED, value)
    with part.blamed():
        if not part.unbatched:
            _rehearse(part, actions, masked)
    return part


@cached_until_unload(256)
def _rehearse(part: Part, actions: int, masked: bool) -> None:
    """Plays made-up Q values twice, the second time with a resume halfway."""
    q = np.random.default_rng(0).normal(size=(_REHEARSED_STEPS, 1, 1, actions)).astype(np.float32)
    if masked and actions > 1:
        q[::2, ..., 0] = -np.inf

    def played(resume_at: int) -> list[int]:
        firsts, taken = np.ones(1, np.bool_), []
        explorers = Explorers([part], (0,), firsts)
        for step, values in enumerate(q, 1):
            if step == resume_at:
                state, explorers = explorers.get_state(0), Explorers([part], (0,), firsts)
                explorers.set_state(0, state)
            firsts |= step % 37 == 0
            taken.append(explorers.act(values, step).item())
        return taken

    with seeded(0), unseen():
        generators = global_state()
        try:
            repeats = played(0) == played(_REHEARSED_STEPS // 2)
        except InputError:
            raise
        except Exception as error:  # The user's code may raise anything.
            raise InputError(f"{part.reference} raised {type(error).__name__}: {error}") from error
        if not repeats or generators != global_state():
            raise InputError(
                f"{part.reference} would neither repeat nor resume. Draw only from the `random` "
                "that `act` is given, and keep what it remembers in attributes of `self`"
            )
