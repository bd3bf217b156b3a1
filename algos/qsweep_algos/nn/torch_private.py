"""All that we use of torch's private parts. tests/test_private_names.py notices if one moves."""

from collections.abc import Sequence

import torch
from torch import Tensor


def copy_each(targets: list[Tensor], sources: Sequence[Tensor]) -> None:
    """In one call, and on CUDA in one kernel."""
    torch._foreach_copy_(targets, list(sources))


def fused_adam(
    weights: Tensor,
    gradient: Tensor,
    moments: tuple[Tensor, Tensor],
    steps: Tensor,
    step_size: Tensor,
    epsilon: float,
) -> None:
    """The kernel of torch.optim.Adam(fused=True), whose wrapper takes longer than a small step."""
    torch._fused_adam_(
        [weights],
        [gradient],
        [moments[0]],
        [moments[1]],
        [],
        [steps],
        lr=step_size,
        beta1=0.9,
        beta2=0.999,
        weight_decay=0.0,
        eps=epsilon,
        amsgrad=False,
        maximize=False,
    )
