"""The bisimulation metric, against iterating its operator with POT's exact solver."""

import dataclasses
import itertools
import time
from collections.abc import Iterator

import numpy as np
import ot

from benchmarks.table import Row, show
from qsweep_algos import EnvSpec
from qsweep_algos.envs.exact.model import model_of
from qsweep_algos.mdp import FiniteMDP, bisimulate, regret, solve
from qsweep_algos.mdp.finite import Floats

AGREEMENT = 1e-6


def by_iteration(mdp: FiniteMDP, gamma: float, ours: Floats) -> tuple[int, float]:
    """The sweeps and CPU-seconds until F, applied from 0, agrees with `ours`.

    The peer has every advantage: half of the pairs, problems cut down to their supports, no call
    for a point mass, and a stopping rule that knows the answer.
    """
    transitions, rewards = mdp.with_ending()
    states, actions = rewards.shape
    rows = [slice(*transitions.indptr[pair : pair + 2]) for pair in range(states * actions)]
    points, mass = [transitions.indices[r] for r in rows], [transitions.data[r] for r in rows]
    d, started = np.zeros((states, states)), time.process_time()
    for sweep in range(1, 400):
        after = np.zeros_like(d)
        for s, t in itertools.combinations(range(states), 2):
            for a in range(actions):
                p, q = s * actions + a, t * actions + a
                cost = d[points[p][:, None], points[q]]
                if min(cost.shape) == 1:
                    moved = mass[p] @ cost @ mass[q]
                else:
                    moved = ot.emd2(mass[p], mass[q], cost)
                apart = (1 - gamma) * abs(rewards[s, a] - rewards[t, a]) + gamma * moved
                after[s, t] = max(after[s, t], apart)
        d = after + after.T
        if np.abs(d[:-1, :-1] - ours).max() <= AGREEMENT:
            return sweep, time.process_time() - started
    raise AssertionError("the two methods disagree")


def timed(env: str, gamma: float, **args: object) -> tuple[FiniteMDP, Floats, float]:
    model = model_of(EnvSpec(id=env, args=args))
    assert model is not None
    mdp = dataclasses.replace(model)  # a copy, of which nothing is cached
    started = time.process_time()
    metric = bisimulate(mdp, gamma).metric
    return mdp, metric, time.process_time() - started


def measure() -> Iterator[Row]:
    timed("FrozenLake-v1", 0.9)  # loads the compiled loops
    mdp, metric, ours = timed("FrozenLake8x8-v1", 0.9)
    sweeps, peer = by_iteration(mdp, 0.9, metric)
    yield Row(
        "Bisimulation metric, FrozenLake8x8, γ = 0.9",
        f"{ours:.3f} CPU-s",
        f"POT emd2, {sweeps} sweeps to agree within {AGREEMENT:g}: {peer:.1f}",
        peer / ours,
    )
    for name, rainy in (("rainy Taxi", True), ("Taxi", False)):
        mdp, _, ours = timed("Taxi-v3", 0.99, is_rainy=rainy)
        yield Row(f"Bisimulation metric, {name}, γ = 0.99", f"{ours:.2f} CPU-s")

    policies = np.random.default_rng(0).integers(mdp.actions, size=(2000, mdp.states))
    started = time.process_time()
    regret(mdp, 0.99, policies)
    each_ms = (time.process_time() - started) / len(policies) * 1000
    yield Row("Exact regret of a policy on Taxi", f"{each_ms:.3f} CPU-ms")

    garnet = model_of(EnvSpec(id="qsweep/Garnet-v0", args={"states": 100_000}))
    assert garnet is not None
    started = time.process_time()
    solve(garnet, 0.99)
    yield Row("Q* of a Garnet of 100,000 states", f"{time.process_time() - started:.1f} CPU-s")


if __name__ == "__main__":
    show(measure())
