"""Tries a `Loss` on made-up batches, so that what would go wrong in a trial is told before it."""

from typing import Any

import torch
from torch import Tensor

from qsweep_algos.deep.losses.base import Loss
from qsweep_algos.deep.losses.stacked import GRADIENT_FIELDS, StackedModule
from qsweep_algos.errors import InputError, suggestion


class _Recorded:
    """Stands in for `Transitions`, and notes which fields are read."""

    def __init__(self, fields: dict[str, Tensor]) -> None:
        self._fields = {name: field.clone() for name, field in fields.items()}
        self._reads: dict[str, None] = {}

    def __getattr__(self, name: str) -> Tensor:
        if name not in self._fields:
            raise AttributeError(f"a batch has no {name!r}. {suggestion(name, self._fields)}")
        self._reads[name] = None
        return self._fields[name]


def rehearse(module: StackedModule) -> list[str]:
    """The fields of a batch that the loss reads. Raises `InputError` if it cannot serve."""
    who = module.reference
    with torch.enable_grad(), torch.random.fork_rng(devices=[]):
        weights, fields = module.made_up(members=2)
        reads = _alone(who, module.template, {name: x[0] for name, x in fields.items()})
        try:
            module.batched(weights, {name: fields[name] for name in reads}).sum().backward()
        except Exception as error:  # The user's code may raise anything.
            cause = str(error).split(". ")[0]
            raise InputError(
                f"{who} cannot be batched over seeds: {cause}. No Python value and no shape may "
                "depend on a tensor's values. For `if`, `.item()`, `.numpy()`, `x[mask]` or "
                "writing into a new tensor, use torch.where, x * mask or torch.stack"
            ) from error
        try:
            _alone(
                who, module.template, {n: torch.cat([x[0], x[1, :1]]) for n, x in fields.items()}
            )
        except InputError as error:
            raise InputError(f"it is also measured on batches of another size: {error}") from error
    return reads


def _alone(who: str, loss: Loss, fields: dict[str, Tensor]) -> list[str]:
    size, batch = len(fields["action"]), _Recorded(fields)
    state, random = _state(loss), torch.get_rng_state()
    try:
        first, second = loss(batch), loss(_Recorded(fields))
        if isinstance(first, Tensor) and first.requires_grad:
            first.sum().backward(retain_graph=True)
            loss.zero_grad()
    except Exception as error:  # The user's code may raise anything.
        sizes = ", ".join(f"{name} {tuple(fields[name].shape)}" for name in batch._reads)
        after = f", having read {sizes}" if sizes else ""
        raise InputError(f"{who} raised {type(error).__name__}: {error}{after}") from error
    if not isinstance(first, Tensor) or first.shape != (size,):
        found = f"shape {tuple(first.shape)}" if isinstance(first, Tensor) else repr(type(first))
        raise InputError(
            f"{who} must return one loss for each sample, a tensor of shape ({size},), but "
            f'returned {found}. Use reduction="none", and average over all axes but the first'
        )
    if _state(loss) != state:
        raise InputError(
            f"{who} cannot be batched over seeds: `forward` changes the module, as running "
            "statistics and counters do, so that seeds would mix. LayerNorm and GroupNorm are fine"
        )
    repeats = torch.allclose(first, second, rtol=0, atol=0, equal_nan=True)
    if not (repeats and torch.equal(random, torch.get_rng_state())):
        raise InputError(
            f"{who} cannot be batched over seeds: it draws random numbers, as dropout does, so a "
            "seed would neither repeat nor resume. For random pairs, `x.roll(1, 0)` will do"
        )
    if not (first.requires_grad and batch._reads):
        raise InputError(
            f"{who} would train nothing: its result must follow from the batch, and have a "
            f"gradient to its own parameters or to batch.{', batch.'.join(GRADIENT_FIELDS)}"
        )
    return list(batch._reads)


def _state(loss: Loss) -> list[Any]:
    """The buffers and plain numbers of the loss and its parts."""
    numbers = (x for part in loss.modules() for x in vars(part).values())
    return [
        *(buffer.clone().numpy().tobytes() for buffer in loss.buffers()),
        *(repr(x) for x in numbers if isinstance(x, int | float)),
    ]
