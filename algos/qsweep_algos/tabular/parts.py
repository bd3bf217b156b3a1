"""The parts of a step, which the kernels inline.

They take pointers, and they index by unsigned numbers, to spare the handling of negative indices on
every access. An action whose weight is 0 is illegal.
"""

import math
from typing import Any

import numpy as np

from qsweep_algos.numba_private import leading_zeros
from qsweep_algos.tabular.intrinsics import at, part
from qsweep_algos.tabular.layout import RECENT_EPISODES, Population, Rule, Sampler

Pointer = Any

# Random number USES·t + use of a seed's stream serves step t, so a stream has no state.
# STEP's first half chooses the action and its second the outcome.
STEP, TIE, COIN, RESET, USES = range(5)
LOW_BITS = 2**32 - 1
COLDEST = 1e-300  # stands for a temperature of 0


@part
def draw(key: int, step: int, use: int) -> tuple[int, int]:
    """Two uniform 32-bit numbers, from SplitMix64 (Steele, Lea and Flood 2014)."""
    x = key + np.uint64(USES * step + use) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    x ^= x >> np.uint64(31)
    return np.int64(x >> np.uint64(32)), np.int64(x) & LOW_BITS  # type: ignore[return-value]


@part
def _slot(count: int, bits: int) -> int:
    shift = 64 - bits - leading_zeros(count | 1 << (bits - 1))
    return (count >> shift) + (shift << (bits - 1))


@part
def pick(sampler: Sampler, row: int, random: int) -> int:
    """The index of one of the row's outcomes."""
    bounds = at(sampler.indptr, row)
    scaled = random * (bounds[1] - bounds[0])  # its high half picks a column, its low half a side
    index = bounds[0] + (scaled >> 32)
    column = sampler.outcomes[np.uint64(index)]
    # A mask, not a branch, which the CPU could not predict.
    return index + (column.alias & ((column.keep - (scaled & LOW_BITS)) >> 63))


@part
def sample(sampler: Sampler, row: int, random: int) -> Any:
    return sampler.outcomes[np.uint64(pick(sampler, row, random))]


@part
def start(sampler: Sampler, key: int, step: int) -> int:
    return sample(sampler, len(sampler.indptr) - 2, draw(key, step, RESET)[0]).next_state


@part
def largest(q: Pointer, actions: int) -> float:
    best = q[0]
    for a in range(1, actions):
        best = q[a] if q[a] > best else best
    return best


@part
def greedy_action(q: Pointer, actions: int, key: int, step: int) -> int:
    """One of the best actions, all equally likely."""
    best, ties, action = largest(q, actions), 0, 0
    for a in range(actions):
        ties += q[a] == best
    skip = (draw(key, step, TIE)[0] * ties) >> 32
    for a in range(actions - 1):
        skip -= q[a] == best
        action += skip >= 0
    return action


@part
def explore(random: int, actions: int, epsilon: float) -> int:
    """A uniform action with probability ε, and otherwise −1."""
    scaled = random * actions
    return scaled >> 32 if (scaled & LOW_BITS) < int(epsilon * 2.0**32) else -1


@part
def explore_legally(random: int, w: Pointer, actions: int, epsilon: float) -> int:
    """As `explore`, among the legal actions."""
    legal = 0
    for a in range(actions):
        legal += w[a] > 0
    skip, action = explore(random, legal, epsilon), -1
    for a in range(actions):
        action += skip >= 0
        skip -= w[a] > 0
    return action


@part
def _weights(rule: Rule, member: int, state: int, actions: int) -> Pointer:
    return at(rule.weights, (member if rule.weights_by_member else state) * actions)


@part
def _allowed(rule: Rule, q: Pointer, w: Pointer, actions: int, spare: Pointer) -> Pointer:
    """`q`, with −∞ for the illegal actions."""
    if not rule.masked:
        return q
    for a in range(actions):
        spare[a] = q[a] if w[a] > 0 else -math.inf
    return spare


