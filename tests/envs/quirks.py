"""Envs and wrappers with the habits that users' own have. None is registered unless it says so."""

import os
import random
import signal
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Ladder(gym.Env):
    """Action 1 climbs and action 0 goes down. A step costs 1, and rung 3 pays 10: at best, 7."""

    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(2)

    def __init__(self, stumble=0.0):
        self.stumble = stumble

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rung = 0
        return self.seen(), self.info()

    def step(self, action):
        if self.uniform() >= self.stumble:
            self.rung = self.rung + 1 if action else max(self.rung - 1, 0)
        return self.seen(), self.pay(), self.rung == 3, False, self.info()

    def uniform(self):
        return self.np_random.random()

    def seen(self):
        return self.rung

    def pay(self):
        return 9.0 if self.rung == 3 else -1.0

    def info(self):
        return {}


class Tabled(Ladder):
    initial_state_distrib = np.eye(4)[0]

    def __init__(self):
        super().__init__()
        after = {(s, a): min(s + 1, 3) if a else max(s - 1, 0) for s in range(4) for a in (0, 1)}
        self.P = {s: {} for s in range(4)}
        for (s, a), t in after.items():
            self.P[s][a] = [(1.0, t, 9.0 if t == 3 else -1.0, t == 3)]


class Talkative(Tabled):
    def step(self, action):
        print("climbing")
        os.write(1, b"and so says a simulator in C\n")
        return super().step(action)


class Boxed(Ladder):
    def step(self, action):
        *values, info = super().step(action)
        return *(np.array([value]) for value in values), info


class TwoRewards(Ladder):
    def pay(self):
        return np.array([1.0, 2.0])


class NanOnRung2(Ladder):
    def pay(self):
        return np.nan if self.rung == 2 else 0.0


class FourValues(Ladder):
    def step(self, action):
        seen, paid, done, _, info = super().step(action)
        return seen, paid, done, info


class NoSeed(Ladder):
    def reset(self):
        return super().reset()[0]


class NoInfo(Ladder):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0]


class NoOptions(Ladder):
    def reset(self, *, seed=None):
        return super().reset(seed=seed)


class TooFewStates(Ladder):
    observation_space = spaces.Discrete(2)


class LastStateOutside(Ladder):
    observation_space = spaces.Discrete(3)


class WrongShape(Ladder):
    observation_space = spaces.Box(0, 3, (2,))

    def seen(self):
        return np.full(3, self.rung, np.float32)


class PastItsBounds(Ladder):
    observation_space = spaces.Box(0, 1, (1,))

    def seen(self):
        return np.array([self.rung], np.float32)


class Sentences(spaces.Space):
    def contains(self, x):
        return isinstance(x, str)


class WithMission(Ladder):
    observation_space = spaces.Dict(rung=spaces.Discrete(4), mission=Sentences())

    def seen(self):
        return {"rung": self.rung, "mission": "climb up"}


class WithText(WithMission):
    observation_space = spaces.Dict(
        rung=spaces.Discrete(4), mission=spaces.Text(20, charset="climb up")
    )


class SharedRung(Ladder):
    """The rung belongs to the class, as a simulator in a module would."""

    def __setattr__(self, name, value):
        setattr(SharedRung, name, value) if name == "rung" else super().__setattr__(name, value)


class GlobalDraws(Ladder):
    def __init__(self, source):
        super().__init__(stumble=0.3)
        self.source = source

    def uniform(self):
        if self.source == "torch":
            import torch

            return float(torch.rand(()))
        return (random if self.source == "random" else np.random).random()


class OwnUnseeded(Ladder):
    def uniform(self):
        return np.random.default_rng().random() - 0.3


class ReadsPay(Ladder):
    def __init__(self):
        super().__init__()
        self.top = float(Path("pay.csv").read_text())

    def pay(self):
        print("paying")
        return self.top * (self.rung == 3)


class Crashes(Ladder):
    def step(self, action):
        os.kill(os.getpid(), signal.SIGKILL)


