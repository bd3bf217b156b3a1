"""The compiled loops.

Their parts take pointers, and they index by unsigned numbers, to spare the handling of negative
indices on every access.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from qsweep_algos.compiling import compiled
from qsweep_algos.numba_private import NO_REFERENCE_COUNTS, leading_zeros, trailing_zeros
from qsweep_algos.tabular.intrinsics import at, largest_mask, on_stack
from qsweep_algos.tabular.layout import (
    RECENT_EPISODES,
    SLOT_BITS,
    Floats,
    Ints,
    Population,
    Records,
    Rule,
    Sampler,
)

Pointer = Any

# One seed's steps form a chain, each waiting for the last. So this many seeds take each stage of
# a step together: their chains overlap in the CPU, and the stages without branches become SIMD.
LANES = 32

# Random number USES·t + use of a seed's stream serves step t, so a stream has no state.
# STEP's first half chooses the action and its second the outcome.
STEP, TIE, COIN, RESET, USES = range(5)
LOW_BITS = 2**32 - 1
COLDEST = 1e-300  # stands for a temperature of 0

# Nothing here allocates, so reference counts would only cost time.
_OPTIONS: dict[str, Any] = NO_REFERENCE_COUNTS | {"error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}
_part: Any = numba.njit(**_INLINED, **_OPTIONS)
_kernel: Any = functools.partial(compiled, **_OPTIONS)


@_part
def _draw(key: int, step: int, use: int) -> tuple[int, int]:
    """Two uniform 32-bit numbers, from SplitMix64 (Steele, Lea and Flood 2014)."""
    x = key + np.uint64(USES * step + use) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    x ^= x >> np.uint64(31)
    return np.int64(x >> np.uint64(32)), np.int64(x) & LOW_BITS  # type: ignore[return-value]


@_part
def _slot(count: int) -> int:
    shift = 64 - SLOT_BITS - leading_zeros(count | 1 << (SLOT_BITS - 1))
    return (count >> shift) + (shift << (SLOT_BITS - 1))


@_part
def _pick(sampler: Sampler, row: int, random: int) -> int:
    """The index of one of the row's outcomes."""
    bounds = at(sampler.indptr, row)
    scaled = random * (bounds[1] - bounds[0])  # its high half picks a column, its low half a side
    index = bounds[0] + (scaled >> 32)
    column = sampler.outcomes[np.uint64(index)]
    # A mask, not a branch, which the CPU could not predict.
    return index + (column.alias & ((column.keep - (scaled & LOW_BITS)) >> 63))


@_part
def _sample(sampler: Sampler, row: int, random: int) -> Any:
    return sampler.outcomes[np.uint64(_pick(sampler, row, random))]


@_part
def _start(sampler: Sampler, key: int, step: int) -> int:
    return _sample(sampler, len(sampler.indptr) - 2, _draw(key, step, RESET)[0]).next_state


@_part
def _largest(q: Pointer, actions: int) -> float:
    best = q[0]
    for a in range(1, actions):
        best = q[a] if q[a] > best else best
    return best


@_part
def _greedy(q: Pointer, actions: int, key: int, step: int) -> int:
    """One of the best actions, all equally likely."""
    best, ties, action = _largest(q, actions), 0, 0
    for a in range(actions):
        ties += q[a] == best
    skip = (_draw(key, step, TIE)[0] * ties) >> 32
    for a in range(actions - 1):
        skip -= q[a] == best
        action += skip >= 0
    return action


@_part
def _explore(random: int, actions: int, epsilon: float) -> int:
    """A uniform action with probability ε, and otherwise −1."""
    scaled = random * actions
    return scaled >> 32 if (scaled & LOW_BITS) < int(epsilon * 2.0**32) else -1


@_part
def _soft_terms(q: Pointer, w: Pointer, actions: int, tau: float, terms: Pointer) -> Any:
    """Fills `terms` with w·exp((q − max q)/τ). Returns max q and their sum."""
    best, total, coldness = _largest(q, actions), 0.0, 1 / max(tau, COLDEST)
    for a in range(actions):
        terms[a] = w[a] * math.exp((q[a] - best) * coldness)
        total += terms[a]
    return best, total


@_part
def _value(
    rule: Rule, i: int, state: int, q: Pointer, judge: Pointer, actions: int, terms: Pointer
) -> float:
    """v(state) when `q` chooses the actions and `judge` values them. Only Double Q has two."""
    if rule.soft:
        tau = at(rule.temperature, i)[0]
        best, total = _soft_terms(q, at(rule.weights, state * actions), actions, tau, terms)
        value = best + tau * math.log(total)
        for a in range(actions * rule.double):
            value += terms[a] / total * (judge[a] - q[a])
        return value
    best, value = q[0], judge[0]
    for a in range(1, actions):
        value = judge[a] if q[a] > best else value
        best = q[a] if q[a] > best else best
    return value


