"""A new agent in one file: SARSA on a table, for any discrete env. own_agent.yaml sweeps it."""

from typing import Any

import numpy as np

from qsweep_algos import Agent, Numbering, Schedule, Settings, State, Task


class SarsaSettings(Settings):
    step_size: Schedule
    gamma: float = 0.99
    epsilon: float = 0.1


class Sarsa(Agent):
    settings_type = SarsaSettings

    def __init__(self, settings: SarsaSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.row = Numbering(self.observation_space)
        self.q = np.zeros((len(task.seeds), self.row.count, self.action_space.n))
        self.chosen = np.array([self.choose(i, env.observation) for i, env in enumerate(self.envs)])

    def choose(self, member: int, observation: Any) -> int:
        q, random = self.q[member, self.row(observation)], self.envs[member].random
        options = np.flatnonzero(~(q < q.max()) | (random.random() < self.settings.epsilon))
        return int(options[random.integers(len(options))])

    def train(self, steps: int) -> None:
        gamma, counts = self.settings.gamma, self.envs[0].steps + 1 + np.arange(steps)
        for size in self.settings.step_size.at(counts, gamma, self.task.total_steps):
            for i, (q, env) in enumerate(zip(self.q, self.envs, strict=True)):
                pair = self.row(env.observation), self.chosen[i]
                step = env.step(self.action_space.start + self.chosen[i])
                target = step.reward
                if not step.terminated:  # A time limit does not stop bootstrapping.
                    self.chosen[i] = self.choose(i, step.observation)
                    target += gamma * q[self.row(step.observation), self.chosen[i]]
                q[pair] += size * (target - q[pair])
                if step.terminated or step.truncated:
                    self.chosen[i] = self.choose(i, env.observation)

    def q_values(self, observations: Any, member: int = 0) -> np.ndarray:
        return self.q[member, [self.row(observation) for observation in observations]]

    def act(self, observations: Any, member: int = 0) -> np.ndarray:
        return self.action_space.start + self.q_values(observations, member).argmax(axis=1)

    def get_state(self) -> State:
        return {"weights/q": self.q, "chosen": self.chosen}

    def set_state(self, state: State) -> None:
        self.q, self.chosen = state["weights/q"].copy(), state["chosen"].copy()
