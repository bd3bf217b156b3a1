"""What the base class gives an agent of the user's own, and what `check_agent` catches."""

import runpy
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from tabular.cases import LEGAL, env_of, ragged

from qsweep.spec.planning.agent_arguments import agent_arguments
from qsweep.spec.planning.plan import plan_sweep
from qsweep_algos import Agent, EnvSpec, Evaluation, InputError, Settings, Task, check_agent

ROOT = Path(__file__).parents[1]
Sarsa = runpy.run_path(str(ROOT / "tune_configs/own_agent.py"))["Sarsa"]
ReleasedSarsa = runpy.run_path(str(ROOT / "tests/released/sweep_files/own_agent.py"))["Sarsa"]
CONFIG = {"step_size": {"kind": "linear", "start": 0.5, "end": 0.1}}
# From the first state, one action pays 1 and ends; the other leads on to a state that pays 4.
FORK = [[[(1.0, 0, 1.0, True)], [(1.0, 1, 0.0, False)]], [[(1.0, 0, 4.0, True)]] * 2]


def build(kind, env, steps=1000, **config):
    task = Task(env, (0, 1), steps, Evaluation(episodes=2))
    return closing(kind(kind.settings_type(**config), task))


@pytest.mark.parametrize("env", [ragged(), "Blackjack-v1", env_of(FORK, first=-3)])
def test_the_shipped_sarsa_keeps_the_contract_on_any_discrete_env(env):
    check_agent(Sarsa, env, CONFIG, steps=100)


def test_regret_and_q_error_are_exact_from_act_and_q_values():
    with build(Sarsa, env_of(FORK, first=-3), step_size=1, gamma=0.5, epsilon=1) as agent:
        values = {name: each[0] for name, each in agent.evaluate().items()}
        assert values == {"return": 1, "regret": 1, "q_error": 4, "diverged": 0, "cut_at": 0}
        agent.train(200)
        agent.q[1, 1, 0] = np.nan
        values = agent.evaluate()
    assert [each[0] for each in values.values()] == [4, 0, 0, 0, 0]
    np.testing.assert_equal([each[1] for each in values.values()], [np.nan] * 4 + [1])


def test_the_shipped_sarsa_bootstraps_at_a_time_limit_from_the_true_last_state():
    env = env_of([[[(1.0, 1, 0.0, False)]], [[(1.0, 1, 1.0, False)]]], max_episode_steps=2)
    with build(Sarsa, env, step_size=1, gamma=0.5) as agent:
        agent.train(200)
    assert agent.q[0].ravel() == pytest.approx([1, 2])


def test_the_shipped_sweep_learns_a_way_past_the_cliff():
    plan = plan_sweep(ROOT / "tune_configs/own_agent.yaml", ["seeds=1", "objective=regret"])
    with closing(
        Sarsa(*agent_arguments(Sarsa, plan.spec, plan.trials[2], plan.folder, {}))
    ) as agent:
        agent.train(plan.spec.steps)
        assert -20 < agent.evaluate()["return"] <= -13


class Measured(Sarsa):
    def evaluate(self):
        return super().evaluate() | {"largest_q": self.q.max(axis=(1, 2))}


def test_a_metric_that_evaluate_returns_can_be_the_objective():
    sweep = {"name": "s", "algorithm": f"{__name__}:Measured", "env": "FrozenLake-v1", "steps": 9}
    sweep |= {"config": CONFIG}
    plan = plan_sweep(sweep | {"objective": {"metric": "largest_q", "mode": "min"}})
    assert {"largest_q", "regret"} <= plan.metrics.keys()
    assert plan_sweep(sweep | {"objective": "q_error"}).spec.objective.mode == "min"
    with pytest.raises(InputError, match="Did you mean 'largest_q'"):
        plan_sweep(sweep | {"objective": "largestq"})


def test_an_agent_of_the_first_release_may_use_any_name():
    class Crowded(ReleasedSarsa):
        def __init__(self, settings, task):
            super().__init__(settings, task)
            self.envs = self.q_values = self._envs = self._grader = [None]

    check_agent(Crowded, ragged(), CONFIG, steps=100)
    with build(Crowded, ragged(), step_size=0.5) as agent:
        assert list(agent.get_state()) == ["weights/q", "pairs", "rngs", "steps"]
        assert list(Crowded.describe(agent.settings, agent.task).metrics) == ["return"]


class Wanderer(Agent):
    """Acts at random, and has nothing of its own to save."""

    class settings_type(Settings):
        action_mask: bool = False
        gamma: float = 0.9

    def train(self, steps):
        for env in self.envs:
            for _ in range(steps):
                legal = env.mask is not None and np.flatnonzero(env.mask)
                env.step(
                    env.random.uniform(-1, 1, 1) if legal is False else env.random.choice(legal)
                )

    def act(self, observations, member=0, masks=None):
        return np.zeros((len(observations), 1)) if masks is None else masks.argmax(axis=1)

    def get_state(self):
        return {}

    def set_state(self, state):
        assert state == {}


@pytest.mark.parametrize(
    ("env", "masked"),
    [
        (ragged(legal=LEGAL), True),
        (EnvSpec(id="Pendulum-v1", args={"max_episode_steps": 9}), False),
    ],
)
def test_envs_are_saved_for_it_with_masks_or_continuous_actions(env, masked):
    check_agent(Wanderer, env, {"action_mask": masked}, steps=30)


class Idle(Sarsa):
    def train(self, steps):
        pass


class TakesMore(Sarsa):
    def train(self, steps):
        super().train(2 * steps)


class Unseeded(Sarsa):
    def choose(self, member, observation):
        return int(np.random.default_rng().integers(4))


class SharesAGenerator(Sarsa):
    def choose(self, member, observation):
        return int(self.envs[0].random.integers(4))


class IgnoresItsSeed(Sarsa):
    def __init__(self, settings, task):
        super().__init__(settings, Task(task.env, (0,) * len(task.seeds), task.total_steps))


class RestartsAtEachCall(Sarsa):
    def train(self, steps):
        self.chosen[:] = [self.choose(i, env.observation) for i, env in enumerate(self.envs)]
        super().train(steps)


class ExploresWhenAsked(Sarsa):
    def act(self, observations, member=0):
        return np.array([self.choose(member, each) for each in observations])


class Forgetful(Sarsa):
    def set_state(self, state):
        self.chosen = state["chosen"].copy()


class Unsavable(Sarsa):
    def get_state(self):
        return super().get_state() | {"random": self.envs[0].random}


class Averages(Sarsa):
    def evaluate(self):
        return {"return": super().evaluate()["return"].mean()}


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (Idle, "change nothing"),
        (TakesMore, r"train\(100\) took \[200, 200\] steps"),
        (Unseeded, "two equal runs differ"),
        (SharesAGenerator, "beside seed 3 than alone"),
        (IgnoresItsSeed, "the very same run"),
        (RestartsAtEachCall, "cut into calls"),
        (ExploresWhenAsked, "changes what is learnt afterwards"),
        (Forgetful, "resumed ends otherwise, in the state's 'weights/q'"),
        (Unsavable, "cannot be saved"),
        (Averages, "no 'return' for each of 2 seeds"),
    ],
)
def test_check_agent_names_each_broken_promise(kind, message):
    with pytest.raises(AssertionError, match=message):
        check_agent(kind, ragged(), CONFIG, steps=100)
