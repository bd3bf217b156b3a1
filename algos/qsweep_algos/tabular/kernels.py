"""The compiled loops."""

import functools
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from qsweep_algos.compiling import compiled
from qsweep_algos.numba_private import trailing_zeros
from qsweep_algos.tabular import parts
from qsweep_algos.tabular.elementary import exp, log
from qsweep_algos.tabular.intrinsics import (
    OPTIONS,
    at,
    distance,
    floats_on_stack,
    largest_mask,
    on_stack,
    part,
)
from qsweep_algos.tabular.layout import Floats, Ints, Population, Records, Rule, Sampler
from qsweep_algos.tabular.parts import COIN, COLDEST, STEP, Pointer

Backup = Literal["hard", "double", "soft", "any"]

# One seed's steps form a chain, each waiting for the last. So this many seeds take each stage of
# a step together: their chains overlap in the CPU, and the stages without branches become SIMD.
LANES = 32

_kernel: Any = functools.partial(compiled, **OPTIONS)


@part
def _soft_values(
    rule: Rule,
    i: int,
    population: Population,
    tables: int,
    sampler: Sampler,
    picks: Pointer,
    lanes: int,
    actions: int,
    terms: Pointer,
    totals: Pointer,
    values: Pointer,
) -> None:
    """Fills `values` with v of each lane's next state. Their tables begin at entry `tables`."""
    tau = at(rule.temperature, i)[0]
    coldness, pairs = 1 / max(tau, COLDEST), population.q.shape[1] * actions
    for lane in range(lanes):
        row = sampler.outcomes[np.uint64(picks[lane])].next_state * actions
        q = at(population.q, tables + lane * pairs + row)
        values[lane] = best = parts.largest(q, actions)
        for a in range(actions):
            terms[lane * actions + a] = (q[a] - best) * coldness
    for k in range(lanes * actions):
        terms[k] = exp(terms[k])
    for lane in range(lanes):
        w = at(rule.weights, sampler.outcomes[np.uint64(picks[lane])].next_state * actions)
        total = 0.0
        for a in range(actions):
            total += w[a] * terms[lane * actions + a]
        totals[lane] = total
    for lane in range(lanes):
        values[lane] += tau * log(totals[lane])


@functools.cache
def walk(actions: int, plain_choice: bool, backup: Backup) -> Callable[..., None]:
    """The kernel that follows a trajectory for each seed, unrolled for this many actions.

    Each half of a step has faster forms for the usual cases, all without masks: ε-greedy with ε
    counted in steps, and each `backup` but "any". Double Q's two go together.
    """
    hard, double, soft = (backup == name for name in ("hard", "double", "soft"))
    soft_room = LANES * actions if soft else 1

    def kernel(rule: Rule, population: Population, sampler: Sampler, spare: Floats) -> None:
        seeds, states, _ = population.q.shape
        keys, explored, chances = on_stack(LANES), on_stack(LANES), on_stack(LANES)
        pairs, picks, coins = on_stack(LANES), on_stack(LANES), on_stack(LANES)
        mean, terms = floats_on_stack(actions), floats_on_stack(soft_room)
        values, totals = floats_on_stack(LANES), floats_on_stack(LANES)
        # Offsets from a table to its twin. The CPU could not predict a branch on the coin.
        to_other_q = distance(population.q, population.other_q)
        to_other_visits = distance(population.visits, population.other_visits)
        for first in range(0, seeds, LANES):
            lanes = min(LANES, seeds - first)
            for lane in range(lanes):
                actor = population.actors[np.uint64(first + lane)]
                keys[lane] = actor.key
                if rule.first_step == 0:
                    actor.state = parts.start(sampler, actor.key, 0)
            for i in range(rule.steps):
                step = rule.first_step + i
                epsilon = at(rule.exploration, i)[0] if plain_choice else 0.0
                for lane in range(lanes):
                    random, chances[lane] = parts.draw(np.uint64(keys[lane]), step, STEP)
                    explored[lane] = parts.explore(random, actions, epsilon)
                    if double:
                        coins[lane] = -(parts.draw(np.uint64(keys[lane]), step, COIN)[0] & 1)
                for lane in range(lanes):
                    actor = population.actors[np.uint64(first + lane)]
                    if plain_choice:
                        row = ((first + lane) * states + actor.state) * actions
                        q = at(population.q, row)
                        if double:
                            for a in range(actions):
                                mean[a] = (q[a] + at(population.other_q, row)[a]) / 2
                            q = mean
                        best = largest_mask(q, actions)
                        action = trailing_zeros(best)
                        if best & (best - 1):  # a tie
                            action = parts.greedy_action(q, actions, actor.key, step)
                        action = action if explored[lane] < 0 else explored[lane]
                    else:
                        action = parts.choose(
                            rule, i, population, first + lane, actions, at(spare, 0)
                        )
                    pairs[lane] = actor.state * actions + action
                for lane in range(lanes):
                    picks[lane] = parts.pick(sampler, pairs[lane], chances[lane])
                if soft:
                    tables = first * states * actions
                    _soft_values(
                        rule,
                        i,
                        population,
                        tables,
                        sampler,
                        picks,
                        lanes,
                        actions,
                        terms,
                        totals,
                        values,
                    )
                for lane in range(lanes):
                    actor = population.actors[np.uint64(first + lane)]
                    outcome = sampler.outcomes[np.uint64(picks[lane])]
                    table = (first + lane) * states * actions
                    pair, row = table + pairs[lane], table + outcome.next_state * actions
                    if double:
                        own, other = to_other_q & coins[lane], to_other_q & ~coins[lane]
                        best = largest_mask(at(population.q, own + row), actions)
                        value = at(population.q, other + row)[trailing_zeros(best)]
                        visits = at(population.visits, (to_other_visits & coins[lane]) + pair)
                        parts.update(rule, i, at(population.q, own + pair), visits, outcome, value)
                    elif hard or soft:
                        value = (
                            values[lane] if soft else parts.largest(at(population.q, row), actions)
                        )
                        visits = at(population.visits, pair)
                        parts.update(rule, i, at(population.q, pair), visits, outcome, value)
                    else:
                        member, pair = first + lane, pairs[lane]
                        parts.learn(
                            rule, i, population, member, actions, pair, outcome, at(spare, 0)
                        )
                    parts.move(actor, outcome)
                    if outcome.terminated or actor.length == sampler.time_limit:
                        parts.end_episode(actor)
                        actor.state = parts.start(sampler, actor.key, step + 1)

    # Its own cache files: processes that fill one index at once can mix up their entries.
    kernel.__qualname__ = f"walk_{actions}_{plain_choice:d}_{backup}"
    return _kernel(kernel)


