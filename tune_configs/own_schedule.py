"""A step size of your own. own_schedule.yaml sweeps it."""

import numpy as np


def sawtooth(n: np.ndarray, period: int = 100, power: float = 0.5) -> np.ndarray:
    """Falls to near 0 within each period of visits, and starts again from a lower peak."""
    cycles, within = np.divmod(n - 1, period)
    return (1 + cycles) ** -power * (1 - within / period)
