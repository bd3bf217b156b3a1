"""The metrics that grade any agent's Q-values against an exact model."""

from qsweep_algos.mdp.finite import FiniteMDP
from qsweep_algos.metrics import Q_ERROR, REGRET, Metric

_ESTIMATED_REGRET = Metric(f"{REGRET.label}, from estimated start states", "min")


def exact_metrics(mdp: FiniteMDP) -> dict[str, Metric]:
    return {"q_error": Q_ERROR, "regret": _ESTIMATED_REGRET if mdp.start_is_estimated else REGRET}
