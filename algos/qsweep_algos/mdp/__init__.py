"""Finite MDPs and their ground truth: exact values, bisimulation and DeepMDP's bounds."""

from qsweep_algos.mdp.bisimulation import Bisimulation, bisimulate
from qsweep_algos.mdp.certificates import Bound, Certificate, certify
from qsweep_algos.mdp.finite import FiniteMDP
from qsweep_algos.mdp.from_env import model_of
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
