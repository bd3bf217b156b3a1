"""Small problems and a short way to build agents."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from qsweep_algos.agent import Task
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.evaluation import Evaluation
from qsweep_algos.tabular.agent import SoftQAgent, TabularQAgent


def build(env, seeds=(0,), threads=1, total_steps=None, evaluation=None, **config):
    """Any temperature makes it SoftQ."""
    kind = SoftQAgent if "temperature" in config else TabularQAgent
    spec = EnvSpec(id=env) if isinstance(env, str) else env
    task = Task(spec, tuple(seeds), total_steps, Evaluation(**evaluation or {}), threads)
    return kind(kind.settings_type(**config), task)


def trained(env, steps, **config):
    agent = build(env, **config)
    agent.train(steps)
    return agent


def table(agent):
    return agent.get_state()["weights/q"]


def power(w, **more):
    return {"kind": "polynomial", "power": w, **more}


def comb(n, period):
    return np.where(n % period == 0, 0.5, 0.1) / n**0.2


class Tabulated(gym.Env):
    """Has a model: `P[s][a]` lists (probability, next state, reward, terminated)."""

    def __init__(self, outcomes, first=0, legal=None):
        self.legal = legal
        self.P = {
            first + s: {
                first + a: [(p, first + n, r, t) for p, n, r, t in o] for a, o in enumerate(row)
            }
            for s, row in enumerate(outcomes)
        }
        self.observation_space = spaces.Discrete(len(outcomes), start=first)
        self.action_space = spaces.Discrete(len(outcomes[0]), start=first)
        self.initial_state_distrib = np.eye(len(outcomes))[0]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.observation_space.start)
        return self.state, self.info()

    def step(self, action):
        assert not self.legal or self.legal[self.state][action], "illegal move"
        outcomes = self.P[self.state][action]
        pick = self.np_random.choice(len(outcomes), p=[outcome[0] for outcome in outcomes])
        _, self.state, reward, terminated = outcomes[pick]
        return self.state, reward, terminated, False, self.info()

    def info(self):
        return {"action_mask": self.action_mask(self.state)} if self.legal else {}

    def action_mask(self, state):
        return np.array(self.legal[state], np.int8)


class Opaque(gym.Env):
    """The same dynamics with no model to be found."""

    def __init__(self, **args):
        inner = Tabulated(**args)
        self.observation_space, self.action_space = inner.observation_space, inner.action_space
        self.reset, self.step = inner.reset, inner.step


gym.register("tabular-tests/Tabulated-v0", Tabulated)
gym.register("tabular-tests/Opaque-v0", Opaque)


def env_of(outcomes, model=True, **args):
    name = "Tabulated" if model else "Opaque"
    return EnvSpec(id=f"tabular-tests/{name}-v0", args={"outcomes": outcomes, **args})


LEGAL = [[0, 1, 0, 1], [1, 1, 1, 1], [0, 0, 1, 0], [1, 0, 1, 1], [1, 1, 0, 0], [0, 1, 1, 0]]


def ragged(model=True, **args):
    """6 states, 4 actions, 1 to 4 outcomes a pair, some of them endings, and a time limit."""
    random = np.random.default_rng(0)

    def pair():
        weights = random.dirichlet(np.ones(random.integers(1, 5)))
        return [
            (float(p), int(random.integers(6)), random.normal(), random.random() < 0.1)
            for p in weights
        ]

    return env_of(
        [[pair() for _ in range(4)] for _ in range(6)], model, max_episode_steps=7, **args
    )
