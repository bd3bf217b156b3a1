"""A population's weights, their target copy, and Adam with clipping for each member alone."""

import itertools
import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qsweep_algos.agent import State
from qsweep_algos.nn.layers import Layer, Weights
from qsweep_algos.nn.torch_private import copy_each, fused_adam

# Each weight starts on a multiple of this. No member then falls into the scalar tail of a
# vectorised loop, which rounds differently, and so its place in the population cannot matter.
_ALIGNMENT = 64
_OPTIONAL = ("weights/reconstruction/", "weights/losses.")  # A run without the loss has none.


class Parameters:
    """The trained weights are views into one (members, size) tensor, so a step is three passes.

    `online` holds the leaves that losses are differentiated in, `current` the same values with no
    gradient, and `target` a lagging copy. All three are in the precision that layers compute in.
    """

    def __init__(
        self,
        layers: list[Layer],
        trained_parts: set[str],
        seeds: tuple[int, ...],
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        shapes = {name: shape for layer in layers for name, shape in layer.shapes.items()}
        self._trained = {n: shape for n, shape in shapes.items() if part_of(n) in trained_parts}
        sizes = [math.ceil(math.prod(s) / _ALIGNMENT) * _ALIGNMENT for s in self._trained.values()]
        self._starts = [0, *itertools.accumulate(sizes)]
        self._flat, self._gradient, self._first_moment, self._second_moment = (
            torch.zeros(len(seeds), self._starts[-1], device=device) for _ in range(4)
        )
        self._gradients = list(self._views(self._gradient).values())
        self._adam_steps = torch.zeros((), device=device)

        untrained = (name for name in shapes if name not in self._trained)
        self._master = self._views(self._flat)
        self._master |= {n: torch.zeros(len(seeds), *shapes[n], device=device) for n in untrained}
        for layer, (member, seed) in itertools.product(layers, enumerate(seeds)):
            for name, value in layer.initial(seed).items():
                self._master[name][member] = value

        lowered = [name for layer in layers if not layer.exact for name in layer.shapes]
        self._lowered = lowered if dtype != torch.float32 else []
        self.current = self._master | {name: self._master[name].to(dtype) for name in self._lowered}
        self.online = {
            n: w.detach().requires_grad_(n in self._trained) for n, w in self.current.items()
        }
        self._leaves = [self.online[name] for name in self._trained]
        self.target = {
            n: w.clone() for n, w in self.current.items() if part_of(n) in ("encoder", "q")
        }

    def _views(self, flat: Tensor) -> Weights:
        return {
            name: flat[:, start : start + math.prod(shape)].view(len(flat), *shape)
            for (name, shape), start in zip(self._trained.items(), self._starts, strict=False)
        }

    def descend(
        self, loss: Tensor, step_size: Tensor, epsilon: float, max_norm: float | None
    ) -> None:
        """One step of Adam down `loss`, the sum of the members' own losses."""
        gradients = torch.autograd.grad(loss, self._leaves, materialize_grads=True)
        copy_each(self._gradients, gradients)
        if max_norm is not None:
            norms = torch.linalg.vector_norm(self._gradient, dim=1, keepdim=True)
            self._gradient.mul_(norms.reciprocal_().mul_(max_norm).clamp_(max=1.0))
        self._adam_steps.add_(1.0)
        moments = self._first_moment, self._second_moment
        fused_adam(self._flat, self._gradient, moments, self._adam_steps, step_size, epsilon)
        self._lower()

    def arrays(self) -> tuple[NDArray[np.float32], ...]:
        """The trained weights, Adam's two moments and its count, for compiled code to change."""
        tensors = self._flat, self._first_moment, self._second_moment, self._adam_steps
        return tuple(tensor.numpy() for tensor in tensors)

    def _lower(self) -> None:
        if names := self._lowered:
            copy_each([self.current[n] for n in names], [self._master[n] for n in names])

    def update_target(self) -> None:
        copy_each(list(self.target.values()), [self.current[name] for name in self.target])

    def finite(self) -> Tensor:
        """For each member. Once a weight is NaN it stays so."""
        return self._flat.isfinite().all(1)

    def _stored(self) -> Weights:
        groups = {
            "weights": self._master,
            "target": {} if self.target is self.current else self.target,
            "adam/first": self._views(self._first_moment),
            "adam/second": self._views(self._second_moment),
        }
        return {f"{group}/{n}": w for group, weights in groups.items() for n, w in weights.items()}

    def get_state(self) -> State:
        """Every array leads with the member's axis."""
        state = self._stored() | {"adam/steps": self._adam_steps.expand(len(self._flat))}
        return {key: value.float().cpu().numpy() for key, value in state.items()}

    def set_state(self, state: State, members: slice) -> None:
        """In place, because a captured CUDA graph holds these tensors' addresses."""
        self._adam_steps.fill_(state["adam/steps"][members.start])
        for key, tensor in self._stored().items():
            if key in state:
                tensor.copy_(torch.tensor(state[key][members]))
            elif key.startswith("adam/"):  # A head whose loss weight was 0 in the state's run.
                tensor.zero_()
            elif not key.startswith(_OPTIONAL):
                raise KeyError(f"the state has no {key}")
        self._lower()


def part_of(name: str) -> str:
    """`encoder`, or the name of the loss that trains this head."""
    return name.partition("/")[0]
