"""An instance of a part in plain Python, such as a hook, whose attributes are checkpointed."""

from typing import Any

import torch

from qsweep_algos.agent import State
from qsweep_algos.deep.parts import attributes
from qsweep_algos.deep.parts.part import Part
from qsweep_algos.nn.device import CPU


class Instance:
    def __init__(self, part: Part, seed: int, lane: int = 0, device: torch.device = CPU) -> None:
        self._part, self._key, self._device = part, (seed, lane), device
        self.object = self._made()
        self._fresh = attributes.prints_of(self.object)

    def _made(self) -> Any:
        with self._device:
            return self._part.make(*self._key)

    def get_state(self) -> State:
        settings = [*self._part.schedules, "period_steps"]  # which are written in before each call
        with self._part.blamed():
            return attributes.saved(self.object, self._fresh, settings)

    def set_state(self, state: State) -> None:
        """An empty one, of a run without this part, starts it afresh."""
        self.object = self._made()
        if state:
            attributes.restore(self.object, state, self._device)
