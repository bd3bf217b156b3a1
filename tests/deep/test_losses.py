"""The losses against values worked by hand: first alone, then as an agent puts them together."""

import math

import numpy as np
import pytest
import torch
from deep.toys import Counting, make, make_mdp
from torch import tensor

from qsweep_algos.deep.losses import deepmdp
from qsweep_algos.deep.networks import heads
from qsweep_algos.deep.networks.augmentation import shift
from qsweep_algos.deep.replay.batch import Batch
from qsweep_algos.deep.targets.soft import soft_policy
from qsweep_algos.nn import noisy
from qsweep_algos.nn.layers import Dense


def close(actual, expected):
    np.testing.assert_allclose(actual.detach(), expected, rtol=1e-5, atol=1e-6)


def test_td_losses():
    q, target = tensor([1.0, 4.0]), tensor([1.5, 1.0])
    close(heads.td_loss(q, target, "huber"), [0.125, 2.5])
    close(heads.td_loss(q, target, "squared"), [0.125, 4.5])


@pytest.mark.parametrize(
    ("form", "temperature", "value"),
    [
        ("entropy", 2.0, 2 * math.log(math.exp(0.5) + math.exp(1.5))),
        ("kl", 2.0, 2 * math.log((math.exp(0.5) + math.exp(1.5)) / 2)),
        ("entropy", 1e-3, 3.0),
        ("kl", 0.0, 3.0),
    ],
)
def test_soft_value(form, temperature, value):
    q = tensor([1.0, 3.0])
    policy, bonus = soft_policy(q, tensor(temperature), form)
    close(policy @ q + bonus, value)


def test_projection_splits_clips_and_keeps_an_exact_hit():
    support = tensor([-2.0, 0.0, 2.0])
    projected = heads.project(tensor([0.5, 7.0, -2.0]), tensor([0.4, 0.5, 0.1]), support)
    close(projected, [0.1, 0.3, 0.6])


def test_projection_is_the_sum_over_all_pairs_and_a_nan_stays_in_its_row():
    random, support = torch.Generator().manual_seed(0), torch.linspace(-3, 7, 11)
    atoms, masses = 6 * torch.randn(4, 11, generator=random), torch.rand(4, 11, generator=random)
    atoms[0], atoms[1, :2], atoms[3, 5] = support, tensor([math.inf, -math.inf]), math.nan
    shares = (1 - (atoms.clamp(-3, 7)[:, None] - support[:, None]).abs()).clamp(min=0)
    projected = heads.project(atoms, masses, support)
    close(projected[:3], (shares * masses[:, None]).sum(2)[:3])
    assert projected[3].isnan().any()


def test_quantile_loss():
    # From θ = 0 at τ = ¼ the errors are −0.5 and 3; from θ = 1 at τ = ¾, −1.5 and 2.
    loss = heads.quantile_loss(tensor([0.0, 1.0]), tensor([-0.5, 3.0]), tensor([0.25, 0.75]))
    close(loss, (0.75 * 0.125 + 0.25 * 2.5) / 2 + (0.25 * 1 + 0.75 * 1.5) / 2)


def test_a_noisy_layer_is_its_weights_with_factorised_noise():
    layer = noisy.NoisyDense(Dense("q", 4, 2, relu=False))
    weights = {name: value[None] for name, value in layer.initial(0).items()}
    close(weights["q/weight_sigma"], np.full((1, 4, 2), 0.25))
    x, normals = tensor([[[1.0, 2, 3, 4]]]), tensor([[4.0, -1, 0, 9, -4, 0.25]])
    into, out = tensor([2.0, -1, 0, 3]), tensor([-2, 0.5])
    weight, bias = weights["q/weight"] + 0.25 * into.outer(out), weights["q/bias"] + 0.25 * out
    close(layer(noisy.perturbed([layer], weights, normals), x), x @ weight + bias)
    close(layer(weights, x), x @ weights["q/weight"] + weights["q/bias"])


