"""All that we use of torch's private parts. tests/test_private_names.py notices if one moves."""

from collections.abc import Sequence

import torch
from torch import Tensor


def copy_each(targets: list[Tensor], sources: Sequence[Tensor]) -> None:
    """In one call, and on CUDA in one kernel."""
    torch._foreach_copy_(targets, list(sources))


def fused_adam(
    tensors: Sequence[Sequence[Tensor]], steps: Sequence[Tensor], step_size: Tensor, epsilon: float
) -> None:
    """The kernel of torch.optim.Adam(fused=True), whose wrapper takes longer than a small step.

    `tensors` are the weights, their gradients and their two moments, each as long as `steps`.
    """
    weights, gradients, firsts, seconds = map(list, tensors)
    torch._fused_adam_(
        weights,
        gradients,
        firsts,
        seconds,
        [],
        list(steps),
        lr=step_size,
        beta1=0.9,
        beta2=0.999,
        weight_decay=0.0,
        eps=epsilon,
        amsgrad=False,
        maximize=False,
    )
