"""Puts the `Linear` layers of a user's module on our matrix product, under `vmap` on a CPU.

The BLAS's batched product of small matrices would be much of the update.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from qsweep_algos.nn.operations import compiles, dense
from qsweep_algos.nn.torch_private import outside_vmap


class CompiledLinear(torch.overrides.TorchFunctionMode):
    def __torch_function__(
        self, call: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if call is functional.linear and len(args) == 3 and _is_plain(*args):
            found = outside_vmap(_linear, *args)
            if found is not None:
                return found
        return call(*args, **kwargs or {})


def _is_plain(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    """Whatever is not, torch computes or refuses."""
    fits = bias is not None and bias.ndim == 1 and weight.shape == (*bias.shape, *x.shape[-1:])
    return fits and x.dtype == weight.dtype and x.ndim > 0 and x.numel() > 0 and compiles(weight)


def _linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    rows = x.reshape(len(x), -1, x.shape[-1]).contiguous()
    return dense(rows, weight.mT, bias.contiguous(), relu=False).view(*x.shape[:-1], -1)
