"""The greedy policy of one or more loops' members, for a round of evaluation episodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from qsweep_algos.deep.loop import TrainingLoop
from qsweep_algos.deep.plan import LearnerPlan
from qsweep_algos.deep.replay.batch import Masks


class GreedyPolicy:
    """The lanes are split evenly among the members. Several loops must be on a GPU."""

    def __init__(
        self, loops: Sequence[TrainingLoop], plan: LearnerPlan, device: torch.device
    ) -> None:
        self._loops, self._plan, self._device = loops, plan, device
        self._sizes = [len(loop.seeds) for loop in loops]
        # Finished lanes stay in the batch: its shape must not depend on the other seeds.
        self._seen: Any = None

    def __call__(
        self, lanes: list[int], observations: Sequence[Any], masks: Masks = None
    ) -> list[int]:
        packed = self._plan.packer.pack(observations)
        q = (self._on_cpu if self._device.type == "cpu" else self._on_gpu)(lanes, packed)
        q = q.reshape(-1, q.shape[2])
        if masks is None:
            return (q.argmax(1)[lanes] + self._plan.first_action).tolist()
        return (np.where(masks, q[lanes], -np.inf).argmax(1) + self._plan.first_action).tolist()

    def _on_cpu(self, lanes: list[int], packed: Any) -> Any:
        if self._seen is None:
            self._seen = packed
        else:
            self._seen[lanes] = packed
        (loop,) = self._loops
        return loop.q_values(self._seen.reshape(len(loop.seeds), -1, *packed.shape[1:]))

    def _on_gpu(self, lanes: list[int], packed: Any) -> Any:
        """Only the lanes that still play are sent there."""
        news = torch.from_numpy(packed).to(self._device, non_blocking=True)
        if self._seen is None:
            self._seen = news
        else:
            self._seen[torch.tensor(lanes).to(self._device, non_blocking=True)] = news
        parts = self._seen.unflatten(0, (sum(self._sizes), -1)).split(self._sizes)
        q = [loop.learner.graphed_q(x, None) for loop, x in zip(self._loops, parts, strict=True)]
        return torch.cat(q).numpy(force=True)
