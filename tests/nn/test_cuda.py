"""The GPU's kernels against torch in float64, in Triton's interpreter; and compiled for an H100."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from benchmarks.pretend_gpu import META, pretend_gpu
from nn.interpreter import interpreting
from torch.nn import functional

from qsweep_algos.nn.cuda import adam, convolution, launching, stacks
from qsweep_algos.nn.cuda.convolution import convolve_together
from qsweep_algos.nn.layers import Dense
from qsweep_algos.nn.parameters import Optimiser, Parameters

FP32, BF16, CPU = torch.float32, torch.bfloat16, torch.device("cpu")


@pytest.fixture(autouse=True)
def small(monkeypatch):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    monkeypatch.setattr(convolution, "_PART_ROWS", 40)


@pytest.fixture
def unchecked(monkeypatch):
    """So that no fault of a kernel can hide behind its twin."""
    for module in convolution, adam, stacks:
        monkeypatch.setattr(module, "trusted", lambda *_: True)
    with interpreting("cpu") as programs:
        yield programs


def derivatives(function, inputs, direction):
    """The value, its gradients, and the gradients of a penalty on those."""
    inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in (*inputs, direction)]
    leaves = [x for x in inputs if x.requires_grad]
    y = function(*inputs[:3])
    first = torch.autograd.grad(y, leaves[:-1], leaves[-1], create_graph=True)
    penalty = sum(each.square().sum() for each in first)
    return y, *first, *torch.autograd.grad(penalty, leaves, materialize_grads=True)


@pytest.mark.parametrize(
    ("image", "outputs", "kernel", "stride", "padding", "relu", "kind", "dtype"),
    [
        ((1, 20, 24, 4), 32, 8, 4, 2, True, torch.uint8, BF16),  # as Atari's three, padded
        ((2, 5, 7, 32), 64, 4, 2, 2, True, BF16, BF16),
        ((1, 4, 3, 64), 64, 3, 1, 1, False, BF16, BF16),
        ((3, 11, 12, 1), 2, 4, 2, 1, True, torch.uint8, FP32),
        ((5, 6, 5, 3), 5, 3, 1, 1, True, FP32, FP32),  # more than one tile of rows
        ((2, 2, 3, 70), 66, 1, 1, 0, False, FP32, FP32),  # and of channels
        ((2, 9, 8, 2), 3, 3, 2, 0, True, FP32, FP32),  # The stride does not divide the kernel.
        ((1, 8, 7, 2), 3, 2, 3, 0, False, FP32, FP32),  # Some pixels are in no patch.
    ],
)
def test_a_convolution_and_two_derivatives(
    unchecked, image, outputs, kernel, stride, padding, relu, kind, dtype
):
    def theirs(x, weight, bias):
        y = functional.conv2d(
            scale * x[0].movedim(3, 1).double(), weight[0].movedim(3, 1), bias[0], stride, padding
        )
        return (y.relu() if relu else y).movedim(1, 3)[None]

    scale = 1 / 255 if kind == torch.uint8 else 1
    x = (torch.rand(2, *image) * 256 if kind == torch.uint8 else torch.randn(2, *image)).to(kind)
    inputs = [
        x,
        torch.randn(2, outputs, kernel, kernel, image[3]).to(dtype),
        torch.randn(2, outputs).to(dtype),
    ]
    exact = [each[1:].double() if each.is_floating_point() else each[1:] for each in inputs]
    direction = torch.randn(2, *theirs(*exact).shape[1:]).to(dtype)
    for each in *inputs[kind == torch.uint8 :], direction:
        each[0] = torch.nan  # It must stay with the first member, and get past the ReLU.
    found = derivatives(lambda *x: convolve_together(*x, stride, padding, relu), inputs, direction)
    assert found[0][0].isnan().all() and "weight_gradient" in unchecked.launched
    for ours, wanted in zip(found, derivatives(theirs, exact, direction[1:].double()), strict=True):
        tolerance = (1e-2 if dtype == BF16 else 1e-5) * wanted.abs().max().item()
        assert ours.dtype == dtype
        torch.testing.assert_close(ours[1:].double(), wanted, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("dtype", "max_norm", "decay", "kernel"),
    [
        (FP32, 2.0, 0.5, True),
        (BF16, None, 0, True),
        (BF16, 2.0, 0.5, True),
        (FP32, 2.0, 0.5, False),
    ],
)
def test_each_member_takes_torchs_own_adamw_steps(dtype, max_norm, decay, kernel):
    """The members have their own step sizes. One starts afresh, and one is NaN."""
    layers = [Dense("q/dense0", 13, 80), Dense("q/dense1", 5, 3, relu=False)]
    sizes, optimiser = torch.tensor([[0.1], [0.1], [0.03]]), Optimiser(1e-3, max_norm, decay, True)
    with pretend_gpu(), interpreting("meta" if kernel else "none") as programs:
        ours = Parameters(layers, {"q"}, (0, 1, 2), dtype, META, optimiser)
        start = [w.cpu().double() for w in ours.master.values()]
        twins = {m: [w[m].clone() for w in start] for m in (0, 2)}
        optimisers = {
            m: torch.optim.AdamW(
                [{"params": w[::2], "weight_decay": decay}, {"params": w[1::2]}],
                sizes[m].item(),
                eps=1e-3,
                weight_decay=0,
            )
            for m, w in twins.items()
        }
        programs.launched.clear()
        for step in range(4):
            if step == 2:
                ours.reset_optimiser(2)
                optimisers[2].state.clear()
            scales = torch.tensor([30.0 ** (step % 2) / 100, torch.nan, 0.01])  # Some are clipped.
            gradients = [
                (torch.randn(w.shape).movedim(0, -1) * scales).movedim(-1, 0).to(w.dtype)
                for w in ours.online.values()
            ]
            pairs = zip(ours.online.values(), gradients, strict=True)
            ours.descend(sum((w * g.to(META)).sum() for w, g in pairs), sizes.to(META))
            for m, weights in twins.items():
                for weight, gradient in zip(weights, gradients, strict=True):
                    weight.grad = gradient[m].double()
                torch.nn.utils.clip_grad_norm_(weights, max_norm or torch.inf)
                optimisers[m].step()
        assert len(programs.launched) == 16 * kernel
        assert ours.finite().cpu().tolist() == [True, False, True]
        for name, *wanted in zip(ours.master, *twins.values(), strict=True):
            master, current = ours.master[name].cpu()[::2], ours.current[name].cpu()[::2]
            torch.testing.assert_close(master.double(), torch.stack(wanted), rtol=0, atol=2e-5)
            assert torch.equal(current, master.to(dtype if "dense0" in name else FP32))


@pytest.fixture(scope="module")
def frames():
    """Over 4 GB, of which few pages are touched. `torch.empty` fills all in deterministic mode."""
    return torch.from_numpy(np.zeros((2**32 // (30 * 21) + 9, 30, 21), np.uint8))


@pytest.mark.parametrize("dtype", [None, FP32, BF16])
@pytest.mark.parametrize("shifted", [False, True])
def test_stacks_are_gathered_from_beyond_32_bits(unchecked, monkeypatch, frames, shifted, dtype):
    rows = torch.tensor([1, len(frames) // 2, *range(len(frames) - 5, len(frames))])
    frames[rows] = torch.randint(256, (len(rows), 30, 21)).byte()
    rows = rows[torch.randint(len(rows), (2, 3, 4))]
    offsets = torch.randint(-4, 5, (2, 3, 2)) if shifted else None
    factors = dtype and (torch.rand(2, 3) + 0.5).to(dtype)
    found = stacks.gather_stacks(frames, rows, offsets, factors)
    monkeypatch.setattr(stacks, "trusted", lambda *_: False)
    assert torch.equal(found, stacks.gather_stacks(frames, rows, offsets, factors))
    assert unchecked.launched == ["gather_stacks"] and found.dtype == (dtype or torch.uint8)
    padded = functional.pad(frames[rows].flatten(0, 1).double(), [4] * 4, "replicate")
    for number, image in enumerate(found.flatten(0, 1)):
        down, across = (4 + offsets.flatten(0, 1)[number]).tolist() if shifted else (4, 4)
        wanted = padded[number, :, down : down + 30, across : across + 21].movedim(0, 2)
        wanted = wanted / 255 * factors.flatten()[number].item() if dtype else wanted
        rounding = torch.finfo(dtype).eps * 2 if dtype else 0
        torch.testing.assert_close(image.double(), wanted, rtol=rounding, atol=0)


@pytest.mark.parametrize(("row", "room"), [(6, 1), (-1, 1), (0, 0)])
def test_the_interpreter_stops_a_kernel_that_strays_from_its_tensors(unchecked, row, room):
    frames, into = torch.zeros(8, 4, 4).byte()[1:7], torch.zeros(2, 4, 4, 1).byte()[:room]
    with pytest.raises(Exception, match="outside its tensors"):
        launching.launch(
            "gather_stacks", (1,), frames, torch.tensor([row]), None, None, into, 4, 4, 1, 16
        )


def spoil(monkeypatch, module, program, change):
    """After each launch of that program, `change` is given its arguments."""

    def launch(name, grid, *arguments):
        launching.launch(name, grid, *arguments)
        if name == program:
            change(*arguments)

    monkeypatch.setattr(module, "launch", launch)


def no_compiler(*_):
    raise RuntimeError("Failed to find C compiler")


@pytest.mark.parametrize(
    ("program", "change", "words"),
    [
        (None, None, None),
        ("convolve", no_compiler, "C compiler"),
        ("convolve", lambda x, w, b, y, *_: y[2, -1, -1, -1].add_(0.01), "disagrees"),
        ("convolve", lambda x, w, b, y, *_: y.nan_to_num_(), "disagrees"),
        ("input_gradient", lambda w, g, into, *_: into[2, 0, 0, 0].fill_(torch.nan), "disagrees"),
        ("weight_gradient", lambda x, g, into, *_: into[:, 1].zero_(), "disagrees"),
        (
            "weight_gradient",
            lambda x, g, into, *_: into.add_(torch.rand(into.shape) / 1e5),
            "repeat",
        ),
    ],
)
def test_only_a_kernel_that_passed_its_check_is_used(monkeypatch, program, change, words):
    spoil(monkeypatch, convolution, program, change)
    inputs = torch.randn(2, 1, 4, 4, 2), torch.randn(2, 3, 3, 3, 2), torch.randn(2, 3), 1, 1, True
    with interpreting("cpu") as programs:
        for _ in "a first agent", "and the next in the same process":
            programs.launched.clear()
            y, told = convolve_together(*inputs), set()
            torch.testing.assert_close(y, convolution.unfolded(*inputs))
            assert [words in note for note in launching.take_notes(told)] == [True] * bool(words)
        assert programs.launched == ([] if words else ["convolve"])
        convolve_together(*inputs)
        assert not launching.take_notes(told)


def test_an_adam_that_disagrees_is_not_used(monkeypatch):
    spoil(monkeypatch, adam, "adamw", lambda weight, *_: weight.mul_(1.001))
    layer = Dense("q/dense0", 8, 8)
    with interpreting("cpu") as programs:
        ours = Parameters([layer], {"q"}, (0,), FP32, CPU, Optimiser())
        programs.launched.clear()
        ours.descend(sum(w.sum() for w in ours.online.values()), torch.ones(1, 1))
        assert not programs.launched and "disagrees" in launching.take_notes(set())[0]


@pytest.mark.parametrize("sound", [True, False])
def test_the_check_of_the_gather_leaves_the_replay_as_it_was(monkeypatch, sound):
    spoil(monkeypatch, stacks, None if sound else "gather_stacks", lambda *x: x[4][1, 1, 0].zero_())
    frames, rows = torch.randint(256, (6, 9, 8)).byte(), torch.arange(8).view(1, 2, 4) % 6
    before = frames.clone()
    with interpreting("cpu") as programs:
        found = stacks.gather_stacks(frames, rows, torch.zeros(1, 2, 2, dtype=torch.int64))
        assert len(programs.launched) == 1 + sound and bool(launching.take_notes(set())) != sound
    assert torch.equal(frames, before) and torch.equal(found, before[rows].movedim(2, 4))


@pytest.mark.parametrize("cause", ["QSWEEP_KERNELS is 0", "not installed", "capability 8.0"])
def test_it_says_why_there_are_no_kernels(monkeypatch, cause):
    with interpreting("cpu"), monkeypatch.context() as patch:
        if "QSWEEP" in cause:
            patch.setenv("QSWEEP_KERNELS", "0")
        elif "installed" in cause:
            patch.setitem(sys.modules, "triton", None)
        else:
            patch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5))
        assert not launching.trusted(CPU, "any", lambda: None)
        assert cause in launching.take_notes(set())[0]


def test_they_compile_for_an_h100_once_for_any_batch_and_population(tmp_path):
    command = [sys.executable, Path(__file__).with_name("compile_for_gpu.py"), "90"]
    variables = os.environ | {"TRITON_CACHE_DIR": str(tmp_path)}
    found = json.loads(subprocess.check_output(command, env=variables))
    binaries = found["binaries"]
    assert len(binaries) == 12 and found["later"] == 0
    assert not any(each["atomic"] for each in binaries)
    assert max(each["shared"] for each in binaries) <= 99 * 1024  # the least on any GPU in range
    # bf16 is on tensor cores, and fp32 is not rounded to TF32 to get there.
    assert [each["products"] for each in binaries] == [["bf16"]] * 5 + [[]] * 7
    assert all(16 in each["loads"] for each in binaries[:5])
