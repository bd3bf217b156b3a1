"""What a loss must do to train all of a population's seeds at once."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from qsweep_algos.deep.losses.batch import LossBatch
from qsweep_algos.metrics import Metric
from qsweep_algos.schedules import BaseSchedule


class BatchedLoss(ABC):
    """One or more named terms. It holds no weights: those of its `layers` come with each batch.

    A layer is trained if its name begins with that of a term in `weights`, and a slash.
    """

    needs_next = False  # whether an update must fetch the next observations
    needs_noise = False  # from the stream that the agent's own losses share
    horizon = 0  # of the sequences that it reads

    def __init__(self, weights: dict[str, BaseSchedule]) -> None:
        self.weights = weights  # of the terms that are ever trained
        self.layers: Sequence[Any] = []  # each as a `Layer`, but for how it is called
        self.metrics: dict[str, Metric] = {}  # that `measure` gives
        self.schedules: dict[str, BaseSchedule] = {}  # that it reads from `batch.scheduled`
        self.noise: dict[str, int] = {}  # its own streams in `batch.noise`, and their widths
        # Flags that `measure` gives, each with the event and the advice that the user is told.
        self.warnings: dict[str, tuple[str, str]] = {}
        self.facts: dict[str, str] = {}  # logged with the run

    @abstractmethod
    def terms(self, batch: LossBatch) -> dict[str, Tensor]:
        """For each name in `weights`, a loss for each sample: (members, batch)."""

    def measure(self, batch: LossBatch) -> dict[str, Tensor]:
        """For each name in `metrics`, a value for each member."""
        return {f"{name}_loss": term.mean(1) for name, term in self.terms(batch).items()}
