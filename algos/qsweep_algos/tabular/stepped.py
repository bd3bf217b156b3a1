"""Experience from stepping real envs, where there is no model. The update rule is the kernel's."""

import itertools
from contextlib import closing

import gymnasium as gym
import numpy as np

from qsweep_algos import seeding
from qsweep_algos.agent import State, Task
from qsweep_algos.tabular import kernels
from qsweep_algos.tabular.layout import OUTCOME, Floats, Ints, Population, Rule
from qsweep_algos.tabular.problem import Problem


class SteppedWorld:
    """One env for each seed.

    An env cannot be saved, so each episode has a reset seed that follows from its number, and
    the state holds the actions that lead from there to the present.
    """

    def __init__(self, problem: Problem, task: Task, team: Population) -> None:
        self._problem, self._task, self._team = problem, task, team
        self._envs = [task.env.make() for _ in task.seeds]
        self._first_action = int(problem.action_space.start)
        self._actions: list[list[int]] = [[] for _ in task.seeds]
        for member in range(len(task.seeds)):
            self._begin_episode(member)

    def advance(self, rule: Rule) -> None:
        team, walkers = self._team, self._team.walkers
        chosen = np.zeros(len(walkers), np.int64)
        outcomes = np.zeros(len(walkers), OUTCOME)
        ended, spare = np.zeros(len(walkers), bool), np.empty(self._problem.actions)
        for i in range(rule.steps):
            kernels.choose(rule, i, team, chosen, spare)
            for member, action in enumerate(chosen.tolist()):
                state, reward, terminated, truncated = self._step(self._envs[member], action)
                outcomes[member] = reward, state, terminated, 0, 0
                self._actions[member].append(action)
                ended[member] = terminated or truncated
            kernels.learn(rule, i, team, chosen, outcomes, ended, spare)
            for member in np.flatnonzero(ended).tolist():
                self._begin_episode(member)

    def returns(self, policies: Ints, epsilon: float, cap: int, step: int) -> Floats:
        """(seeds, episodes)"""
        returns = np.zeros((len(policies), self._task.evaluation.episodes))
        with closing(self._task.env.make()) as env:
            for member, episode in itertools.product(*map(range, returns.shape)):
                random = seeding.generator(self._task.seeds[member], "evaluation", step, episode)
                state = self._reset(env, int(random.integers(2**31)))
                for _ in range(cap):
                    explores = random.random() < epsilon
                    action = (
                        random.integers(self._problem.actions)
                        if explores
                        else policies[member, state]
                    )
                    state, reward, terminated, truncated = self._step(env, int(action))
                    returns[member, episode] += reward
                    if terminated or truncated:
                        break
        return returns

    def get_state(self) -> State:
        """The seeds' actions end to end; their walkers' `length` says where each stops."""
        return {"episode_actions": np.fromiter(itertools.chain(*self._actions), np.int32)}

    def set_state(self, state: State) -> list[str]:
        """Replays the episodes in progress. Returns what the user should be told."""
        walkers, strayed = self._team.walkers, False
        episodes = np.split(state["episode_actions"], np.cumsum(walkers["length"])[:-1])
        for member, actions in enumerate(episodes):
            self._actions[member] = actions.tolist()
            if self._replay(member) != walkers["state"][member]:
                self._begin_episode(member)
                strayed = True
        note = "the env does not repeat from its reset seed, so episodes in progress were restarted"
        return [note] if strayed else []

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _begin_episode(self, member: int) -> None:
        self._actions[member] = []
        walker = self._team.walkers[member]
        walker["state"], walker["length"], walker["score"] = self._replay(member), 0, 0

    def _replay(self, member: int) -> int | None:
        """The state that the episode's actions lead to, or None if they now end it."""
        env, episode = self._envs[member], int(self._team.walkers["episodes"][member])
        state = self._reset(env, seeding.integer(self._task.seeds[member], "episode", episode))
        for action in self._actions[member]:
            state, _, terminated, truncated = self._step(env, action)
            if terminated or truncated:
                return None
        return state

    def _reset(self, env: gym.Env, seed: int) -> int:
        return self._problem.state_of(env.reset(seed=seed)[0])

    def _step(self, env: gym.Env, action: int) -> tuple[int, float, bool, bool]:
        observation, reward, terminated, truncated, _ = env.step(self._first_action + action)
        # Nothing is read at a terminal state, and some envs report one from outside their space.
        state = 0 if terminated else self._problem.state_of(observation)
        return state, float(reward), bool(terminated), bool(truncated)
