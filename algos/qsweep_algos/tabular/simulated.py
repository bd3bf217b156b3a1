"""Experience drawn from a known model, by the compiled kernels."""

import functools
import itertools
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from qsweep_algos import seeding
from qsweep_algos.agent import State, Task
from qsweep_algos.evaluation import cap_note, evaluation_rules
from qsweep_algos.mdp import FiniteMDP
from qsweep_algos.tabular import kernels
from qsweep_algos.tabular.layout import OUTCOME, Floats, Ints, Population, Rule, Sampler, greedy

_MASK_BITS = 32  # the plain choice holds a bit for each action


class SimulatedWorld:
    def __init__(
        self, mdp: FiniteMDP, task: Task, population: Population, synchronous: bool
    ) -> None:
        self._task, self._population, self._synchronous = task, population, synchronous
        self._sampler = sampler_of(mdp)
        self._legal = mdp.legal
        self.rules = evaluation_rules(task.env, task.evaluation, mdp.legal is not None)
        self._notes: list[str] = []
        self._told = False

    def advance(self, rule: Rule) -> None:
        seeds = len(self._task.seeds)
        threads = min(self._task.threads, seeds)
        cuts = itertools.pairwise(seeds * k // threads for k in range(threads + 1))
        parts = [self._population.part(slice(*cut)) for cut in cuts]
        run = functools.partial(self._run, rule)
        if threads == 1:
            run(*parts)
        else:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(run, parts))

    def _run(self, rule: Rule, population: Population) -> None:
        _, states, actions = population.q.shape
        spare = np.empty(actions + 16)  # padded, so that no two threads write to one cache line
        if self._synchronous:
            kernels.sweep(rule, population, self._sampler, np.empty((2, states + 8)), spare)
            return
        kernels.walk(actions, *_fastest_form(rule, actions))(rule, population, self._sampler, spare)

    def returns(self, q: Floats, step: int) -> tuple[Floats, Ints]:
        """As `SteppedWorld`'s, drawn from the model under the rules that stepped episodes have."""
        rules, policies = self.rules, greedy(q, self._legal)
        legal = np.zeros((0, 0)) if self._legal is None else self._legal.astype(np.float64)
        keys = stream_keys(self._task.seeds, "evaluation", step)
        returns = np.empty((len(keys), self._task.evaluation.episodes))
        capped = np.zeros(len(keys), np.int64)
        kernels.play(
            self._sampler, legal, policies, keys, float(rules.epsilon), rules.cap, returns, capped
        )
        if capped.any() and rules.cuts_short and not self._told:
            self._notes, self._told = [cap_note(int(capped.sum()), returns.size, step, rules)], True
        return returns, capped

    def statistics(self, member: int) -> dict[str, Any]:
        return {}

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, []
        return notes

    def get_state(self) -> State:
        return {}

    def set_state(self, state: State) -> list[str]:
        return []

    def close(self) -> None:
        pass


def _fastest_form(rule: Rule, actions: int) -> tuple[bool, kernels.Backup]:
    """The last two arguments of `kernels.walk`."""
    if rule.masked:
        return False, "any"
    if actions > _MASK_BITS:
        return False, "any" if rule.double or rule.averaged or rule.soft else "hard"
    plain_choice = not (rule.boltzmann or rule.exploration_by_visits)
    if rule.double:
        return (True, "double") if plain_choice and not rule.soft else (False, "any")
    return plain_choice, "any" if rule.averaged else "soft" if rule.soft else "hard"


def stream_keys(seeds: tuple[int, ...], name: str, *index: int) -> np.ndarray:
    return np.array([_stream_key(seed, name, *index) for seed in seeds], np.uint64)


@functools.lru_cache(maxsize=2**14)  # A sweep's trials evaluate the same seeds at the same steps.
def _stream_key(seed: int, name: str, *index: int) -> int:
    return int(seeding.sequence(seed, name, *index).generate_state(1, np.uint64)[0])


@functools.lru_cache(maxsize=4)
def sampler_of(mdp: FiniteMDP) -> Sampler:
    starts = np.flatnonzero(mdp.start)
    indptr = np.append(mdp.indptr, mdp.indptr[-1] + len(starts))
    outcomes = np.zeros(indptr[-1], OUTCOME)
    outcomes["next_state"] = np.append(mdp.next_state, starts)
    outcomes["reward"][: len(mdp.reward)] = mdp.reward
    outcomes["terminated"][: len(mdp.reward)] = mdp.terminated
    start = np.cumsum(mdp.start[starts])
    outcomes["keep"], outcomes["alias"] = alias_tables(
        indptr, np.append(mdp.cumulative, start / start[-1])
    )
    return Sampler(indptr, outcomes, mdp.time_limit or 0)


def alias_tables(indptr: Ints, cumulative: Floats) -> tuple[Ints, Ints]:
    """The alias tables of all rows at once, as the `keep` and `alias` of `OUTCOME`.

    Lay the light outcomes' deficits end to end, and beside them the heavy ones' excesses. A light
    column is filled by the heavy outcome at which its deficit begins; a heavy one that so gives
    too much is filled by the next. Masses are whole numbers, so each row balances exactly.
    """
    full, sizes = 2**32, np.diff(indptr)
    running = np.rint(cumulative * np.repeat(sizes, sizes) * full).astype(np.int64)
    mass = np.diff(running, prepend=0)
    mass[indptr[:-1]] = running[indptr[:-1]]
    light, heavy = np.flatnonzero(mass < full), np.flatnonzero(mass > full)
    deficit = full - mass[light]
    owed, given = np.cumsum(deficit), np.cumsum(mass[heavy] - full)

    alias = np.zeros_like(mass)
    alias[light] = heavy[np.searchsorted(given, owed - deficit, side="right")] - light
    overdrawn = owed[np.searchsorted(owed, given)] - given
    mass[heavy] = full - overdrawn
    alias[heavy[:-1]] = np.diff(heavy) * (overdrawn[:-1] > 0)
    return np.maximum(mass - 1, 0), alias
