"""A population's weights, their lagging copies, and AdamW with clipping for each member alone."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.linalg import vector_norm

from qsweep_algos.agent import State
from qsweep_algos.errors import InputError
from qsweep_algos.nn.cuda import adam
from qsweep_algos.nn.layers import Layer, Weights
from qsweep_algos.nn.torch_private import copy_each, fused_adam

# Each weight starts on a multiple of this. No member then falls into the scalar tail of a
# vectorised loop, which rounds differently, and so its place in the population cannot matter.
_ALIGNMENT = 64
_IN_TARGET = ("encoder", "q")  # the parts that the target network copies. Their layers come first
_OPTIONAL = "weights/losses."  # A run without the loss has none.


@dataclass(frozen=True)
class Optimiser:
    epsilon: float = 1e-8
    max_gradient_norm: float | None = None
    weight_decay: float = 0.0
    resets: bool = False  # whether a member may start afresh, and so needs a count of its own
    sharing: tuple[int, ...] = ()  # how many members in a row share a step size. By default all


class Parameters:
    """The trained weights are views into one (members, size) tensor, so a step is three passes.

    `online` holds the leaves that losses are differentiated in, `current` the same values with no
    gradient, and `target` the target network's, or without one `current`. All three are in the
    precision that layers compute in. `master` and `target_master` are in fp32.
    """

    def __init__(
        self,
        layers: Sequence[Layer],
        trained_parts: set[str],
        seeds: tuple[int, ...],
        dtype: torch.dtype,
        device: torch.device,
        optimiser: Optimiser,
        has_target: bool = True,
    ) -> None:
        self._layers, self.optimiser = layers, optimiser
        shapes = {name: shape for layer in layers for name, shape in layer.shapes.items()}
        self.trained = {n: shape for n, shape in shapes.items() if part_of(n) in trained_parts}
        sizes = [math.ceil(math.prod(s) / _ALIGNMENT) * _ALIGNMENT for s in self.trained.values()]
        self._starts = [0, *itertools.accumulate(sizes)]
        self._flat, self._gradient, self._first_moment, self._second_moment = flats = [
            torch.zeros(len(seeds), self._starts[-1], device=device) for _ in range(4)
        ]
        self._gradients = list(self._views(self._gradient).values())
        self._adam_steps = torch.zeros(len(seeds), device=device)
        self._groups = []  # for a CPU, where torch's Adam takes one step size a call
        ends = itertools.accumulate(optimiser.sharing or [len(seeds)], initial=0)
        for first, last in itertools.pairwise(ends):
            own = [flat[first:last] for flat in flats]
            stepped = [flat.unbind() if optimiser.resets else [flat] for flat in own]
            counts = self._adam_steps[first:last].unbind()[: len(stepped[0])]
            self._groups.append((first, stepped, counts))

        self._decay = torch.zeros(1, self._starts[-1] * (optimiser.weight_decay > 0), device=device)
        for name, decay in self._views(self._decay).items():
            decay.fill_(self._decay_of(name))

        self.master = self._views(self._flat)
        for layer, (member, seed) in itertools.product(layers, enumerate(seeds)):
            for name, value in layer.initial(seed).items():
                if name not in self.master:
                    shape = len(seeds), *value.shape
                    self.master[name] = torch.zeros(shape, dtype=value.dtype, device=device)
                self.master[name][member] = value

        lowered = [name for layer in layers if not layer.exact for name in layer.shapes]
        self._lowered = lowered if dtype != torch.float32 else []
        self.current = self.master | {name: self.master[name].to(dtype) for name in self._lowered}
        self.online = {
            n: w.detach().requires_grad_(n in self.trained) for n, w in self.current.items()
        }
        self._leaves = [self.online[name] for name in self.trained]
        firsts, seconds = self._views(self._first_moment), self._views(self._second_moment)
        low = {name: self.current[name] for name in self._lowered}
        self._moving = [
            adam.Moving(self.master[n], firsts[n], seconds[n], low.get(n), self._decay_of(n))
            for n in self.trained
        ]
        self._in_one_pass = all(map(adam.can_step_in_one_pass, self._moving))

        copied = [name for name in shapes if has_target and part_of(name) in _IN_TARGET]
        self._followed = self._flat[:, : self._starts[sum(n in self.trained for n in copied)]]
        self._target_flat = self._followed.clone()
        views = self._views(self._target_flat)
        self.target_master = {n: views[n] if n in views else self.master[n].clone() for n in copied}
        self._target_lowered = [name for name in self._lowered if name in copied]
        self.target = self.current | self.target_master
        self.target |= {name: self.target[name].to(dtype) for name in self._target_lowered}

    def _decay_of(self, name: str) -> float:
        """None for a bias or a norm's gain."""
        decays = len(self.trained[name]) > 1 and "bias" not in name.rpartition("/")[2]
        return self.optimiser.weight_decay * decays

    def _views(self, flat: Tensor) -> Weights:
        """Of as many of the trained weights as it has room for."""
        return {
            name: flat[:, start : start + math.prod(shape)].view(len(flat), *shape)
            for (name, shape), start in zip(self.trained.items(), self._starts, strict=False)
            if start < flat.shape[1]
        }

    def descend(self, loss: Tensor, step_sizes: Tensor) -> None:
        """One step of AdamW down `loss`, the sum of the members' own. Sizes are (members, 1)."""
        gradients = torch.autograd.grad(loss, self._leaves, materialize_grads=True)
        self._adam_steps.add_(1.0)
        if self._in_one_pass:
            self._step_in_one_pass(gradients, step_sizes)
        else:
            self._step_by_torch(gradients, step_sizes)

    def _step_in_one_pass(self, gradients: Sequence[Tensor], step_sizes: Tensor) -> None:
        """On a GPU, where the time goes in moving the weights and moments through its memory."""
        counts, optimiser = self._adam_steps, self.optimiser
        if (max_norm := optimiser.max_gradient_norm) is None:
            factors = torch.ones_like(counts)
        else:
            rows = (gradient.reshape(len(counts), -1) for gradient in gradients)
            norms = torch.stack([vector_norm(x, dim=1, dtype=torch.float32) for x in rows])
            factors = (max_norm / vector_norm(norms, dim=0)).clamp_(max=1.0)
        sizes = step_sizes[:, 0].contiguous()
        for moving, gradient in zip(self._moving, gradients, strict=True):
            adam.step_in_one_pass(moving, gradient, factors, counts, sizes, optimiser.epsilon)

    def _step_by_torch(self, gradients: Sequence[Tensor], step_sizes: Tensor) -> None:
        copy_each(self._gradients, gradients)
        if (max_norm := self.optimiser.max_gradient_norm) is not None:
            norms = vector_norm(self._gradient, dim=1, keepdim=True)
            self._gradient.mul_(norms.reciprocal_().mul_(max_norm).clamp_(max=1.0))
        if self.optimiser.weight_decay:
            self._flat.mul_(1 - step_sizes * self._decay)
        epsilon = self.optimiser.epsilon
        if self._flat.is_cpu:
            for first, stepped, counts in self._groups:
                fused_adam(stepped, counts, step_sizes[first, 0], epsilon)
        else:
            whole = adam.Moving(self._flat, self._first_moment, self._second_moment)
            adam.step_by_torch(
                whole, self._gradient, self._adam_steps[:, None], step_sizes, epsilon
            )
        self._lower()

    def reset_optimiser(self, member: int) -> None:
        for tensor in self._first_moment, self._second_moment, self._adam_steps:
            tensor[member].zero_()

    def arrays(self) -> tuple[NDArray[Any], ...]:
        """For compiled code: the weights, Adam's moments and counts, and each weight's decay."""
        tensors = self._flat, self._first_moment, self._second_moment, self._adam_steps
        return tuple(tensor.numpy() for tensor in (*tensors, self._decay[0]))

    def update_target(self, share: float = 1.0) -> None:
        """Moves the target network this share of the way to the online one."""
        if share == 1:
            self._target_flat.copy_(self._followed)
        else:
            self._target_flat.lerp_(self._followed, share)
        self._lower_target()

    def follow(self, name: str, source: str, share: float) -> None:
        """The same for one untrained weight. `lerp_` would round these by the member's place."""
        self.master[name].add_((self.master[source] - self.master[name]).mul_(share))

    def changed(self) -> None:
        """To be called after writing to either master."""
        self._lower()
        self._lower_target()

    def _lower(self) -> None:
        if names := self._lowered:
            copy_each([self.current[n] for n in names], [self.master[n] for n in names])

    def _lower_target(self) -> None:
        if names := self._target_lowered:
            copy_each([self.target[n] for n in names], [self.target_master[n] for n in names])

    def fresh(self, seed: int) -> Weights:
        """One member's trained weights, as this seed would start them."""
        drawn = (item for layer in self._layers for item in layer.initial(seed).items())
        return {name: w.to(self._flat.device) for name, w in drawn if name in self.trained}

    def finite(self) -> Tensor:
        """For each member. Once a weight is NaN it stays so."""
        return self._flat.amin(1).isfinite() & self._flat.amax(1).isfinite()  # Both pass NaN on.

    def _stored(self) -> Weights:
        groups = {
            "weights": self.master,
            "target": self.target_master,
            "adam/first": self._views(self._first_moment),
            "adam/second": self._views(self._second_moment),
        }
        return {f"{group}/{n}": w for group, weights in groups.items() for n, w in weights.items()}

    def get_state(self, members: slice = slice(None)) -> State:
        """Every array leads with the member's axis."""
        state = self._stored() | {"adam/steps": self._adam_steps}
        return {key: value[members].cpu().numpy() for key, value in state.items()}

    def set_state(self, state: State, members: slice, into: slice = slice(None)) -> None:
        """From the state's `members`. In place, because a CUDA graph holds these addresses."""
        self._adam_steps[into].copy_(torch.tensor(state["adam/steps"][members]))
        for key, whole in self._stored().items():
            tensor = whole[into]
            if key in state and state[key].shape[1:] == tensor.shape[1:]:
                tensor.copy_(torch.tensor(state[key][members]))
            elif key.startswith("adam/"):  # A head whose loss weight was 0 in the state's run.
                tensor.zero_()
            elif ".fixed/" in key and (seed := state.get("fixed_by_seed")) is not None:
                name = key.removeprefix("weights/")
                tensor.copy_(next(x for x in self._layers if name in x.shapes).initial(seed)[name])
            elif key in state or not key.startswith(_OPTIONAL):
                raise InputError(
                    f"the state is of another network: it has no {key} of shape "
                    f"{tuple(tensor.shape[1:])}. Give the settings that it was trained with"
                )
        self.changed()


def part_of(name: str) -> str:
    """`encoder`, or the name of the loss that trains this head."""
    return name.partition("/")[0]