def test_transition_loss_is_the_unsquared_norm_with_a_gradient_at_zero():
    predicted = tensor([[0.0, 0.0], [1.0, 1.0]], requires_grad=True)
    following = tensor([[3.0, 4.0], [1.0, 1.0]])
    loss = deepmdp.transition_loss(predicted, following, squared=False)
    close(loss, [5, 0])
    close(torch.autograd.grad(loss.sum(), predicted)[0], [[-0.6, -0.8], [0, 0]])
    close(deepmdp.transition_loss(predicted, following, squared=True), [25, 0])


def test_penalty_is_one_sided_and_trains_the_function():
    weight = tensor([3.0, 4.0], requires_grad=True)
    slopes = deepmdp.slope(lambda z: z @ weight, torch.ones(1, 2))
    penalty = deepmdp.gradient_penalty(slopes, 1.0)
    close(penalty, [16])
    close(torch.autograd.grad(penalty.sum(), weight)[0], [8 * 0.6, 8 * 0.8])
    close(deepmdp.gradient_penalty(slopes, 6.0), [0])


def test_spread():
    close(deepmdp.spread(tensor([[0.0, 0.0], [6.0, 8.0]])), 5)


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_shift_is_a_crop_of_the_padded_image(channels):
    images = np.random.default_rng(0).integers(0, 256, (1, 2, 7, 9, channels), np.uint8)
    uniforms = tensor([[[0.0, 0.999], [0.5, 0.3]]])
    padded = np.pad(images[0], [(0, 0), (2, 2), (2, 2), (0, 0)], "edge")
    expected = [padded[0, 0:7, 4:13], padded[1, 2:9, 1:10]]
    np.testing.assert_array_equal(shift(tensor(images), uniforms, 2)[0], expected)


def measured(agent, masks=None, **values):
    """The agent's losses on two samples, with these weights (`__` for `/`) and all others 0."""
    state = agent.get_state()
    for key in state:
        if key.startswith(("weights/", "target/")):
            state[key] = np.zeros_like(state[key])
    for name, value in values.items():
        state[name.replace("__", "/")][0] = value
    agent.set_state(state)
    batch = Batch(
        observation=tensor([[[1.0], [3.0]]]),
        action=tensor([[0, 1]]),
        reward=tensor([[1.0, -1.0]]),
        next_observation=tensor([[[2.0], [7.0]]]),
        n_step_return=tensor([[0.5, 2.0]]),
        discount=tensor([[0.5, 0.0]]),
        bootstrap_observation=tensor([[[4.0], [9.0]]]),
        step_discount=tensor([[0.9, 0.0]]),
    )
    if masks:
        batch = batch._replace(mask=tensor([masks[:2]]), bootstrap_mask=tensor([masks[2:]]))
    loop = agent._loops[0]
    return loop.learner.measure(loop._scheduled(1), torch.zeros(1, 2, 5), batch)


def softly(*q):
    return np.exp(q) / np.exp(q).sum()


# Online Q(x) = (x, 0), so the samples predict 1 and 0. At x = 4 the target's Q is (2, 3).
@pytest.mark.parametrize(
    ("config", "ahead"),
    [
        ({"double": False}, 3),
        ({"double": True}, 2),
        ({"double": False, "temperature": 1}, math.log(math.exp(2) + math.exp(3))),
        ({"double": True, "temperature": 1}, softly(4, 0) @ ([2, 3] - np.log(softly(4, 0)))),
    ],
)
def test_targets(config, ahead):
    agent = make(Counting, hidden=[], td_loss="squared", **config)
    found = measured(agent, weights__q__dense0__weight=[[1, 0]], target__q__dense0__bias=[2, 3])
    close(found["q_loss"], [((0.5 + 0.5 * ahead - 1) ** 2 / 2 + 2**2 / 2) / 2])


@pytest.mark.parametrize(("clip", "bonus"), [(-9, 2 * math.log(softly(1, 1.5)[0])), (-1.5, -1.5)])
def test_munchausen(clip, bonus):
    munchausen = {"alpha": 0.5, "temperature": 2, "clip": clip}
    agent = make(Counting, hidden=[], td_loss="squared", double=False, munchausen=munchausen)
    found = measured(agent, weights__q__dense0__weight=[[1, 0]], target__q__dense0__bias=[2, 3])
    first = 0.5 + 0.5 * bonus + 0.5 * 2 * math.log(math.exp(1) + math.exp(1.5))
    second = 2 + 0.5 * 2 * math.log(softly(1, 1.5)[1])
    close(found["q_loss"], [((first - 1) ** 2 / 2 + second**2 / 2) / 2])