class Marathon(gym.Env):
    """Pays 1 a step, and ends by itself after `length`."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)

    def __init__(self, length=1_200):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock = 0
        return 0, {}

    def step(self, action):
        self.clock += 1
        return 0, 1.0, self.clock == self.length, False, {}


class OwnTimer(Marathon):
    """Has a table, which cannot say that it truncates after `length`."""

    P = {0: dict.fromkeys((0, 1), ((1.0, 0, 1.0, False),))}  # noqa: RUF012

    def step(self, action):
        seen, paid, over, _, info = super().step(action)
        return seen, paid, False, over, info


class Doors(gym.Env):
    """Two rooms in a row, with three doors each. Door 2 of the second would pay 100, but is locked.

    So is door 0 of the first. With γ = ½, the legal Q* is [[·, 2, 1], [1, 2, ·]].
    """

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(3)
    PAY = ((50.0, 1.0, 0.0), (1.0, 2.0, 100.0), (0.0, 0.0, 0.0))
    OPEN = ((0, 1, 1), (1, 1, 0), (0, 0, 0))

    def __init__(self, table=False, strict=True):
        self.strict = strict
        if table:
            self.P = {
                s: {a: [(1.0, min(s + 1, 2), self.PAY[s][a], s > 0)] for a in range(3)}
                for s in range(3)
            }

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room = 0
        return 0, {"action_mask": np.array(self.OPEN[0], np.int8)}

    def step(self, action):
        if self.strict and not self.OPEN[self.room][action]:
            raise RuntimeError("that door is locked")
        paid, self.room = self.PAY[self.room][action], self.room + 1
        return self.room, paid, self.room == 2, False, {"action_mask": list(self.OPEN[self.room])}


class Scaled(gym.RewardWrapper):
    def __init__(self, env, scale=1.0, shift=0.0):
        super().__init__(env)
        self.scale, self.shift = scale, shift

    def reward(self, reward):
        return self.scale * reward + self.shift


class BonusByState(gym.RewardWrapper):
    def reward(self, reward):
        return reward + 0.1 * self.unwrapped.s


class Fading(gym.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.steps = 0

    def reward(self, reward):
        self.steps += 1
        return reward + 1 / self.steps


class Mirrored(gym.ActionWrapper):
    def action(self, action):
        return self.action_space.n - 1 - action


class Drift(gym.Env):
    """A point that starts at random and is pushed about, until it leaves [−1, 1]."""

    observation_space = spaces.Box(-2, 2, (1,), np.float64)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-0.5, 0.5)
        return np.array([self.x]), {}

    def step(self, action):
        self.x += 0.4 * action - 0.2
        return np.array([self.x]), self.x, abs(self.x) > 1, False, {}


class Drifts(gym.vector.VectorEnv):
    """As arrays. It leaves the time limit to others, and hands out its own buffer."""

    single_observation_space, single_action_space = Drift.observation_space, Drift.action_space
    steps = 0

    def __init__(self, num_envs, max_episode_steps=None):
        self.num_envs, self.x = num_envs, np.zeros(num_envs)
        self.randoms = [np.random.default_rng() for _ in range(num_envs)]

    def reset(self, *, seed=None, options=None):
        for i in np.flatnonzero(options["reset_mask"]):
            if seed[i] is not None:
                self.randoms[i] = np.random.default_rng(seed[i])
            self.x[i] = self.randoms[i].uniform(-0.5, 0.5)
        return self.x[:, None], {}

    def step(self, actions):
        Drifts.steps += 1
        self.x += 0.4 * actions - 0.2
        return self.x[:, None], self.x, abs(self.x) > 1, np.zeros(self.num_envs, bool), {}


class OneStream(Drifts):
    def reset(self, *, seed=None, options=None):
        self.x = np.random.default_rng(seed[0]).uniform(-0.5, 0.5, self.num_envs)
        return self.x[:, None], {}


for _name, _vector in [("Drift-v0", Drifts), ("Drift-v1", OneStream)]:
    if _name not in gym.registry:
        gym.register(_name, Drift, vector_entry_point=_vector, max_episode_steps=12)
