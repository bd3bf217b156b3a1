"""A trial in a pack against its twin, the same trial alone: every value and array, to the bit."""

import numpy as np
import pytest
import torch
from deep.toys import QUICK, assert_same

from qsweep_algos import EnvSpec, Evaluation, Task
from qsweep_algos.catalog import built_in_agent
from qsweep_algos.deep import Loss

SEEDS = (0, 1, 2), (0,), (1, 7)
RAMP = {"kind": "linear", "start": 0.9, "end": 0.2}
RATES = [{"step_size": 0.01}, {"step_size": RAMP | {"start": 0.02, "end": 0}}, {"epsilon": 0.3}]
ODD = QUICK | {"batch_size": 21, "hidden": [19, 5]}
ROLLOUTS = {"lanes": 3, "rollout_steps": 4, "minibatches": 2, "epochs": 1, "hidden": [19, 5]}
LEVELS = 0.1, RAMP, 1.0


class Scaled(Loss):
    def __init__(self, shapes, scale=1.0):
        super().__init__()
        self.layer, self.scale = torch.nn.Linear(shapes.latent_size, 7), scale

    def forward(self, batch):
        return self.layer(batch.next_latent).square().mean(1) * self.scale


def each(vary):
    return [rate | vary(level) for rate, level in zip(RATES, LEVELS, strict=True)]


def ramp(level):
    return level if isinstance(level, dict) else {"kind": "constant", "value": level}


def loss(name, **more):
    return each(
        lambda x: {"losses": {"x": {"class": name, "weight": x} | dict.fromkeys(more, ramp(x))}}
    )


MELLOW = each(lambda x: {"target": {"class": "deep.parts:Mellowmax", "omega": ramp(x)}})
RULES = each(lambda x: {"exploration": {"class": "boltzmann", "temperature": x}})
HOOKS = {"hooks": {"reset": {"class": "reset", "period_steps": 25}}, "weight_decay": 0.1}
WEIGHTS = each(lambda x: dict.fromkeys(("transition_loss_weight", "gradient_penalty_weight"), x))
POLE, LAKE, WHOLE = "CartPole-v1", "FrozenLake-v1", QUICK | {"batch_size": 32}
CASES = {
    "compiled": ("DeepQ", POLE, ODD, each(lambda x: {"priority": {"beta": x}})),
    "model": ("DeepMDP", POLE, ODD, WEIGHTS),
    "model on torch": ("DeepMDP", POLE, ODD | {"dueling": True} | HOOKS, WEIGHTS),
    "soft": ("DeepQ", LAKE, ODD | {"atoms": 7}, each(lambda x: {"temperature": x})),
    "munchausen": ("DeepQ", POLE, ODD, each(lambda x: {"munchausen": {"temperature": x}})),
    "loss": ("DeepQ", POLE, WHOLE, loss("deep.toys:InverseDynamics")),
    "scheduled argument": ("DeepQ", POLE, WHOLE, loss(f"{__name__}:Scaled", scale=True)),
    "target": ("DeepQ", POLE, WHOLE | {"noisy": True, "quantiles": 3}, MELLOW),
    "exploration": ("DeepQ", POLE, ODD | HOOKS, RULES),
    "pqn": ("PQN", POLE, ROLLOUTS, RATES),
    "pqn on torch": ("PQN", POLE, ROLLOUTS | {"losses": {"x": {"class": "mico"}}}, MELLOW),
    "table": ("TabularQ", LAKE, {"variant": "double"}, [{}] * 3),
    "stepped table": ("SoftQ", "Blackjack-v1", {"temperature": 0.1}, [{}] * 3),
}


def trials_of(algorithm, env, shared, own, **evaluation):
    kind, played = built_in_agent(algorithm), Evaluation(episodes=2, **evaluation)
    tasks = [Task(EnvSpec(id=env), seeds, 100, played) for seeds in SEEDS]
    settings = [kind.settings_type.from_config(shared | config) for config in own]
    return kind, list(zip(settings, tasks, strict=False))


@pytest.mark.parametrize("name", CASES)
def test_a_trial_gives_what_it_gives_alone_and_resumes_either_way(name):
    kind, trials = trials_of(*CASES[name])
    assert len({kind.packing(*trial).key for trial in trials}) == 1
    pack, twins = kind.of_trials(trials), [kind(*trial) for trial in trials]
    for steps in 53, 17:
        for agent in pack, *twins:
            agent.train(steps)
        for number, (values, twin) in enumerate(zip(pack.evaluate_trials(), twins, strict=True)):
            assert_same(values, twin.evaluate())
            assert_same(pack.trial_state(number), twin.get_state())
        trials, twins = trials[::-1], twins[::-1]  # Each takes another place.
        pack = kind.of_trials(trials)
        pack.set_trial_states([twin.get_state() for twin in twins])


@pytest.mark.parametrize("more", [{}, {"dueling": True}], ids=["compiled", "on torch"])
def test_a_trial_that_diverges_touches_no_neighbour_and_keeps_its_notes(more):
    config = ODD | more | {"max_gradient_norm": None}
    own = [{}, {"step_size": 1e30}, {}]
    kind, trials = trials_of("DeepQ", POLE, config, own, max_episode_steps=3)
    pack, twins = kind.of_trials(trials), [kind(*trial) for trial in trials]
    for agent in pack, *twins:
        agent.train(70)
    values = pack.evaluate_trials()
    assert [np.mean(each["diverged"]) for each in values] == [0, 1, 0]
    for number, twin in enumerate(twins):
        assert_same(values[number], twin.evaluate())
        assert pack.trial_notes[number] == twin.notes
        assert len(twin.notes) == 1


@pytest.mark.parametrize(
    "config",
    [
        {"gamma": 0.9},
        {"transition_loss_weight": 0},
        {"temperature": 1},
        {"exploration": "boltzmann"},
        {"losses": {"x": {"class": "deep.toys:InverseDynamics"}}},
    ],
    ids=str,
)
def test_what_a_population_must_share_keeps_trials_apart(config):
    kind, trials = trials_of("DeepMDP", POLE, {"transition_loss_weight": 1}, [{}, config])
    assert len({kind.packing(*trial).key for trial in trials}) == 2
