"""Experience from stepping real envs, where there is no model. The update rule is the kernel's."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from qsweep_algos import seeding
from qsweep_algos.agent import State, Task
from qsweep_algos.envs.vector.factory import make_vector_env
from qsweep_algos.evaluation import Evaluator
from qsweep_algos.stepping import STRAYED
from qsweep_algos.tabular import kernels
from qsweep_algos.tabular.layout import OUTCOME, Floats, Ints, Population, Rule, greedy
from qsweep_algos.tabular.problem import Problem
from qsweep_algos.tabular.settings import TabularQSettings


class SteppedWorld:
    """One lane for each seed.

    Each episode has a reset seed that follows from its number, and
    the state holds the actions that lead from there to the present.
    """

    def __init__(
        self, problem: Problem, task: Task, population: Population, settings: TabularQSettings
    ) -> None:
        self._problem, self._task, self._population = problem, task, population
        self._settings = settings
        self._lanes = make_vector_env(task.env, len(task.seeds), settings.action_mask)
        self._evaluator = Evaluator(task.env, task.evaluation, settings.action_mask)
        self.rules = self._evaluator.rules
        self._first_action = int(problem.action_space.start)
        self._actions: list[list[int]] = [[] for _ in task.seeds]
        for member in range(len(task.seeds)):
            self._begin_episode(member)

    def advance(self, rule: Rule) -> None:
        population, actors = self._population, self._population.actors
        chosen = np.zeros(len(actors), np.int64)
        outcomes = np.zeros(len(actors), OUTCOME)
        everyone, spare = range(len(actors)), np.empty(self._problem.actions)
        for i in range(rule.steps):
            kernels.choose(self._in(actors["state"], rule), i, population, chosen, spare)
            step = self._lanes.step(everyone, (chosen + self._first_action).tolist())
            for history, action in zip(self._actions, chosen.tolist(), strict=True):
                history.append(action)
            outcomes["reward"], outcomes["terminated"] = step.rewards, step.terminated
            actors["score"] += (
                self._lanes.scores(step) - step.rewards
            )  # The kernel adds the rewards.
            # Nothing is read at a terminal state, and some envs report one outside their space.
            outcomes["next_state"] = [
                0 if over else self._problem.state_of(observation)
                for observation, over in zip(step.observations, step.terminated, strict=True)
            ]
            ended = step.terminated | step.truncated
            kernels.learn(
                self._in(outcomes["next_state"], rule),
                i,
                population,
                chosen,
                outcomes,
                ended,
                spare,
            )
            for member in np.flatnonzero(ended).tolist():
                self._begin_episode(member)

    def _in(self, states: Any, rule: Rule) -> Rule:
        """With what is legal now in each seed's env, which may not follow from its state."""
        if not rule.masked:
            return rule
        legal = self._lanes.masks(range(len(states)))
        weights = self._settings.among_legal(rule.weights[states], legal)
        return rule._replace(weights=weights, weights_by_member=True)

    def returns(self, q: Floats, step: int) -> tuple[Floats, Ints]:
        """(seeds, episodes), and how many of each seed's reached the cap."""
        each = zip(q, self._task.seeds, range(len(q)), strict=True)
        returns, capped = zip(*(self._returns(*own, step) for own in each), strict=True)
        return np.vstack(returns), np.hstack(capped)

    def _returns(self, q: Floats, seed: int, member: int, step: int) -> tuple[Floats, Ints]:
        def policy(_: list[int], observations: Sequence[Any], masks: Any = None) -> Any:
            rows = q[list(map(self._problem.state_of, observations))]
            return (greedy(rows, masks) + self._first_action).tolist()

        seen = [self.statistics(member)]
        return self._evaluator.returns(lambda: policy, [seed], step, seen), self._evaluator.capped

    def statistics(self, member: int) -> dict[str, Any]:
        return self._lanes.statistics(member)

    def take_notes(self) -> list[str]:
        return self._evaluator.take_notes()

    def get_state(self) -> State:
        """The seeds' actions end to end; their actors' `length` says where each stops."""
        saved = [self._lanes.saved_statistics(lane) for lane in range(len(self._actions))]
        state: State = {"statistics": saved} if any(saved) else {}
        return state | {"episode_actions": np.fromiter(itertools.chain(*self._actions), np.int32)}

    def set_state(self, state: State) -> list[str]:
        """Replays the episodes in progress. Returns what the user should be told."""
        actors, strayed = self._population.actors, False
        episodes = np.split(state["episode_actions"], np.cumsum(actors["length"])[:-1])
        for member, saved in enumerate(state.get("statistics", ())):
            self._lanes.load_statistics(member, saved)
        for member, actions in enumerate(episodes):
            self._actions[member] = actions.tolist()
            if self._replay(member) != actors["state"][member]:
                self._begin_episode(member)
                strayed = True
        return [STRAYED] if strayed else []

    def close(self) -> None:
        self._lanes.close()
        self._evaluator.close()

    def _begin_episode(self, member: int) -> None:
        self._actions[member] = []
        actor = self._population.actors[member]
        actor["state"], actor["length"], actor["score"] = self._replay(member), 0, 0

    def _replay(self, member: int) -> int | None:
        """The state that the episode's actions lead to, or None if they now end it."""
        episode = int(self._population.actors["episodes"][member])
        seed = seeding.integer(self._task.seeds[member], "episode", episode)
        actions = [self._first_action + action for action in self._actions[member]]
        reached = self._lanes.restore(member, seed, actions)
        return None if reached is None else self._problem.state_of(reached[0])
