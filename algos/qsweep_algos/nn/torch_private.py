"""All that we use of torch's private parts. tests/test_private_names.py notices if one moves."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch._C import _functorch
from torch._functorch.pyfunctorch import temporarily_pop_interpreter_stack


def outside_vmap(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor | None:
    """Calls it on the whole batches, with the mapped axis first. A `Function`'s rule costs more.

    None unless the caller is inside one `vmap` and no other transform, and all are mapped.
    """
    if _functorch.get_dynamic_layer_stack_depth() != 1:
        return None
    if not all(map(_functorch.is_batchedtensor, tensors)):
        return None
    whole = [_functorch._unwrap_batched(tensor, 1) for tensor in tensors]
    with temporarily_pop_interpreter_stack():
        result = function(*(tensor.movedim(axis or 0, 0) for tensor, axis in whole))
    return _functorch._add_batch_dim(result, 0, 1)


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
