"""The compiled layers and our Adam against torch's own, in double precision."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from qsweep_algos.nn.cuda.convolution import convolve_together
from qsweep_algos.nn.kernels.matmul import DENSE, LEFT_COLUMNS, LEFT_ROWS, RIGHT_ROWS, multiply
from qsweep_algos.nn.kernels.patches import distinct
from qsweep_algos.nn.layers import Dense
from qsweep_algos.nn.normalisation import LayerNorm
from qsweep_algos.nn.operations import convolve, dense
from qsweep_algos.nn.parameters import Optimiser, Parameters

SIZES = st.sampled_from([1, 2, 5, 16, 17, 32, 40, 64, 70, 131, 530])


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)
    torch.manual_seed(0)


def assert_same_derivatives(ours, theirs, *shapes, alter=lambda x: None):
    """The value, its gradients, and the gradients of a penalty on the one in the first input."""
    inputs = [torch.randn(shape) for shape in shapes]
    alter(inputs[0])
    results = []
    for function, dtype in (ours, torch.float32), (theirs, torch.float64):
        leaves = [each.to(dtype).requires_grad_() for each in inputs]
        y = function(*leaves)
        loss = (y * torch.arange(y.numel()).view(y.shape).cos()).sum()
        gradients = torch.autograd.grad(loss, leaves, retain_graph=True)
        (slope,) = torch.autograd.grad(loss, leaves[0], create_graph=True)
        results.append([y, *gradients, *torch.autograd.grad(slope.square().sum(), leaves[1])])
    for found, expected in zip(*results, strict=True):
        tolerance = 1e-4 * (1 + expected.abs().max().item())
        torch.testing.assert_close(found.double(), expected, rtol=0, atol=tolerance)


@given(st.integers(1, 3), st.sampled_from([1, 3, 4, 9, 33]), SIZES, SIZES, st.booleans())
def test_dense(members, rows, inputs, outputs, relu):
    def theirs(x, weight, bias):
        y = x @ weight + bias[:, None]
        return y.relu() if relu else y

    shapes = (members, rows, inputs), (members, inputs, outputs), (members, outputs)
    assert_same_derivatives(lambda *each: dense(*each, relu), theirs, *shapes)


@given(SIZES, SIZES, SIZES | st.just(48), st.booleans(), st.sampled_from([0, 0.4, 1]))
def test_leaving_out_idle_lines_changes_no_bit(rows, depth, columns, transposed, share):
    rng = np.random.default_rng(0)
    left, right, start = (
        rng.normal(size=shape).astype(np.float32)
        for shape in ((rows, depth), (depth, columns), (rows, columns))
    )
    for lines in left, left.T, right:
        lines[rng.random(len(lines)) < share] = 0
    left[-1, -1] = np.nan if share < 1 else 0  # which is no zero
    right[-1, 0] = 1
    if transposed:
        left, right = np.asfortranarray(left), np.asfortranarray(right)
    found = [start.copy() for _ in range(4)]
    for out, idle in zip(found, (DENSE, RIGHT_ROWS, LEFT_COLUMNS, LEFT_ROWS), strict=True):
        multiply(left, right, out, out, False, idle)
        np.testing.assert_array_equal(out, found[0])
    np.testing.assert_allclose(found[0], start + left.astype(float) @ right, atol=1e-3)


def to_frames(images):
    """In place: two backgrounds, and in each image a few single values that differ from it."""
    backgrounds = images[(torch.arange(len(images)) % 4 == 2).long()]
    images.copy_(torch.where(torch.rand(images.shape) < 3 / images[0].numel(), images, backgrounds))


@pytest.mark.parametrize(
    ("images", "height", "width", "inputs", "outputs", "kernel", "stride", "padding"),
    [
        (5, 84, 84, 4, 32, 8, 4, 0),
        (11, 16, 16, 32, 64, 5, 5, 0),
        (3, 3, 3, 70, 64, 3, 1, 1),
        (2, 1, 1, 5, 3, 3, 1, 1),
        (5, 17, 22, 1, 2, 4, 2, 1),
    ],
)
@pytest.mark.parametrize("alter", [lambda x: None, to_frames], ids=["noise", "frames"])
def test_convolution(images, height, width, inputs, outputs, kernel, stride, padding, alter):
    def theirs(x, weight, bias):
        y = functional.conv2d(x.movedim(3, 1), weight.movedim(3, 1), bias, stride, padding)
        return y.relu().movedim(1, 3)

    shapes = (images, height, width, inputs), (outputs, kernel, kernel, inputs), (outputs,)
    ours = lambda *each: convolve(*each, stride, padding, True)  # noqa: E731
    assert_same_derivatives(ours, theirs, *shapes, alter=alter)

    def together(*each):
        """The first member is NaN throughout, and must not reach the second."""
        pairs = (torch.stack((torch.full_like(x, torch.nan), x)) for x in each)
        return convolve_together(*pairs, stride, padding, True)[1]

    assert_same_derivatives(together, theirs, *shapes, alter=alter)
    pixels, weight, bias = torch.randint(256, shapes[0]).byte(), *map(torch.randn, shapes[1:])
    alter(pixels)
    found = convolve(pixels, weight, bias, stride, padding, True)
    torch.testing.assert_close(found, theirs(pixels / 255, weight, bias), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("shape", [(2, 5, 84), (3, 2, 4, 4, 16), (1, 1, 3)])
@pytest.mark.parametrize("threads", [1, 2])
def test_layer_norm(shape, threads):
    torch.set_num_threads(threads)
    layer, members, size = LayerNorm("norm", shape[-1]), shape[0], shape[-1]
    leaves = [torch.randn(each).requires_grad_() for each in (shape, *[(members, size)] * 2)]
    found = layer(dict(zip(layer.shapes, leaves[1:], strict=True)), leaves[0])
    each = [functional.layer_norm(x, (size,), g, b) for x, g, b in zip(*leaves, strict=True)]
    expected, direction = torch.stack(each).relu(), torch.randn(shape)
    results = [(y, *torch.autograd.grad(y, leaves, direction)) for y in (found, expected)]
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


def test_a_background_is_multiplied_once_and_gives_the_same_bits():
    x = torch.randn(1, 12, 12, 3).repeat(9, 1, 1, 1)
    x[0, 5, 5, 2] = x[4, 0, 11, 0] = x[7, 11, 0, 1] = 7
    kept, _ = distinct(x.numpy(), (3, 3, 1))
    assert len(kept) == 4 * 4 + 1  # The other two values are on edges that no patch reaches.
    weight, bias = torch.randn(20, 3, 3, 3), torch.randn(20)
    alone = [convolve(image[None], weight, bias, 2, 1, True) for image in x]
    assert torch.equal(convolve(x, weight, bias, 2, 1, True), torch.cat(alone))


@pytest.mark.parametrize("outputs", [512, 530])
def test_a_row_gives_the_same_bits_alone_as_in_a_batch(outputs):
    x, weight, bias = torch.randn(1, 13, 531), torch.randn(1, 531, outputs), torch.randn(1, outputs)
    assert torch.equal(dense(x[:, 7:8], weight, bias, True), dense(x, weight, bias, True)[:, 7:8])


def test_relu_keeps_a_nan():
    assert dense(
        torch.full((1, 1, 1), torch.nan), torch.ones(1, 1, 1), torch.ones(1, 1), True
    ).isnan()


@pytest.mark.parametrize(("decay", "resets"), [(0, False), (0.5, True)])
def test_each_member_takes_torchs_own_clipped_adamw_steps(decay, resets):
    layer = Dense("q/dense0", 3, 2, relu=False)
    ours = Parameters(
        [layer],
        {"q"},
        (0, 1),
        torch.float32,
        torch.device("cpu"),
        Optimiser(1e-3, 2.0, decay, resets),
    )
    twins = [[w[m].clone().requires_grad_() for w in ours.current.values()] for m in (0, 1)]
    groups = ([{"params": [w], "weight_decay": decay}, {"params": [b]}] for w, b in twins)
    optimisers = [torch.optim.AdamW(each, lr=0.1, eps=1e-3, weight_decay=0) for each in groups]
    for step in range(6):
        if resets and step == 3:
            ours.reset_optimiser(1)
            optimisers[1].state.clear()
        # The first member's gradients are clipped on odd steps, and the second's never.
        x = torch.randn(2, 5, 3) * torch.tensor([30.0 ** (step % 2), 0.1])[:, None, None]
        ours.descend(layer(ours.online, x).square().sum() / 10, torch.full((len(x), 1), 0.1))
        for (weight, bias), optimiser, own in zip(twins, optimisers, x, strict=True):
            optimiser.zero_grad()
            (own @ weight + bias).square().mean().backward()
            torch.nn.utils.clip_grad_norm_([weight, bias], 2.0)
            optimiser.step()
    for found, *expected in zip(ours.current.values(), *twins, strict=True):
        torch.testing.assert_close(found, torch.stack(expected))
