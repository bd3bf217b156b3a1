"""The compiled update against its twin, torch's autograd, on the same batches."""

import numpy as np
import pytest
import torch
from deep.toys import Cues, make, make_mdp, toy
from torch.nn import functional

from qsweep_algos import EnvSpec, Task
from qsweep_algos.deep import DeepQAgent, DeepQSettings, PQNAgent, PQNSettings
from qsweep_algos.deep.dqn.plan import DQNPlan
from qsweep_algos.deep.fused.learner import FusedLearner
from qsweep_algos.deep.parts.linear import CompiledLinear
from qsweep_algos.deep.targets.hard import HardTarget
from qsweep_algos.deep.update import Learner
from qsweep_algos.nn import device

ODD = {"batch_size": 21, "hidden": [19, 5], "step_size": 0.01, "target_period_steps": 1_000}
MODEL = ODD | {"head_hidden": [7, 9], "gradient_penalty_weight": 3, "transition_loss_weight": 0.5}
MODEL |= {"reward_loss_weight": 1, "detach_transition_target": False}
POLE, SEEDS = "CartPole-v1", (0, 1)


def pqn(**config):
    settings = PQNSettings(lanes=3, rollout_steps=3, minibatches=1, hidden=(19, 5), **config)
    return PQNAgent(settings, Task(EnvSpec(id=POLE), SEEDS))


AGENTS = {
    "double": lambda: make(POLE, SEEDS, **ODD, n_step=3, max_gradient_norm=0.1),
    "single": lambda: make(POLE, SEEDS, **ODD, double=False, td_loss="squared", input_scale=3),
    "priority": lambda: make_mdp(POLE, SEEDS, **MODEL, priority={"beta": 1}, lipschitz_target=0),
    "states": lambda: make(toy(Cues, look="state"), SEEDS, max_gradient_norm=None, adam_epsilon=1),
    "one_sided": lambda: make_mdp(POLE, SEEDS, **MODEL, lipschitz_target=0.05, n_step=2),
    "squared": lambda: make_mdp(
        POLE, SEEDS, **MODEL, penalty_form="squared", square_transition_loss=True
    ),
    "detached": lambda: make_mdp(
        POLE,
        SEEDS,
        **MODEL | {"detach_transition_target": True, "reward_loss_weight": 0},
        q_loss_weight=2,
    ),
    "linear": lambda: make_mdp(POLE, SEEDS, head_hidden=[], lipschitz_target=0.1),
    "c51": lambda: make("Acrobot-v1", SEEDS, **ODD, atoms=7, v_min=-2, v_max=1, priority=True),
    "c51_model": lambda: make_mdp(POLE, SEEDS, **MODEL, atoms=21, double=False, q_loss_weight=2),
    "decayed": lambda: make(
        POLE, SEEDS, **ODD, weight_decay=5, target_tau=0.3, td_loss="mse", act_with_target=True
    ),
    "soft": lambda: make_mdp(POLE, SEEDS, **MODEL, temperature=0.5, priority=True),
    "munchausen": lambda: make(POLE, SEEDS, **ODD, munchausen={}),
    "own_target": lambda: make(POLE, SEEDS, **ODD, target="deep.parts:Max", n_step=2),
    "pqn": pqn,
    "no_norm": lambda: pqn(layer_norm=False),
}


@pytest.mark.parametrize("name", AGENTS)
def test_it_takes_the_steps_that_torch_takes(name):
    agent = AGENTS[name]()
    loop = agent._loops[0]
    ours, twin = loop.learner, Learner(loop._members, device.CPU)
    assert type(ours) is FusedLearner

    def both(*tensors):
        for learner in ours, twin:
            learner.update(*tensors)
        expected = twin.parameters.get_state()
        for key, found in ours.parameters.get_state().items():
            tolerance = 1e-4 * np.abs(expected[key]).max()
            np.testing.assert_allclose(found, expected[key], 0, tolerance, err_msg=key)
        torch.testing.assert_close(ours.errors, twin.errors)
        batch = tensors[2].numpy()
        for seen in batch, batch[:, :1].copy():  # Acting on one observation has its own path.
            torch.testing.assert_close(ours.q_values(seen), twin.q_values(seen))

    loop._update = both
    agent.train(52)
    assert loop.updates > 10


@pytest.mark.parametrize(
    "config",
    [
        {"dueling": True},
        {"quantiles": 3},
        {"noisy": True},
        {"temperature": 1, "atoms": 5},
        {"latent_dim": 2},
        {"hidden": []},
        {"hidden": [512, 512]},
        {"precision": "bf16"},
        {"q_loss_weight": 0},
        {"reconstruction_loss_weight": 1},
        {"losses": {"mico": {"class": "mico"}}},
        {"encoder": "deep.toys:NormedEncoder"},
        {"renormalise": True},
    ],
    ids=str,
)
def test_what_it_does_not_cover_runs_on_torch(config):
    learner = make_mdp(POLE, **config)._loops[0].learner
    assert type(learner).update is Learner.update
    seen = np.random.default_rng(0).normal(size=(len(learner.parameters.finite()), 3, 4))
    seen = seen.astype(np.float32)
    torch.testing.assert_close(learner.q_values(seen), Learner.q_values(learner, seen))


def test_a_subclass_with_another_rule_is_not_passed_over():
    class Settings(DeepQSettings):
        omega: float = 5.0

    class Zero(HardTarget):
        def __call__(self, batch, values, q):
            return batch.sampled.n_step_return, 0 * q[..., 0]

    class Plan(DQNPlan):
        def _target_rule(self):
            return Zero()

    for settings in Settings, DeepQSettings:
        kind = type("Mine", (DeepQAgent,), {"settings_type": settings, "_plan_type": Plan})
        agent = make(POLE, kind=kind, step_size=0.01)
        agent.train(100)
        assert agent.evaluate()["q_mean"] == pytest.approx(1, abs=0.2)  # Plain DQN's is near 4.


@pytest.mark.parametrize("shape", [(5,), (7, 5), (2, 3, 5)])
def test_a_users_linear_layer_is_torchs(shape):
    def outputs(x, weight, bias):
        slope = torch.func.grad(lambda x: functional.linear(x, weight, bias).square().sum())
        plain = functional.linear(x, weight, bias).relu_()
        return plain * functional.linear(torch.ones(5), weight, bias) + slope(x)[..., :4]

    random = torch.Generator().manual_seed(0)
    sizes = shape, (4, 5), (4,)
    leaves = [torch.randn(3, *size, generator=random, requires_grad=True) for size in sizes]
    with device.computing(1), torch.enable_grad(), torch.profiler.profile() as calls:
        with CompiledLinear():
            found = torch.func.vmap(outputs)(*leaves)
        both = found, torch.stack([outputs(*each) for each in zip(*leaves, strict=True)])
        ours, theirs = ((y, *torch.autograd.grad(y.sum(), leaves)) for y in both)
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
    assert [each.name for each in calls.events()].count("_Dense") == 1


def test_hooks_and_exploration_stay_on_it():
    parts = {"exploration": "boltzmann", "hooks": {"reset": {"class": "reset"}}}
    assert type(make(POLE, **parts)._loops[0].learner) is FusedLearner
