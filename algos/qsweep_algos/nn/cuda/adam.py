"""AdamW in which each member has its own step size and count of steps."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from qsweep_algos.nn.cuda.launching import aligned, blocks, hold, launch, trusted

_BLOCK, _UNIT = 1024, 8


class Moving(NamedTuple):
    """One weight of every member. The first three are fp32, in rows that start as aligned as those
    of `Parameters`. `lowered` is a contiguous copy in the precision that a layer computes in.
    """

    weight: Tensor
    first: Tensor
    second: Tensor
    lowered: Tensor | None = None
    decay: float = 0.0


def step_in_one_pass(
    moving: Moving,
    gradient: Tensor,
    factors: Tensor,
    counts: Tensor,
    step_sizes: Tensor,
    epsilon: float,
) -> None:
    """`factors` scale the gradient. They, `counts` and `step_sizes` are contiguous (members,)."""
    weight, first, second, lowered, decay = moving
    size, unit = math.prod(weight.shape[1:]), _unit(moving)
    tensors = weight, first, second, aligned(gradient), lowered, counts, step_sizes, factors
    numbers = size // unit, weight.stride(0) // unit, float(decay), float(epsilon)
    launch("adamw", (len(weight) * blocks(size, _BLOCK),), *tensors, *numbers, unit, _BLOCK)


def step_by_torch(
    moving: Moving, gradient: Tensor, counts: Tensor, step_sizes: Tensor, epsilon: float
) -> None:
    """The twin, less the decay, scaling and copy. `counts` and `step_sizes` are (members, 1)."""
    moving.first.lerp_(gradient, 0.1)
    moving.second.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
    first_share, second_share = (-(counts * math.log(beta)).expm1() for beta in (0.9, 0.999))
    deviation = (moving.second / second_share).sqrt_().add_(epsilon)
    moving.weight.addcdiv_(moving.first * (step_sizes / first_share), deviation, value=-1)


def can_step_in_one_pass(moving: Moving) -> bool:
    dtype = moving.weight.dtype if moving.lowered is None else moving.lowered.dtype
    device, unit = moving.weight.device, _unit(moving)
    name = f"AdamW for {dtype}, {unit} at a time".replace("torch.", "")
    return trusted(device, name, lambda: _attempt(device, dtype, unit))


def _unit(moving: Moving) -> int:
    return 1 if math.prod(moving.weight.shape[1:]) % _UNIT else _UNIT


def _attempt(device: torch.device, dtype: torch.dtype, unit: int) -> None:
    random, size, decay, epsilon = torch.Generator().manual_seed(0), _BLOCK + 3 * unit, 0.3, 0.1
    state = torch.rand(3, 3, 2 * _BLOCK, generator=random)
    gradient = torch.randn(3, size, generator=random).to(dtype)
    gradient[1] = math.nan
    numbers = torch.tensor([[0.5, 1, 0.8], [30, 1, 900], [0.3, 1, 0.1]])
    factors, counts, step_sizes = numbers.double().unsqueeze(2)
    exact = state.double()
    weight, first, second = exact[..., :size]
    weight.mul_(1 - step_sizes * decay)
    step_by_torch(Moving(weight, first, second), gradient * factors, counts, step_sizes, epsilon)

    def kernel() -> list[Tensor]:
        whole, (factors, counts, step_sizes) = state.to(device, copy=True), numbers.to(device)
        (weight, first, second), arriving = whole[..., :size], gradient.to(device)
        lowered = None if dtype == torch.float32 else torch.empty_like(arriving)
        moving = Moving(weight, first, second, lowered, decay)
        step_in_one_pass(moving, arriving, factors, counts, step_sizes, epsilon)
        return [*whole, weight if lowered is None else lowered]

    hold(kernel, [*exact, weight])