@pytest.mark.parametrize(
    "config",
    [{}, {"temperature": 1}, {"temperature": 1, "form": "kl"}, {"munchausen": {"temperature": 1}}],
    ids=str,
)
def test_targets_pass_over_a_forbidden_action(config):
    agent = make(Counting, hidden=[], td_loss="squared", double=False, **config)
    first, second = [True, False], [False, True]
    values = {"weights__q__dense0__weight": [[1, 0]], "target__q__dense0__bias": [2, 3]}
    found = measured(agent, [first, second, first, first], **values)
    close(found["q_loss"], [((0.5 + 0.5 * 2 - 1) ** 2 / 2 + 2**2 / 2) / 2])
    close(found["q_mean"], [(1 + 0) / 2])


def test_quantiles():
    agent = make(Counting, hidden=[], quantiles=2, double=False)
    found = measured(
        agent, weights__q__dense0__bias=[0, 1, 2, 2], target__q__dense0__bias=[9, -9, -2, 5]
    )
    # The target prefers action 1, whose quantiles move to −0.5 and 3. The second sample is exact.
    close(found["q_loss"], [(0.359375 + 0.6875) / 2])
    close(found["q_mean"], [2])


def test_the_squared_penalty_counts_every_slope():
    agent = make_mdp(Counting, hidden=[], head_hidden=[], penalty_form="squared")
    found = measured(
        agent,
        weights__reward__dense0__weight=[[2, 0.5]],
        weights__transition__dense0__weight=[[1, 3]],
    )
    close(found["gradient_penalty"], [(4 + 0.25 + 1 + 9) / 2])


def test_dueling_centres_the_advantages():
    agent = make(Counting, hidden=[], dueling=True)
    measured(agent, weights__q__dense0__bias=[10, 1, 5])
    np.testing.assert_allclose(agent.q_values([[0]]), [[8, 12]])


def test_c51():
    agent = make(Counting, hidden=[], atoms=3, v_min=0, v_max=2, double=False)
    online, target = [0.5, 0.25, 0.25, 0.1, 0.1, 0.8], [0.8, 0.1, 0.1, 0.2, 0.2, 0.6]
    found = measured(
        agent, weights__q__dense0__bias=np.log(online), target__q__dense0__bias=np.log(target)
    )
    # The target prefers action 1, whose atoms move to 0.5, 1 and 1.5. The second sample ends at 2.
    first = -np.dot([0.1, 0.1 + 0.2 + 0.3, 0.3], np.log(online[:3]))
    close(found["q_loss"], [(first - math.log(0.8)) / 2])
    close(found["q_mean"], [1.7])


@pytest.mark.parametrize(("squared", "transition"), [(False, (1 + 2) / 2), (True, (1 + 4) / 2)])
def test_model_losses_use_the_one_step_pair(squared, transition):
    agent = make_mdp(Counting, hidden=[], head_hidden=[], square_transition_loss=squared)
    # φ(x) = x. R̄ = (2z, z/2) gives 2 and 1.5; f = (z, 3z) gives 1 and 9.
    found = measured(
        agent,
        weights__reward__dense0__weight=[[2, 0.5]],
        weights__transition__dense0__weight=[[1, 3]],
    )
    close(found["reward_loss"], [(1 + 2.5) / 2])
    close(found["transition_loss"], [transition])
    close(found["reward_lipschitz"], [2])
    close(found["transition_lipschitz"], [3])
    close(found["gradient_penalty"], [(1 + 4) / 2])
    close(found["latent_spread"], [1])
    np.testing.assert_allclose(agent.predicted_rewards([[3]]), [[6, 1.5]])
    np.testing.assert_allclose(agent.predicted_next_latents([[3]]), [[[3], [9]]])