@part
def _soft_terms(q: Pointer, w: Pointer, actions: int, tau: float, terms: Pointer) -> Any:
    """Fills `terms` with w·exp((q − max q)/τ). Returns max q and their sum."""
    best, total, coldness = largest(q, actions), 0.0, 1 / max(tau, COLDEST)
    for a in range(actions):
        terms[a] = w[a] * math.exp((q[a] - best) * coldness)
        total += terms[a]
    return best, total


@part
def state_value(
    rule: Rule, i: int, w: Pointer, q: Pointer, judge: Pointer, actions: int, terms: Pointer
) -> float:
    """A state's v when `q` chooses the actions and `judge` values them. Only Double Q has two."""
    legal = _allowed(rule, q, w, actions, terms)
    if rule.soft:
        tau = at(rule.temperature, i)[0]
        best, total = _soft_terms(legal, w, actions, tau, terms)
        value = best + tau * math.log(total)
        for a in range(actions * rule.double):
            value += terms[a] / total * (judge[a] - q[a])
        return value
    best, value = legal[0], judge[0]
    for a in range(1, actions):
        value = judge[a] if legal[a] > best else value
        best = legal[a] if legal[a] > best else best
    return value


@part
def choose(
    rule: Rule, i: int, population: Population, member: int, actions: int, spare: Pointer
) -> int:
    actor, step = population.actors[member], rule.first_step + i
    row = (member * population.q.shape[1] + actor.state) * actions
    q = at(population.q, row)
    if rule.double:
        for a in range(actions):
            spare[a] = (q[a] + at(population.other_q, row)[a]) / 2
        q = spare
    w = _weights(rule, member, actor.state, actions)
    q = _allowed(rule, q, w, actions, spare)
    if rule.exploration_by_visits:
        count = 1
        for a in range(actions):
            count += at(population.visits, row)[a] + (
                at(population.other_visits, row)[a] if rule.double else 0
            )
        i = _slot(count, rule.slot_bits)
    level = at(rule.exploration, i)[0]
    random = draw(actor.key, step, STEP)[0]
    if not rule.boltzmann:
        explored = (
            explore_legally(random, w, actions, level)
            if rule.masked
            else explore(random, actions, level)
        )
        greedy = greedy_action(q, actions, actor.key, step)
        return greedy if explored < 0 else explored
    _, total = _soft_terms(q, w, actions, level, spare)
    left, action = random * 2.0**-32 * total, 0
    for a in range(actions - 1):
        left -= spare[a]
        action += left >= 0
    return action


@part
def td_target(outcome: Any, gamma: float, value: float) -> float:
    return outcome.reward + (0.0 if outcome.terminated else gamma * value)


@part
def update(rule: Rule, i: int, q: Pointer, visits: Pointer, outcome: Any, value: float) -> None:
    """The Q-learning step for one pair, given v of the state that followed."""
    count = visits[0] + 1
    visits[0] = count
    alpha = at(rule.step_size, _slot(count, rule.slot_bits) if rule.step_size_by_visits else i)[0]
    q[0] += alpha * (td_target(outcome, rule.gamma, value) - q[0])


@part
def learn(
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
    if rule.double and draw(actor.key, rule.first_step + i, COIN)[0] & 1:
        q, visits, judge = judge, population.other_visits, q
    row = (member * states + outcome.next_state) * actions
    w = _weights(rule, member, outcome.next_state, actions)
    value = state_value(rule, i, w, at(q, row), at(judge, row), actions, spare)
    update(rule, i, at(q, pair), at(visits, pair), outcome, value)
    if rule.averaged:
        average = at(population.other_q, pair)
        average[0] += (at(q, pair)[0] - average[0]) / at(visits, pair)[0]


@part
def move(actor: Any, outcome: Any) -> None:
    actor.state = outcome.next_state
    actor.score += outcome.reward
    actor.length += 1


@part
def end_episode(actor: Any) -> None:
    actor.recent[actor.episodes % RECENT_EPISODES] = actor.score
    actor.episodes += 1
    actor.length, actor.score = 0, 0.0