@_part
def _choose(
    rule: Rule, i: int, population: Population, member: int, actions: int, spare: Pointer
) -> int:
    actor, step = population.actors[member], rule.first_step + i
    row = (member * population.q.shape[1] + actor.state) * actions
    q = at(population.q, row)
    if rule.double:
        for a in range(actions):
            spare[a] = (q[a] + at(population.other_q, row)[a]) / 2
        q = spare
    if rule.exploration_by_visits:
        count = 1
        for a in range(actions):
            count += at(population.visits, row)[a] + (
                at(population.other_visits, row)[a] if rule.double else 0
            )
        i = _slot(count)
    level = at(rule.exploration, i)[0]
    random = _draw(actor.key, step, STEP)[0]
    if not rule.boltzmann:
        explored, greedy = _explore(random, actions, level), _greedy(q, actions, actor.key, step)
        return greedy if explored < 0 else explored
    _, total = _soft_terms(q, at(rule.weights, actor.state * actions), actions, level, spare)
    left, action = random * 2.0**-32 * total, 0
    for a in range(actions - 1):
        left -= spare[a]
        action += left >= 0
    return action


@_part
def _target(outcome: Any, gamma: float, value: float) -> float:
    return outcome.reward + (0.0 if outcome.terminated else gamma * value)


@_part
def _update(rule: Rule, i: int, q: Pointer, visits: Pointer, outcome: Any, value: float) -> None:
    """The Q-learning step for one pair, given v of the state that followed."""
    count = visits[0] + 1
    visits[0] = count
    alpha = at(rule.step_size, _slot(count) if rule.step_size_by_visits else i)[0]
    q[0] += alpha * (_target(outcome, rule.gamma, value) - q[0])


@_part
def _learn(
    rule: Rule,
    i: int,
    population: Population,
    member: int,
    actions: int,
    pair: int,
    outcome: Any,
    spare: Pointer,
) -> None:
    actor, states = population.actors[member], population.q.shape[1]
    pair += member * states * actions
    q, visits, judge = (
        population.q,
        population.visits,
        population.other_q if rule.double else population.q,
    )
    if rule.double and _draw(actor.key, rule.first_step + i, COIN)[0] & 1:
        q, visits, judge = judge, population.other_visits, q
    row = (member * states + outcome.next_state) * actions
    value = _value(rule, i, outcome.next_state, at(q, row), at(judge, row), actions, spare)
    _update(rule, i, at(q, pair), at(visits, pair), outcome, value)
    if rule.averaged:
        average = at(population.other_q, pair)
        average[0] += (at(q, pair)[0] - average[0]) / at(visits, pair)[0]


@_part
def _move(actor: Any, outcome: Any) -> None:
    actor.state = outcome.next_state
    actor.score += outcome.reward
    actor.length += 1


@_part
def _end_episode(actor: Any) -> None:
    actor.recent[actor.episodes % RECENT_EPISODES] = actor.score
    actor.episodes += 1
    actor.length, actor.score = 0, 0.0


@functools.cache
def walk(actions: int, plain_choice: bool, plain_update: bool) -> Callable[..., None]:
    """The kernel that follows a trajectory for each seed, unrolled for this many actions.

    Each half of a step has a faster form for the usual case: ε-greedy on one table with ε counted
    in steps, and the standard update with a hard maximum.
    """

    def kernel(rule: Rule, population: Population, sampler: Sampler, spare: Floats) -> None:
        seeds, states, _ = population.q.shape
        keys, explored, chances = on_stack(LANES), on_stack(LANES), on_stack(LANES)
        pairs, picks, terms = on_stack(LANES), on_stack(LANES), at(spare, 0)
        for first in range(0, seeds, LANES):
            lanes = min(LANES, seeds - first)
            for lane in range(lanes):
                actor = population.actors[np.uint64(first + lane)]
                keys[lane] = actor.key
                if rule.first_step == 0:
                    actor.state = _start(sampler, actor.key, 0)
            for i in range(rule.steps):
                step = rule.first_step + i
                epsilon = at(rule.exploration, i)[0] if plain_choice else 0.0
                for lane in range(lanes):
                    random, chances[lane] = _draw(np.uint64(keys[lane]), step, STEP)
                    explored[lane] = _explore(random, actions, epsilon)
                for lane in range(lanes):
                    actor = population.actors[np.uint64(first + lane)]
                    if plain_choice:
                        q = at(population.q, ((first + lane) * states + actor.state) * actions)
                        best = largest_mask(q, actions)
                        action = trailing_zeros(best)
                        if best & (best - 1):  # a tie
                            action = _greedy(q, actions, actor.key, step)
                        action = action if explored[lane] < 0 else explored[lane]
                    else:
                        action = _choose(rule, i, population, first + lane, actions, terms)
                    pairs[lane] = actor.state * actions + action
                for lane in range(lanes):
                    picks[lane] = _pick(sampler, pairs[lane], chances[lane])
                for lane in range(lanes):
                    actor = population.actors[np.uint64(first + lane)]
                    outcome = sampler.outcomes[np.uint64(picks[lane])]
                    if plain_update:
                        table = (first + lane) * states * actions
                        value = _largest(
                            at(population.q, table + outcome.next_state * actions), actions
                        )
                        pair = table + pairs[lane]
                        _update(
                            rule,
                            i,
                            at(population.q, pair),
                            at(population.visits, pair),
                            outcome,
                            value,
                        )
                    else:
                        _learn(
                            rule, i, population, first + lane, actions, pairs[lane], outcome, terms
                        )
                    _move(actor, outcome)
                    if outcome.terminated or actor.length == sampler.time_limit:
                        _end_episode(actor)
                        actor.state = _start(sampler, actor.key, step + 1)

    # Its own cache files: processes that fill one index at once can mix up their entries.
    kernel.__qualname__ = f"walk_{actions}_{plain_choice:d}{plain_update:d}"
    return _kernel(kernel)


