"""Sweeps for value-based reinforcement learning. Ray, torch and pandas load on first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qsweep.ranking.compare.comparison import compare
    from qsweep.sweep import Sweep, cost, load, run
    from qsweep_algos.errors import InputError

__all__ = ["InputError", "Sweep", "compare", "cost", "load", "run"]

_HOMES = {"compare": "qsweep.ranking.compare.comparison", "InputError": "qsweep_algos.errors"}


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(importlib.import_module(_HOMES.get(name, "qsweep.sweep")), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
