"""Search spaces: domains nested anywhere in `config`, and the configurations drawn from them."""

import itertools
import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qsweep_algos import seeding
from qsweep_algos.errors import InputError, KeyPath, suggestion

LISTS = ("grid_search", "choice")
RANGES = ("uniform", "loguniform", "randint")
_KINDS = (*LISTS, *RANGES)


@dataclass(frozen=True)
class Domain:
    """A draw from it is an index into `values` for a list, and the number itself for a range."""

    kind: str
    values: list[Any]  # the options, or the two ends
    place: KeyPath  # in the sweep file

    @property
    def name(self) -> str:
        return dotted(self.place)

    @property
    def is_list(self) -> bool:
        return self.kind in LISTS

    def sample(self, rng: np.random.Generator) -> float:
        if self.is_list:
            return int(rng.integers(len(self.values)))
        low, high = self.values
        if self.kind == "randint":
            return int(rng.integers(low, high))
        if self.kind == "uniform":
            return float(rng.uniform(low, high))
        return min(high, max(low, math.exp(rng.uniform(math.log(low), math.log(high)))))

    def ends(self) -> tuple[float, float]:
        if self.is_list:
            return 0, len(self.values) - 1
        return self.values[0], self.values[1] - (self.kind == "randint")

    def options(self) -> Iterator[tuple[Any, KeyPath]]:
        for index, option in enumerate(self.values):
            yield option, (*self.place, self.kind, index)


@dataclass
class Point:
    """One configuration. `Trial` explains the fields."""

    config: dict[str, Any] = field(default_factory=dict)
    swept: dict[str, Any] = field(default_factory=dict)
    draws: dict[str, float] = field(default_factory=dict)
    places: dict[KeyPath, KeyPath] = field(default_factory=dict)  # of chosen options, in the file
    method: str | None = None
    stored: dict[str, Any] = field(default_factory=dict)  # its settings, if it has run before

    @property
    def label(self) -> str:
        outer = [a for a in self.swept if not any(a.startswith(f"{b}.") for b in self.swept)]
        return ", ".join(f"{name}={brief(self.swept[name])}" for name in outer) or "as given"

    def place_of(self, key: KeyPath) -> KeyPath:
        """Where in the file the value at `key` of this configuration was written."""
        for length in range(len(key), 0, -1):
            if key[:length] in self.places:
                return (*self.places[key[:length]], *key[length:])
        return key


class Space:
    def __init__(self, config: dict[str, Any]) -> None:
        wholes = _wholes(config)
        keys = {key for whole in wholes for key in whole}
        self._differing = {k for k in keys if any(w.get(k) != wholes[0].get(k) for w in wholes)}
        self._config = config
        self.domains = list(_domains(config, ("config",)))
        self.grid_size = _grid_size(config, ("config",))

    @property
    def most_points(self) -> float:
        """Infinite with a range of real numbers."""
        return math.prod(
            math.inf if "uniform" in d.kind else d.ends()[1] - d.ends()[0] + 1 for d in self.domains
        )

    def draw(self, pick: Callable[[Domain], float]) -> Point:
        point = Point()
        point.config = _fill(self._config, ("config",), ("config",), pick, point)
        point.swept.pop("", None)  # A choice of whole configurations is named by what differs.
        differing = {k: _cell(v) for k, v in point.config.items() if k in self._differing}
        point.swept = differing | point.swept
        return point

    def points(self, seed: int, sample: int) -> Iterator[Point]:
        """Every point of the grid, with one draw from each random domain, shared by all of them.

        Each domain has a stream of its own, so adding samples or grid points changes no old draw.
        """
        for indices in _grid(self._config, ("config",)):

            def pick(domain: Domain, indices: dict[KeyPath, int] = indices) -> float:
                if domain.kind == "grid_search":
                    return indices[domain.place]
                return domain.sample(seeding.generator(seed, domain.name, sample))

            yield self.draw(pick)

    def extremes(self) -> Iterator[Point]:
        """Every option and both ends of every range, each with the other domains at their first."""
        yield self.draw(lambda domain: domain.ends()[0])
        for target in self.domains:
            for value in range(len(target.values)) if target.is_list else target.ends():

                def pick(domain: Domain, target: Domain = target, value: float = value) -> float:
                    depth = len(domain.place)
                    if target.place[:depth] != domain.place:
                        return domain.ends()[0]
                    return value if target == domain else int(target.place[depth + 1])

                yield self.draw(pick)


