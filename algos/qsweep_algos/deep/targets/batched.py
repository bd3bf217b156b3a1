"""What a target rule must do for all of a population's seeds at once."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from qsweep_algos.deep.losses.batch import LossBatch
from qsweep_algos.schedules import BaseSchedule


class TargetRule(ABC):
    def __init__(self) -> None:
        self.layers: Sequence[Any] = []
        self.schedules: dict[str, BaseSchedule] = {}  # that it reads from `batch.scheduled`

    @abstractmethod
    def __call__(self, batch: LossBatch, values: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
        """The reward, and what lies ahead, in the target reward + discount·ahead.

        At the bootstrap state, `values` are the target network's for each action, and `q`
        chooses among them.
        """