@_kernel
def choose(rule: Rule, i: int, population: Population, chosen: Ints, spare: Floats) -> None:
    """The first half of `walk`'s step, for an env that Python steps. `spare` is one row."""
    for member in range(len(chosen)):
        chosen[member] = parts.choose(rule, i, population, member, len(spare), at(spare, 0))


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
        parts.learn(rule, i, population, member, len(spare), pair, outcomes[member], at(spare, 0))
        parts.move(actor, outcomes[member])
        if ended[member]:
            parts.end_episode(actor)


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
                w = at(rule.weights, s * actions)
                v[s] = parts.state_value(
                    rule, i, w, row, other_row if rule.double else row, actions, terms
                )
                if rule.double or rule.speedy:
                    judge = row if rule.double else other_row
                    other_v[s] = parts.state_value(rule, i, w, other_row, judge, actions, terms)
            for pair in range(pairs):
                if rule.masked and at(rule.weights, pair)[0] == 0:
                    continue
                first, second = parts.draw(key, step * pairs + pair, STEP)
                outcome = parts.sample(sampler, pair, first)
                target = parts.td_target(outcome, gamma, v[outcome.next_state])
                old = q[pair]
                if rule.speedy:
                    previous = parts.td_target(outcome, gamma, other_v[outcome.next_state])
                    q[pair] += alpha * (previous - old) + (1 - alpha) * (target - previous)
                    other_q[pair] = old
                    continue
                q[pair] += alpha * (target - old)
                if rule.averaged:
                    other_q[pair] += (q[pair] - other_q[pair]) / (step + 1)
                elif rule.double:
                    outcome = parts.sample(sampler, pair, second)
                    target = parts.td_target(outcome, gamma, other_v[outcome.next_state])
                    other_q[pair] += alpha * (target - other_q[pair])


@_kernel
def play(
    sampler: Sampler,
    legal: Floats,
    policies: Ints,
    keys: Any,
    epsilon: float,
    cap: int,
    returns: Floats,
    capped: Ints,
) -> None:
    """Fills `returns` (seeds, episodes) by following `policies` (seeds, S).

    `legal` is (S, A), or empty if all is. `capped` counts each seed's episodes that reach the cap.
    """
    actions = (len(sampler.indptr) - 2) // policies.shape[1]
    for member in range(len(keys)):
        key, step = keys[member], 0
        for episode in range(returns.shape[1]):
            state, score = parts.start(sampler, key, step), 0.0
            for _ in range(cap):
                first, second = parts.draw(key, step, STEP)
                step += 1
                if legal.size:
                    action = parts.explore_legally(
                        first, at(legal, state * actions), actions, epsilon
                    )
                else:
                    action = parts.explore(first, actions, epsilon)
                action = policies[member, state] if action < 0 else action
                outcome = parts.sample(sampler, state * actions + action, second)
                state, score = outcome.next_state, score + outcome.reward
                if outcome.terminated:
                    break
            else:
                capped[member] += 1
            returns[member, episode] = score
