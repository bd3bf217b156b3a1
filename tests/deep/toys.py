"""Small envs whose right answers are known, and a short way to make an agent."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

from qsweep_algos import EnvSpec, Evaluation, Task
from qsweep_algos.deep import DeepMDPAgent, DeepQAgent, Loss, Transitions

QUICK = {"warmup_steps": 40, "steps_per_update": 1, "batch_size": 16, "target_period_steps": 20}


def make(env, seeds=(0,), kind=DeepQAgent, evaluation=None, **config):
    if not isinstance(env, EnvSpec):
        env = EnvSpec(id=env) if isinstance(env, str) else toy(env)
    task = Task(env, tuple(seeds), 1_000, Evaluation(**{"episodes": 2, **(evaluation or {})}))
    return kind(kind.settings_type.from_config(QUICK | config), task)


def make_mdp(env, seeds=(0,), **config):
    return make(env, seeds, DeepMDPAgent, **config)


def toy(env_class, **args):
    return EnvSpec(id=env_class.__name__, args=args, factory=lambda given: env_class(**given))


def weights(agent, member=slice(None)):
    state = agent.get_state()
    return {key: state[key][member].copy() for key in state if key.startswith("weights/")}


def snapshot(agent):
    return {key: np.array(value) for key, value in agent.get_state().items()}


def assert_same(one, other):
    assert one.keys() == other.keys()
    for key in one:
        np.testing.assert_array_equal(one[key], other[key], err_msg=key)


class Counting(gym.Env):
    """Shows its step, pays 1 for it, and ends at `length`: by termination, or by a time limit."""

    observation_space = spaces.Box(0, 100, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=3, terminates=True):
        self.length, self.terminates = length, terminates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.count += 1
        over = self.count == self.length
        return (
            np.float32([self.count]),
            1.0,
            over and self.terminates,
            over and not self.terminates,
            {},
        )


class Cues(gym.Env):
    """Pays 1 for following two random cues in a row, and ends at the first mistake.

    So Q* is γ at the first cue and 1 at the second for the right action, and 0 for the wrong one.
    Actions start at 5, and `look` is how the four states are shown.
    """

    action_space = spaces.Discrete(2, start=5)

    def __init__(self, look="vector", side=16):
        self.look, self.side = look, side
        self.observation_space = {
            "vector": spaces.Box(0, 1, (4,)),
            "state": spaces.Discrete(4, start=-2),
            "tuple": spaces.Tuple([spaces.Discrete(2), spaces.Discrete(2)]),
            "dict": spaces.Dict(stage=spaces.Discrete(2), cue=spaces.MultiBinary(1)),
            "grey": spaces.Box(0, 1, (side, side)),
            "first": spaces.Box(0, 255, (3, side, side), np.uint8),
            "last": spaces.Box(0, 255, (side, side, 3), np.uint8),
        }[look]

    def show(self, stage, cue):
        one_hot = np.eye(4, dtype=np.float32)[2 * stage + cue]
        grey = np.kron(one_hot.reshape(2, 2), np.ones((self.side // 2,) * 2, np.float32))
        colour = np.uint8([255 * grey, 100 * grey, 0 * grey])
        return {
            "vector": one_hot,
            "state": 2 * stage + cue - 2,
            "tuple": (stage, cue),
            "dict": {"stage": stage, "cue": np.int8([cue])},
            "grey": grey,
            "first": colour,
            "last": colour.transpose(1, 2, 0),
        }[self.look]

    def every_observation(self):
        return [self.show(stage, cue) for stage in (0, 1) for cue in (0, 1)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stage, self.cue = 0, int(self.np_random.integers(2))
        return self.show(0, self.cue), {}

    def step(self, action):
        assert action in (5, 6)
        right, last = action - 5 == self.cue, self.stage == 1
        self.stage, self.cue = 1, int(self.np_random.integers(2))
        return self.show(1, self.cue), float(right and last), last or not right, False, {}


class Unseedable(Counting):
    def reset(self, *, seed=None, options=None):
        self.offset = np.random.default_rng().random(1, np.float32)
        return super().reset()[0] + self.offset, {}

    def step(self, action):
        observation, *rest = super().step(action)
        return observation + self.offset, *rest


class NormedEncoder(torch.nn.Sequential):
    def __init__(self, space):
        super().__init__(
            torch.nn.Linear(space.shape[0], 24), torch.nn.LayerNorm(24), torch.nn.ELU()
        )


class ConvEncoder(torch.nn.Sequential):
    def __init__(self, space):
        super().__init__(torch.nn.Conv2d(space.shape[0], 6, 4, 4), torch.nn.ReLU())


class DropoutEncoder(torch.nn.Sequential):
    def __init__(self, space):
        super().__init__(torch.nn.Linear(space.shape[0], 24), torch.nn.Dropout())


class BatchNormEncoder(torch.nn.Sequential):
    def __init__(self, space):
        super().__init__(torch.nn.BatchNorm1d(space.shape[0]))


class InverseDynamics(Loss):
    def __init__(self, shapes, hidden=9):
        super().__init__()
        self.head = torch.nn.Sequential(
            torch.nn.Linear(2 * shapes.latent_size, hidden),
            torch.nn.ReLU(),
            torch.nn.Linear(hidden, shapes.actions),
        )

    def forward(self, batch):
        logits = self.head(torch.cat([batch.latent, batch.next_latent], 1))
        return torch.nn.functional.cross_entropy(logits, batch.action, reduction="none")


class Distilled(Loss):
    """Has a frozen network, as random network distillation does."""

    def __init__(self, shapes):
        super().__init__()
        self.student = torch.nn.Linear(shapes.latent_size, 3)
        self.teacher = torch.nn.Linear(shapes.observation[0], 3).requires_grad_(False)

    def forward(self, batch):
        return (self.student(batch.latent) - self.teacher(batch.observation)).square().sum(1)


class Spy(Loss):
    """Keeps the last batch that it was given."""

    seen: ClassVar[dict] = {}

    def forward(self, batch):
        self.seen.update({name: getattr(batch, name) for name in Transitions.__annotations__})
        return batch.q.square().sum(1)
