"""Finite MDPs and their ground truth: exact values, bisimulation and DeepMDP's bounds.

Every process of a sweep imports this, so SciPy's larger parts are named where they are used, and
load only then.
"""

import pkgutil
from typing import Any

from qsweep_algos.mdp.bisimulation import Bisimulation, bisimulate
from qsweep_algos.mdp.certificates import Bound, Certificate, certify
from qsweep_algos.mdp.finite import FiniteMDP
from qsweep_algos.mdp.latent_model import LatentModel
from qsweep_algos.mdp.npz import load_mdp, save_mdp
from qsweep_algos.mdp.planning import Solution, evaluate_policy, q_error, regret, solve

__all__ = [
    "Bisimulation",
    "Bound",
    "Certificate",
    "FiniteMDP",
    "LatentModel",
    "Solution",
    "bisimulate",
    "certify",
    "evaluate_policy",
    "load_mdp",
    "model_of",
    "q_error",
    "regret",
    "save_mdp",
    "solve",
]


def __getattr__(name: str) -> Any:
    if name == "model_of":  # It takes an env, so it lives a layer above.
        return pkgutil.resolve_name("qsweep_algos.envs.exact.model:model_of")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
