"""`check` and `run` refuse an agent that does not resume as it ran, and no other."""

import os
import time

import gymnasium as gym
import numpy as np
import pytest
from harness import ROOT
from typer.testing import CliRunner

import qsweep
from qsweep.cli import app
from qsweep.spec.planning.plan import plan_sweep
from qsweep.spec.planning.resuming import try_resuming
from qsweep_algos import Agent, EnvSpec, InputError, Settings, Task
from qsweep_algos.resuming import resume_fault


class Knobs(Settings):
    full_at: int = 1000


class Climber(Agent):
    """Its return rises with its steps."""

    settings_type, steps = Knobs, 0

    def train(self, steps):
        self.steps += steps

    def evaluate(self):
        return {"return": np.full(len(self.task.seeds), min(1, self.steps / self.settings.full_at))}

    def act(self, observations, member=0):
        return np.zeros(len(observations), int)

    def get_state(self):
        return {"steps": self.steps}

    def set_state(self, state):
        self.steps = state["steps"]


class Deaf(Climber):
    def set_state(self, state):
        pass


class Hollow(Deaf):
    def get_state(self):
        return {}


class Constant(Hollow):
    def evaluate(self):
        return {"return": np.ones(len(self.task.seeds))}


class Unsavable(Climber):
    def get_state(self):
        return {"random": np.random.default_rng()}


class Timed(Climber):
    def evaluate(self):
        return super().evaluate() | {"clock": np.full(len(self.task.seeds), time.perf_counter())}


class TimedAndDeaf(Deaf, Timed):
    pass


class Caches(Climber):
    """What it leaves unsaved is made anew by the next step."""

    score = 0

    def train(self, steps):
        self.score = self.steps = self.steps + steps

    def evaluate(self):
        return {"return": np.full(len(self.task.seeds), self.score)}


class Bandit(Agent):
    def __init__(self, settings, task):
        super().__init__(settings, task)
        self.paid = np.zeros((len(task.seeds), 2))

    def train(self, steps):
        for paid, env in zip(self.paid, self.envs, strict=True):
            for _ in range(steps):
                arm = self.pull(env)
                paid[arm] += env.step(arm).reward

    def pull(self, env):
        return int(env.random.integers(2))

    def act(self, observations, member=0):
        return np.full(len(observations), self.paid[member].argmax())

    def get_state(self):
        return {"weights/paid": self.paid}

    def set_state(self, state):
        self.paid = state["weights/paid"].copy()


class LosesItsGenerator(Bandit):
    def __init__(self, settings, task):
        super().__init__(settings, task)
        self.random = np.random.default_rng(0)

    def pull(self, env):
        return int(self.random.integers(2))


class LosesItsWeights(Bandit):
    def set_state(self, state):
        pass


class Arms(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    pulls = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        self.pulls += 1
        return 0, action * self.pay(), True, False, {}

    def pay(self):
        return self.np_random.random()


class UnseededArms(Arms):
    def pay(self):
        return np.random.default_rng().random()


class WearingArms(Arms):
    def pay(self):
        return 1 / self.pulls


def fault(kind, env=Arms, **config):
    task = Task(EnvSpec(id="Arms", factory=lambda _: env()), (0, 1), 100)
    return resume_fault(kind, kind.settings_type(**config), task)


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        (Hollow, {}, "another value of the metric 'return'"),
        (Hollow, {"full_at": 1}, "its state holds nothing"),
        (Deaf, {"full_at": 1}, "another value of the state's 'steps'"),
        (TimedAndDeaf, {}, "another value of the metric 'return'"),
        (LosesItsGenerator, {}, "saved at step 50 and resumed"),
        (LosesItsWeights, {"env": UnseededArms}, "takes other actions"),
        (Unsavable, {}, "cannot be resumed: saving get_state() raised TypeError"),
    ],
)
def test_an_agent_that_loses_something_is_found_out(kind, keys, message):
    assert message in fault(kind, **keys)


@pytest.mark.parametrize("kind", [Climber, Constant, Timed, Caches, Bandit])
@pytest.mark.parametrize("env", [Arms, UnseededArms, WearingArms])
def test_a_right_agent_is_not_blamed_for_the_clock_or_its_env(kind, env):
    assert fault(kind, env) is None


class Raises(Climber):
    def train(self, steps):
        raise RuntimeError("for the trial to report")


class Dies(Climber):
    def train(self, steps):
        os._exit(1)


def sweep(kind):
    return {"name": "s", "algorithm": f"{__name__}:{kind}", "env": "CartPole-v1", "steps": 100}


def test_check_and_run_refuse_it_before_anything_is_stored(tmp_path):
    methods = f"methods:\n  Right:\n  Mine:\n    algorithm: {__name__}:Hollow"
    lines = [f"{key}: {value}" for key, value in sweep("Climber").items()]
    (file := tmp_path / "s.yaml").write_text("\n".join([*lines, methods]))
    message = r"s\.yaml:8: method Mine: .*does not resume as it ran.*get_state\(\) must return"
    with pytest.raises(InputError, match=message):
        CliRunner().invoke(app, ["check", str(file)], catch_exceptions=False)
    with pytest.raises(InputError, match=message):
        qsweep.run(file, storage=tmp_path)
    assert list(tmp_path.iterdir()) == [file]


def test_other_trouble_is_left_to_the_trial():
    assert try_resuming(plan_sweep(sweep("Raises"))) == []
    (note,) = try_resuming(plan_sweep(sweep("Dies")))
    assert "crashed" in note


@pytest.mark.parametrize("folder", ["tune_configs", "tests/released/sweep_files"])
def test_the_agents_that_we_have_shipped_pass(folder):
    assert try_resuming(plan_sweep(ROOT / folder / "own_agent.yaml", ["steps=200"])) == []