def layered(shared: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """One `config`, in which each key of `own` replaces that of `shared`."""
    if not _domain_at(own, ("config",)):
        return each_whole(shared, lambda whole: whole | own)
    if _domain_at(shared, ("config",)):
        message = "the top-level `config` lists whole configurations, so a method's cannot as well"
        raise InputError(message, ("config",))
    return each_whole(own, lambda whole: shared | whole)


def each_whole(
    config: dict[str, Any], change: Callable[[dict[str, Any]], dict[str, Any]]
) -> dict[str, Any]:
    """Changes a `config` or, if it is a domain, each configuration that it lists."""
    root = _domain_at(config, ("config",))
    return {root.kind: list(map(change, _wholes(config)))} if root else change(config)


def _wholes(config: dict[str, Any]) -> list[dict[str, Any]]:
    root = _domain_at(config, ("config",))
    wholes = root.values if root else []
    if any(not isinstance(whole, dict) or _domain_at(whole, ()) for whole in wholes):
        raise InputError("a domain belongs under the setting that it varies", ("config",))
    return wholes


def without_options(path: KeyPath) -> KeyPath:
    """A path under `config`, less the choice among whole configurations that it may start with."""
    return path[2:] if path[:1] and path[0] in LISTS else path


def dotted(path: KeyPath) -> str:
    """The name of a place under `config`."""
    return ".".join(map(str, path[1:]))


def flattened(value: Any, prefix: str = "") -> dict[str, Any]:
    """Nested mappings as one, with dotted keys."""
    if not isinstance(value, dict) or not value:
        return {prefix: value} if prefix else {}
    parts = (flattened(item, f"{prefix}.{key}" if prefix else key) for key, item in value.items())
    return {name: item for part in parts for name, item in part.items()}


def _domain_at(node: Any, place: KeyPath) -> Domain | None:
    if isinstance(node, str) and node.removeprefix("tune.").split("(")[0] in _KINDS and "(" in node:
        raise InputError(f"write a domain as {{loguniform: [1e-4, 1e-2]}}, not {node!r}", place)
    if not isinstance(node, dict):
        return None
    kind = next((key for key in node if key in _KINDS), None)
    if kind is None:
        _refuse_misspelt(node, place)
        return None
    values, here = node[kind], (*place, kind)
    if len(node) > 1:
        raise InputError(f"`{kind}` must be the only key of its mapping", here)
    if not isinstance(values, list) or not values:
        raise InputError(f"`{kind}` takes a list that is not empty", here)
    if kind in RANGES:
        if len(values) != 2 or any(type(end) not in (int, float) for end in values):
            raise InputError(f"`{kind}` takes two numbers: [low, high]", here)
        if not -1e15 < values[0] < values[1] < 1e15:
            raise InputError(f"`{kind}` needs low below high, and both within ±1e15", here)
        if kind == "loguniform" and values[0] <= 0:
            raise InputError("`loguniform` needs positive ends", here)
        if kind == "randint":
            if any(end != int(end) for end in values):
                raise InputError("`randint` takes whole numbers", here)
            values = [int(end) for end in values]
    return Domain(kind, values, place)


def _refuse_misspelt(node: dict[str, Any], place: KeyPath) -> None:
    if len(node) == 1 and len(place) > 1:
        ((key, value),) = node.items()
        hint = suggestion("grid_search" if key == "grid" else key, _KINDS)
        if isinstance(value, list) and hint.startswith("Did"):
            raise InputError(f"unknown domain `{key}`. {hint}", (*place, key))


def _children(node: Any) -> list[tuple[Any, Any]]:
    if isinstance(node, dict):
        return list(node.items())
    return list(enumerate(node)) if isinstance(node, list) else []


def _domains(node: Any, place: KeyPath) -> Iterator[Domain]:
    if domain := _domain_at(node, place):
        yield domain
        for option, inside in domain.options() if domain.is_list else ():
            for inner in _domains(option, inside):
                if domain.kind == "choice" and inner.kind == "grid_search":
                    raise InputError(
                        "inside `choice`, write `choice` for `grid_search`", inner.place
                    )
                yield inner
    else:
        for key, child in _children(node):
            yield from _domains(child, (*place, key))


def _grid_size(node: Any, place: KeyPath) -> int:
    if domain := _domain_at(node, place):
        return sum(_grid_size(*o) for o in domain.options()) if domain.kind == "grid_search" else 1
    return math.prod(_grid_size(child, (*place, key)) for key, child in _children(node))


def _grid(node: Any, place: KeyPath) -> list[dict[KeyPath, int]]:
    """Every way to choose among the `grid_search` options."""
    if domain := _domain_at(node, place):
        if domain.kind != "grid_search":
            return [{}]
        return [{place: i, **rest} for i, o in enumerate(domain.options()) for rest in _grid(*o)]
    parts = [_grid(child, (*place, key)) for key, child in _children(node)]
    return [
        {k: v for part in combo for k, v in part.items()} for combo in itertools.product(*parts)
    ]


def _fill(
    node: Any, place: KeyPath, path: KeyPath, pick: Callable[[Domain], float], point: Point
) -> Any:
    """`place` is where `node` stands in the file, and `path` where it goes in the configuration."""
    if domain := _domain_at(node, place):
        value: Any = pick(domain)
        point.draws[domain.name] = value
        name = dotted(path)
        point.swept[name] = None  # holds its place, before the domains inside it
        if domain.is_list:
            point.places[path] = inside = (*place, domain.kind, int(value))
            value = _fill(domain.values[int(value)], inside, path, pick, point)
        point.swept[name] = _cell(value)
        return value
    filled = [
        (key, _fill(child, (*place, key), (*path, key), pick, point))
        for key, child in _children(node)
    ]
    if isinstance(node, dict):
        return dict(filled)
    return [child for _, child in filled] if isinstance(node, list) else node


def _cell(value: Any) -> Any:
    return brief(value) if isinstance(value, dict | list) else value


def brief(value: Any) -> str:
    if isinstance(value, dict):
        inner = ", ".join(f"{key}={brief(item)}" for key, item in value.items() if key != "kind")
        return f"{value['kind']}({inner})".removesuffix("()") if "kind" in value else inner
    if isinstance(value, list):
        text = f"[{', '.join(map(brief, value))}]"
        return text if len(text) <= 80 else f"[{len(value)} items, {_digest(value)}]"
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and value < 1e15 else f"{value:.6g}"
    return value if isinstance(value, str) else json.dumps(value)


def _digest(value: Any) -> str:
    return f"{seeding.integer(0, json.dumps(value)):08x}"
