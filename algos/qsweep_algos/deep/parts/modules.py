"""A user's `torch.nn.Module` as a layer: made for each seed, and run with that seed's tensors."""

from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor

from qsweep_algos.deep.parts.attributes import fingerprint
from qsweep_algos.deep.parts.lagging import Lagging
from qsweep_algos.errors import InputError
from qsweep_algos.nn.layers import Weights

_PROBED_SEEDS = 8  # A tensor that is the same for so many is taken for a constant.


class StackedModule:
    """Its tensors are among the population's weights. `template` lends its code and constants.

    Those that learn are named `part/...`, and the others `part.fixed/...`.
    """

    exact = True

    def __init__(
        self, who: str, part: str, make: Callable[[int], Any], scheduled: Collection[str] = ()
    ) -> None:
        self._who, self._make = who, make
        self.template: torch.nn.Module = make(0)
        tensors = _tensors(self.template)
        stored = {n: f"{part}{'' if t.requires_grad else '.fixed'}/{n}" for n, t in tensors.items()}
        self.lagging = self._lagging({id(tensor): stored[n] for n, tensor in tensors.items()})
        # They stay plain tensors, which may give a shape or be a mask.
        self._constants = {name: tensors[name] for name in self._constant_names()}
        self._names = {name: stored[name] for name in tensors if name not in self._constants}
        self.shapes = {stored[name]: tuple(tensors[name].shape) for name in self._names}
        for name in scheduled:  # A schedule's value comes with the seed's tensors.
            setattr(self.template, name, torch.tensor(getattr(self.template, name)))

    def _constant_names(self) -> tuple[str, ...]:
        return constants_of(self._who, self._make)

    def _lagging(self, stored: dict[int, str]) -> list[tuple[str, str, float]]:
        """Each weight of a `Lagging`, the weight that it follows, and by what share."""
        found = []
        for module in self.template.modules():
            if isinstance(module, Lagging):
                for copy, source in zip(module.copy.parameters(), module.followed, strict=True):
                    if id(source) not in stored:
                        raise InputError(
                            f"a Lagging of {self._who} would never move: keep the module that it "
                            "follows as an attribute too, so that it learns"
                        )
                    found.append((stored[id(copy)], stored[id(source)], module.tau))
        return found

    def initial(self, seed: int) -> Weights:
        tensors = _tensors(self._make(seed))
        for name, constant in self._constants.items():
            if not constant.equal(tensors[name]):
                raise InputError(f"{self._who} draws {name} at random: make it a float buffer")
        return {stored: tensors[name].detach() for name, stored in self._names.items()}

    def to(self, device: torch.device) -> None:
        self.template.to(device)
        for module in self.template.modules():
            vars(module).update(
                {n: x.to(device) for n, x in vars(module).items() if torch.is_tensor(x)}
            )

    def own(self, weights: Weights) -> Weights:
        """Its tensors, by the module's own names for them."""
        return {name: weights[stored] for name, stored in self._names.items()}

    def call(self, own: Weights, *arguments: Any) -> Any:
        """With one seed's tensors."""
        return torch.func.functional_call(self.template, own, arguments)


def constants_of(who: str, make: Callable[[int], Any]) -> tuple[str, ...]:
    """The tensors that all seeds share. Raises `InputError` for a draw that cannot be a seed's."""
    first = make(0)
    tensors, shared = _tensors(first), _bare_print(first)
    registered = {*map(id, (*first.parameters(), *first.buffers()))}
    names = [
        name
        for name, tensor in tensors.items()
        if not (tensor.requires_grad or (id(tensor) in registered and tensor.is_floating_point()))
    ]
    for seed in range(_PROBED_SEEDS if names else 2):
        drawn = _tensors(module := make(seed))
        if _bare_print(module) != shared:
            raise InputError(
                f"{who} draws something in __init__ that is no tensor, or whose shape "
                "varies, so all seeds would get the same. Keep a draw as a tensor attribute"
            )
        if not seed and fingerprint(drawn) != fingerprint(tensors):
            raise InputError(
                f"{who} is not the same when it is made twice for one seed. In __init__, "
                "draw with torch.randn and its kin, which are seeded for you"
            )
        names = [name for name in names if tensors[name].equal(drawn[name])]
    return tuple(names)


def _tensors(module: torch.nn.Module) -> Weights:
    """Parameters, buffers, and tensors that are plain attributes."""
    found: Weights = dict(module.named_parameters()) | dict(module.named_buffers())
    for path, part in module.named_modules():
        for name, value in vars(part).items():
            if isinstance(value, Tensor) and value.grad_fn is None:
                found[f"{path}.{name}".lstrip(".")] = value
    return found


def _bare_print(module: torch.nn.Module) -> Any:
    """Of all that the seeds would share."""
    return fingerprint(module, {id(tensor) for tensor in _tensors(module).values()})
