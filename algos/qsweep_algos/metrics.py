"""What a reported number means, and the metrics that several agents share."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Metric:
    label: str
    mode: Literal["min", "max"] | None = None  # which way is better; None for a diagnostic
    log_scale: bool = False


RETURN = Metric("Evaluation return", "max")
TRAIN_RETURN = Metric("Return of recent training episodes", "max")
Q_ERROR = Metric("Largest error in Q", "min", log_scale=True)
REGRET = Metric("Regret of the greedy policy", "min")
