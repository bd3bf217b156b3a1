"""The global random generators of Python, NumPy and torch, which a user's code may reach for."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from qsweep_algos.nn.device import CPU

# ruff: noqa: NPY002


@contextlib.contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seeds all three, and afterwards leaves them as they were."""
    python, numpy, gpus = (
        random.getstate(),
        np.random.get_state(),
        [device] * (device.type == "cuda"),
    )
    with torch.random.fork_rng(devices=gpus):
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)


def global_state() -> list[Any]:
    """It changes whenever one of them is drawn from."""
    _, key, *place = np.random.get_state()
    return [random.getstate(), bytes(key), place, torch.get_rng_state().numpy().tobytes()]  # type: ignore[arg-type]
