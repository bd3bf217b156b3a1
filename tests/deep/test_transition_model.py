"""The default model on a feature map can tell what an action does; the released one cannot."""

import numpy as np
import pytest
import torch
from deep.toys import Cues, assert_same, make_mdp, snapshot, toy
from torch.nn import functional

from qsweep_algos import InputError
from qsweep_algos.nn.action_conv import ActionConv

GRID = toy(Cues, look="last", side=8)


@pytest.mark.parametrize("width", [6, 210])  # A large map goes another way.
def test_it_is_a_convolution_with_channels_for_each_action(width):
    layer, random = ActionConv("f", channels=2, actions=4), torch.Generator().manual_seed(0)
    firsts = [layer.initial(seed) for seed in (0, 1)]
    weights = {name: torch.stack([first[name] for first in firsts]) for name in layer.shapes}
    maps = torch.rand(2, 4, 5, width, 2, generator=random)
    actions = torch.tensor([[0, 3, 1, 3], [2, 2, 0, 1]])
    inputs = [each.requires_grad_() for each in (maps, *weights.values())]

    def gradients(output):
        """With a penalty on the slope, as in training."""
        (slope,) = torch.autograd.grad(output.square().mean(), maps, create_graph=True)
        return torch.autograd.grad(output.mean() + slope.norm(), inputs, retain_graph=True)

    found = layer(weights, maps, functional.one_hot(actions).float())
    for m, (kernels, biases) in enumerate(zip(*weights.values(), strict=True)):
        kernels = kernels.permute(0, 4, 3, 1, 2).flatten(0, 1)
        every = functional.conv2d(maps[m].movedim(-1, 1), kernels, biases.flatten(), padding=1)
        expected = every.unflatten(1, (4, 2))[range(4), actions[m]].movedim(1, -1)
        torch.testing.assert_close(found[m], expected)
        torch.testing.assert_close(gradients(found[m]), gradients(expected))


@pytest.mark.parametrize(("config", "varies"), [({}, True), ({"transition_model": None}, False)])
def test_an_actions_effect_depends_on_the_state(config, varies):
    agent = make_mdp(GRID, encoder="grid", **config)
    predicted = agent.predicted_next_latents(Cues(**GRID.args).every_observation())
    variation = np.ptp(predicted[:, 0] - predicted[:, 1], axis=0).max()
    assert variation > 0.01 if varies else variation < 1e-6


@pytest.mark.parametrize(("name", "learns"), [("auto", True), ("conv1", False)])
def test_it_learns_a_sprites_moves(name, learns):
    agent = make_mdp(GRID, encoder="grid", transition_model=name)
    model, weights = agent._plan.model, agent._loops[0].parameters.online
    # One lit cell of the 6×6 map, which action 0 moves to the left and action 1 to the right.
    cells = [(row, column) for row in range(6) for column in range(1, 5)] * 2
    actions, maps = torch.arange(48) // 24, torch.zeros(2, 48, 6, 6, 16)
    for i, (row, column) in enumerate(cells):
        maps[0, i, row, column, 0] = maps[1, i, row, column + 2 * actions[i] - 1, 0] = 1
    own = {n: w.detach().clone().requires_grad_() for n, w in weights.items() if "transition" in n}
    optimiser = torch.optim.Adam(own.values(), 0.03)
    for _ in range(100):
        predicted = model.next_latents(own, maps[:1].flatten(2), actions[None])
        error = (predicted - maps[1].flatten(1)).square().sum(2).mean()
        optimiser.zero_grad()
        error.backward()
        optimiser.step()
    assert error < 0.01 if learns else error > 0.45  # Half each way is the best without the action.


@pytest.mark.parametrize(
    ("env", "config", "name"),
    [
        (GRID, {"encoder": "grid"}, "conv_per_action"),
        (GRID, {"encoder": "grid", "transition_model": None}, "conv1"),
        (GRID, {"transition_model": None}, "dense"),
        ("CartPole-v1", {}, "dense"),
    ],
)
def test_what_a_default_came_to_is_described_and_gives_the_same_agent(env, config, name):
    agent = make_mdp(env, **config)
    resolved = agent.describe(agent.settings, agent.task).resolved
    assert resolved["transition_model"] == name
    assert_same(snapshot(agent), snapshot(make_mdp(env, **resolved)))


def test_a_state_of_another_model_is_refused():
    planes, today = (make_mdp(GRID, encoder="grid", **c) for c in ({"transition_model": None}, {}))
    with pytest.raises(InputError, match="of another network: it has no weights/transition/per_"):
        today.set_state(planes.get_state())
