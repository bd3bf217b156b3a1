"""Runs a module that is written for one seed on all seeds at once."""

import contextlib
import warnings
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from qsweep_algos.deep.parts.linear import CompiledLinear
from qsweep_algos.deep.parts.modules import StackedModule, constants_of
from qsweep_algos.deep.parts.part import Part
from qsweep_algos.importing import cached_until_unload
from qsweep_algos.nn.layers import Weights

_VECTOR_LOOP = 32  # floats. Torch rounds what is left over differently, and so by member.


@cached_until_unload(256)
def _constants_of(part: Part) -> tuple[str, ...]:
    """A sweep's trials have few distinct parts between them."""
    return constants_of(part.reference, part.make)


class BatchedModule(StackedModule, ABC):
    """From inputs (M, B, ...), by name, to a result (M, B)."""

    gains_by_batching = True  # on a CPU

    def __init__(self, part: Part, batch_size: int) -> None:
        self.part, self.batch_size = part, batch_size
        super().__init__(part.reference, part.name, part.make, part.schedules)
        self._has_linear = any(isinstance(x, torch.nn.Linear) for x in self.template.modules())
        self.schedules = {f"{part.name}.{name}": each for name, each in part.schedules.items()}

    def _constant_names(self) -> tuple[str, ...]:
        return _constants_of(self.part)

    @abstractmethod
    def arguments(self, inputs: Weights) -> tuple[Any, ...]:
        """Of the module's `forward`, from one seed's inputs."""

    @abstractmethod
    def made_up_inputs(self, members: int) -> Weights: ...

    def run(self, weights: Weights, scheduled: Weights, inputs: Weights) -> Tensor:
        first = next(iter(inputs.values()))
        own = self.own(weights)
        own |= {n: scheduled[f"{self.part.name}.{n}"][:, 0] for n in self.part.schedules}
        # A `torch.arange(n)` in the module is then made where its batch is.
        placed: Any = contextlib.nullcontext() if first.is_cpu else first.device
        with placed:
            if self.part.unbatched or (first.is_cpu and not self._batches_exactly):
                return self._in_turn(own, inputs)
            return self.batched(own, inputs)

    def batched(self, own: Weights, inputs: Weights) -> Tensor:
        linear = CompiledLinear() if self._has_linear else contextlib.nullcontext()
        with warnings.catch_warnings(), linear:
            # For an operation that it cannot batch, vmap loops over the seeds, and says so.
            warnings.filterwarnings("ignore", "There is a performance drop")
            return torch.func.vmap(self._one_seed)(own, inputs)

    def _in_turn(self, own: Weights, inputs: Weights) -> Tensor:
        split = [{name: x.unbind() for name, x in each.items()} for each in (own, inputs)]
        members = range(len(next(iter(inputs.values()))))
        at = ([{name: x[m] for name, x in each.items()} for each in split] for m in members)
        return torch.stack([self._one_seed(*member) for member in at])

    def _one_seed(self, own: Weights, inputs: Weights) -> Tensor:
        """On copies, so that no place in memory affects the rounding, and it may write to them."""
        return self.call({name: x.clone() for name, x in own.items()}, *self.arguments(inputs))

    def made_up_own(self, members: int) -> Weights:
        first = self.initial(0)
        stacked = {
            name: torch.stack([w] * members).requires_grad_(name.startswith(f"{self.part.name}/"))
            for name, w in first.items()
        }
        scheduled = self.part.values_at(1).items()
        return self.own(stacked) | {name: torch.full((members,), x) for name, x in scheduled}

    @cached_property
    def _batches_exactly(self) -> bool:
        """Whether a seed's numbers are the same to the bit alone as among others, on this CPU.

        The BLAS picks its kernel by a matrix's size and address. If not, the seeds take turns.
        """
        if self.batch_size % _VECTOR_LOOP or not self.gains_by_batching:
            return False
        own, inputs = self.made_up_own(3), self.made_up_inputs(3)
        leaves = [x for x in (*own.values(), *inputs.values()) if x.requires_grad]

        def results(members: slice) -> list[Tensor]:
            some = ({name: x[members] for name, x in each.items()} for each in (own, inputs))
            found = self.batched(*some)
            if not found.requires_grad:
                return [found]
            gradients = torch.autograd.grad(found.square().sum(), leaves, materialize_grads=True)
            return [found, *(gradient[members] for gradient in gradients)]

        with torch.enable_grad():
            alone = zip(*(results(slice(m, m + 1)) for m in range(3)), strict=True)
            return all(map(torch.equal, results(slice(None)), map(torch.cat, alone)))