@_kernel
def choose(rule: Rule, i: int, population: Population, chosen: Ints, spare: Floats) -> None:
    """The first half of `walk`'s step, for an env that Python steps. `spare` is one row."""
    for member in range(len(chosen)):
        chosen[member] = _choose(rule, i, population, member, len(spare), at(spare, 0))


@_kernel
def learn(
    rule: Rule,
    i: int,
    population: Population,
    chosen: Ints,
    outcomes: Records,
    ended: Any,
    spare: Floats,
) -> None:
    """The second half."""
    for member in range(len(chosen)):
        actor = population.actors[member]
        pair = actor.state * len(spare) + chosen[member]
        _learn(rule, i, population, member, len(spare), pair, outcomes[member], at(spare, 0))
        _move(actor, outcomes[member])
        if ended[member]:
            _end_episode(actor)


@_kernel
def sweep(
    rule: Rule, population: Population, sampler: Sampler, values: Floats, spare: Floats
) -> None:
    """Synchronous sampling: a step updates every pair, from the tables as they were before it.

    `values` has two rows, for v by `q` and by `other_q`.
    """
    seeds, states, actions = population.q.shape
    pairs, terms, gamma = states * actions, at(spare, 0), rule.gamma
    v, other_v = at(values, 0), at(values, values.shape[1])
    for member in range(seeds):
        key, table = population.actors[member].key, member * pairs
        q, other_q = at(population.q, table), at(population.other_q, table)
        for i in range(rule.steps):
            step, alpha = rule.first_step + i, at(rule.step_size, i)[0]
            for s in range(states):
                row = at(population.q, table + s * actions)
                other_row = at(population.other_q, table + s * actions)
                v[s] = _value(rule, i, s, row, other_row if rule.double else row, actions, terms)
                if rule.double or rule.speedy:
                    judge = row if rule.double else other_row
                    other_v[s] = _value(rule, i, s, other_row, judge, actions, terms)
            for pair in range(pairs):
                first, second = _draw(key, step * pairs + pair, STEP)
                outcome = _sample(sampler, pair, first)
                target = _target(outcome, gamma, v[outcome.next_state])
                old = q[pair]
                if rule.speedy:
                    previous = _target(outcome, gamma, other_v[outcome.next_state])
                    q[pair] += alpha * (previous - old) + (1 - alpha) * (target - previous)
                    other_q[pair] = old
                    continue
                q[pair] += alpha * (target - old)
                if rule.averaged:
                    other_q[pair] += (q[pair] - other_q[pair]) / (step + 1)
                elif rule.double:
                    outcome = _sample(sampler, pair, second)
                    target = _target(outcome, gamma, other_v[outcome.next_state])
                    other_q[pair] += alpha * (target - other_q[pair])


@_kernel
def play(
    sampler: Sampler, policies: Ints, keys: Any, epsilon: float, cap: int, returns: Floats
) -> None:
    """Fills `returns` (seeds, episodes) by following `policies` (seeds, S)."""
    actions = (len(sampler.indptr) - 2) // policies.shape[1]
    for member in range(len(keys)):
        key, step = keys[member], 0
        for episode in range(returns.shape[1]):
            state, score = _start(sampler, key, step), 0.0
            for _ in range(cap):
                first, second = _draw(key, step, STEP)
                step += 1
                action = _explore(first, actions, epsilon)
                action = policies[member, state] if action < 0 else action
                outcome = _sample(sampler, state * actions + action, second)
                state, score = outcome.next_state, score + outcome.reward
                if outcome.terminated:
                    break
            returns[member, episode] = score
