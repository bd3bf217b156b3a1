"""Q-learning and soft Q-learning with one table for each seed."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from qsweep_algos.agent import Agent, Description, Settings, State, Task
from qsweep_algos.errors import InputError
from qsweep_algos.mdp import FiniteMDP, q_error, regret, solve
from qsweep_algos.metrics import RETURN, TRAIN_RETURN, Metric
from qsweep_algos.schedules import BaseSchedule
from qsweep_algos.tabular.layout import (
    ACTOR,
    EXACT_SLOT_BITS,
    OUTCOME,
    RECENT_EPISODES,
    SLOT_BITS,
    Floats,
    Population,
    Rule,
    greedy,
)
from qsweep_algos.tabular.problem import Problem, problem_of
from qsweep_algos.tabular.settings import SoftQSettings, TabularQSettings
from qsweep_algos.tabular.visit_tables import VisitTables
from qsweep_algos.truth.values import exact_metrics

__all__ = ["SoftQAgent", "TabularQAgent"]

_CHUNK_STEPS = 2**15  # the length of a schedule's table, and so of one call to a kernel
_ACTOR_STATE = ("state", "length", "score", "episodes", "recent")


def _metrics(settings: TabularQSettings, problem: Problem) -> dict[str, Metric]:
    mdp, metrics = problem.mdp, {"return": RETURN}
    if mdp is not None:
        metrics |= exact_metrics(mdp)
        if isinstance(settings, SoftQSettings):
            metrics["limit_regret"] = Metric("Regret of the fixed point's greedy policy", "min")
    if settings.synchronous:
        return metrics
    if mdp is None or mdp.time_limit or mdp.terminated.any():
        metrics["train_return"] = TRAIN_RETURN
    if mdp is None:
        metrics["coverage"] = Metric("Share of all pairs tried, reachable or not", "max")
    else:
        metrics["coverage"] = Metric("Share of reachable pairs tried", "max")
        metrics["min_visits"] = Metric("Visits to the rarest reachable pair", "max")
    return metrics


class TabularQAgent(Agent):
    settings_type: ClassVar[type[Settings]] = TabularQSettings
    spacing = "log"
    settings: TabularQSettings

    def __init__(self, settings: TabularQSettings, task: Task) -> None:
        # These import Numba, which takes longer than all of `qsweep check`.
        from qsweep_algos.tabular.simulated import SimulatedWorld, stream_keys
        from qsweep_algos.tabular.stepped import SteppedWorld

        super().__init__(settings, task)
        self._metrics = self.describe(settings, task).metrics
        self._problem = problem = problem_of(task.env, settings.action_mask)
        self.observation_space, self.action_space = problem.observation_space, problem.action_space
        self._steps = 0
        self._weights = np.array(
            settings.action_weights(problem.states, problem.actions), order="C"
        )
        self._legal = None if problem.mdp is None else problem.mdp.legal

        shape, unused = (len(task.seeds), problem.states, problem.actions), (len(task.seeds), 0, 0)
        self._population = population = Population(
            actors=np.zeros(len(task.seeds), ACTOR),
            q=np.full(shape, settings.initial_q),
            visits=np.zeros(unused if settings.synchronous else shape, np.int64),
            other_q=np.full(
                unused if settings.variant == "standard" else shape, settings.initial_q
            ),
            other_visits=np.zeros(
                shape if settings.variant == "double" and not settings.synchronous else unused,
                np.int64,
            ),
        )
        population.actors["key"] = stream_keys(task.seeds, "training")
        self._visit_tables = VisitTables(settings, task.total_steps, population)
        self._world = (
            SteppedWorld(problem, task, population, settings)
            if problem.mdp is None
            else SimulatedWorld(problem.mdp, task, population, settings.synchronous)
        )

    @classmethod
    def describe(cls, settings: TabularQSettings, task: Task) -> Description:
        settings.check(task.total_steps)
        problem = problem_of(task.env, settings.action_mask)
        mdp = problem.mdp
        if settings.synchronous and mdp is None:
            raise InputError(
                f"synchronous sampling needs a model, and {task.env.label} has none",
                ("config", "sampling"),
            )
        settings.action_weights(problem.states, problem.actions)
        # Q and its visits, twice over for a variant, and as much again to evaluate or save them.
        tables = 4 if settings.variant == "standard" else 8
        seed_bytes = 8 * tables * problem.states * problem.actions + ACTOR.itemsize
        model_bytes = 0 if mdp is None else mdp.nbytes + OUTCOME.itemsize * len(mdp.reward)
        # At worst one state has all the visits, and the function makes a few arrays of them.
        schedule_bytes = 32 * (task.total_steps or 0) * settings.counts_visits_exactly
        return Description(
            metrics=_metrics(settings, problem),
            memory_bytes=len(task.seeds) * seed_bytes + model_bytes + schedule_bytes,
            verdict=settings.convergence(),
            facts={
                "table": f"{problem.states:,} states, {problem.actions} actions",
                "experience": "stepping the env" if mdp is None else "drawn from the env's model",
            },
        )

    def train(self, steps: int) -> None:
        end = self._steps + steps
        rule, by_step = self._rule(), self.settings.kernel_schedules(by_visits=False)
        while self._steps < end:
            n = np.arange(self._steps + 1.0, min(self._steps + _CHUNK_STEPS, end) + 1)
            tables: Any = {name: self._at(schedule, n) for name, schedule in by_step.items()}
            tables |= self._visit_tables.covering(self._steps, len(n))
            self._world.advance(rule._replace(first_step=self._steps, steps=len(n), **tables))
            self._steps += len(n)

    def evaluate(self) -> dict[str, NDArray[np.float64]]:
        q, mdp = self._estimate(), self._problem.mdp
        returns, capped = self._world.returns(q, self._steps)
        self.notes += self._world.take_notes()
        values: dict[str, Any] = {"return": returns.mean(axis=1)}
        if mdp is not None:
            values |= self._exact(mdp, q)
        if not self.settings.synchronous:
            values |= self._experience()
        diverged: Any = ~np.isfinite(q).all(axis=(1, 2))
        values = {name: np.where(diverged, np.nan, values[name]) for name in self._metrics}
        values |= self._world.rules.cuts(capped)
        return values | {"diverged": diverged.astype(np.float64)}

    def act(self, observations: Any, member: int = 0, masks: Any = None) -> NDArray[Any]:
        """`masks` (N, actions) says which are legal. With `action_mask`, a model has its own."""
        if masks is None and self._legal is not None:
            masks = self._legal[list(map(self._problem.state_of, observations))]
        first = int(self._problem.action_space.start)
        return greedy(self.q_values(observations, member), masks) + first

    def wrapper_statistics(self, member: int = 0) -> dict[str, Any]:
        return self._world.statistics(member)

    def q_values(self, observations: Any, member: int = 0) -> Floats:
        """(N, actions)"""
        return self._estimate((member, list(map(self._problem.state_of, observations))))

    def get_state(self) -> State:
        return {"steps": self._steps, **self._arrays(), **self._world.get_state()}

    def set_state(self, state: State) -> None:
        for key, array in self._arrays().items():
            if key not in state or state[key].shape != array.shape:
                raise InputError(f"the saved {key} is for another env, variant or number of seeds")
        for key, array in self._arrays().items():
            array[...] = state[key]
        self._steps = int(state["steps"])
        self._visit_tables.forget()
        self.notes += self._world.set_state(state)

    def close(self) -> None:
        self._world.close()

    def _arrays(self) -> dict[str, NDArray[Any]]:
        population = self._population
        tables = {
            "weights/q": population.q,
            "weights/other_q": population.other_q,
            "visits": population.visits,
            "other_visits": population.other_visits,
        }
        # Checkpoints call an actor a walker.
        actors = {f"walker/{field}": population.actors[field] for field in _ACTOR_STATE}
        return {key: table for key, table in tables.items() if table.size} | actors

    def _at(self, schedule: BaseSchedule, n: Any) -> Floats:
        return schedule.at(n, self.settings.gamma, self.task.total_steps)

    def _rule(self) -> Rule:
        """Still without the steps and the schedules."""
        settings, by_visits = self.settings, self.settings.kernel_schedules(by_visits=True)
        weights, legal = self._weights, self._legal
        return Rule(
            gamma=settings.gamma,
            weights=weights if legal is None else settings.among_legal(weights, legal),
            masked=settings.action_mask,
            slot_bits=EXACT_SLOT_BITS if settings.counts_visits_exactly else SLOT_BITS,
            double=settings.variant == "double",
            speedy=settings.variant == "speedy",
            averaged=settings.variant == "averaged",
            soft=isinstance(settings, SoftQSettings),
            boltzmann=settings.exploration == "boltzmann",
            step_size_by_visits="step_size" in by_visits,
            exploration_by_visits="exploration" in by_visits,
        )

    def _estimate(self, index: Any = ...) -> Floats:
        """The table that is judged and acted on."""
        population = self._population
        if self.settings.variant == "double":
            return (population.q[index] + population.other_q[index]) / 2
        return (population.other_q if self.settings.variant == "averaged" else population.q)[index]

    def _fixed_point(self, mdp: FiniteMDP) -> Floats:
        return solve(mdp, self.settings.gamma).q

    def _exact(self, mdp: FiniteMDP, q: Floats) -> dict[str, Floats]:
        policies = greedy(q, mdp.legal)
        gamma, limit = self.settings.gamma, self._fixed_point(mdp)
        values = {"q_error": q_error(mdp, q, limit), "regret": regret(mdp, gamma, policies)}
        if "limit_regret" in self._metrics:
            values["limit_regret"] = np.full(len(q), regret(mdp, gamma, limit.argmax(axis=1)))
        return values

    def _experience(self) -> dict[str, Floats]:
        population, mdp = self._population, self._problem.mdp
        visits = (
            population.visits + population.other_visits
            if population.other_visits.size
            else population.visits
        )
        if mdp is not None and mdp.live.any():
            visits = visits[:, mdp.live]
            if mdp.legal is not None:
                visits = visits[:, None, mdp.legal[mdp.live]]
        episodes = np.minimum(population.actors["episodes"], RECENT_EPISODES)
        return {
            "train_return": population.actors["recent"].sum(axis=1)
            / np.where(episodes, episodes, np.nan),
            "coverage": (visits > 0).mean(axis=(1, 2)),
            "min_visits": visits.min(axis=(1, 2)),
        }


class SoftQAgent(TabularQAgent):
    settings_type = SoftQSettings
    settings: SoftQSettings

    def _fixed_point(self, mdp: FiniteMDP) -> Floats:
        """That of the temperature in force."""
        settings = self.settings
        temperature = float(self._at(settings.temperature, max(self._steps, 1)))
        prior = self._weights if settings.form == "kl" and settings.prior else None
        return solve(mdp, settings.gamma, temperature or None, settings.form, prior).q
