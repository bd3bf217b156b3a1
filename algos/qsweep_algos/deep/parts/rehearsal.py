"""Tries a module on made-up numbers, so that what would go wrong in a trial is told before it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from qsweep_algos.deep.debugging import unseen
from qsweep_algos.deep.parts.attributes import fingerprint, prints_of
from qsweep_algos.deep.parts.randomness import global_state, seeded
from qsweep_algos.errors import InputError


def rehearse_alone(who: str, module: torch.nn.Module, call: Callable[[], Any], noise: str) -> Any:
    """What `call` gives, if it repeats and leaves the module as it was.

    `noise` says where random numbers may come from. What the call raises is passed on.
    """
    for parameter in module.parameters():
        if parameter.requires_grad:  # As after an update: a copy that follows it now has a gap.
            parameter.detach().add_(1e-3)
    with seeded(0), unseen():
        frozen = [parameter for parameter in module.parameters() if not parameter.requires_grad]
        before, frozen_before, generators = prints_of(module), fingerprint(frozen), global_state()
        first, second = call(), call()
        drew = generators != global_state()
    if fingerprint(frozen) != frozen_before:
        raise InputError(
            f"{who} changes its frozen parameters in `forward`, and that change would be lost. For "
            "a copy that follows a module, write `self.target = Lagging(self.online, tau=0.01)`"
        )
    if changed := [name for name, now in prints_of(module).items() if before.get(name) != now]:
        what = "the module" if changed[0].startswith("_") else f"self.{changed[0]}"
        raise InputError(
            f"{who} cannot be batched over seeds: `forward` changes {what}, as running statistics, "
            "counters and memory banks do, so that seeds would mix and a resume would forget it. "
            "Use LayerNorm or GroupNorm, a schedule, the batch's other samples, or a `Lagging` copy"
        )
    both = isinstance(first, Tensor) and isinstance(second, Tensor) and first.shape == second.shape
    if drew or (both and not torch.allclose(first, second, rtol=0, atol=0, equal_nan=True)):
        raise InputError(
            f"{who} cannot be batched over seeds: it draws random numbers, as dropout does, so a "
            f"seed would neither repeat nor resume. {noise}"
        )
    return first


def rehearse_batched(who: str, call: Callable[[], Tensor]) -> None:
    try:
        with unseen():
            if (found := call()).requires_grad:
                found.sum().backward()
    except Exception as error:  # The user's code may raise anything.
        cause = str(error).split(". ")[0]
        raise InputError(
            f"{who} cannot be batched over seeds: {cause}. No Python value and no shape may "
            "depend on a tensor's values, and an argument that is a schedule is a tensor. For "
            "`if`, `.item()`, `.numpy()`, `x[mask]` or writing into a new tensor, use torch.where, "
            "x * mask or torch.stack. To look at real batches, use `qsweep run --debug`"
        ) from error


def described(found: Any) -> str:
    return f"shape {tuple(found.shape)}" if isinstance(found, Tensor) else repr(type(found))
