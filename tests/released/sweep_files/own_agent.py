"""A new agent in one file: SARSA on a table. own_agent.yaml sweeps it."""

import numpy as np

from qsweep_algos import Agent, Schedule, Settings


class SarsaSettings(Settings):
    step_size: Schedule
    gamma: float = 0.99
    epsilon: float = 0.1


class Sarsa(Agent):
    """Each step is a fresh draw from the env's table `P`, so no env state has to be saved."""

    settings_type = SarsaSettings

    def __init__(self, settings, task):
        super().__init__(settings, task)
        self.env = task.env.make(max_episode_steps=100)
        self.observation_space, self.action_space = (
            self.env.observation_space,
            self.env.action_space,
        )
        self.q = np.zeros((len(task.seeds), self.observation_space.n, self.action_space.n))
        self.rngs = [np.random.default_rng(seed) for seed in task.seeds]
        self.pairs = [(self.env.reset(seed=seed)[0], 0) for seed in task.seeds]
        self.steps = 0

    def train(self, steps):
        counts = self.steps + 1 + np.arange(steps)
        sizes = self.settings.step_size.at(counts, self.settings.gamma, self.task.total_steps)
        for member, (q, rng) in enumerate(zip(self.q, self.rngs, strict=True)):
            state, action = self.pairs[member]
            for size in sizes:
                outcomes = self.env.unwrapped.P[state][action]
                drawn = np.searchsorted(np.cumsum([o[0] for o in outcomes[:-1]]), rng.random())
                _, following, reward, ended = outcomes[drawn]
                if ended:
                    following, _ = self.env.reset(seed=int(rng.integers(2**31)))
                explores = rng.random() < self.settings.epsilon
                chosen = rng.integers(q.shape[1]) if explores else q[following].argmax()
                target = reward + (0 if ended else self.settings.gamma * q[following, chosen])
                q[state, action] += size * (target - q[state, action])
                state, action = following, chosen
            self.pairs[member] = (state, action)
        self.steps += steps

    def evaluate(self):
        return {"return": np.array([self._play(member) for member in range(len(self.q))])}

    def _play(self, member):
        total, episodes = 0.0, self.task.evaluation.episodes
        for episode in range(episodes):
            state, _ = self.env.reset(seed=episode)
            over = False
            while not over:
                state, reward, ended, cut, _ = self.env.step(self.act([state], member)[0])
                total, over = total + reward, ended or cut
        return total / episodes

    def act(self, observations, member=0):
        return self.q[member, observations].argmax(axis=1)

    def get_state(self):
        streams = [rng.bit_generator.state for rng in self.rngs]
        pairs = np.array(self.pairs)
        return {"weights/q": self.q, "pairs": pairs, "rngs": streams, "steps": self.steps}

    def set_state(self, state):
        self.q, self.steps = state["weights/q"].copy(), state["steps"]
        self.pairs = state["pairs"].tolist()
        for rng, stream in zip(self.rngs, state["rngs"], strict=True):
            rng.bit_generator.state = stream
