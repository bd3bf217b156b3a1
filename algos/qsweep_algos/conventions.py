"""How envs and scripts are read where no setting says. A stored sweep keeps those it began with."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Conventions:
    atari_protocol: str | None = None  # where none is given. None follows the id
    nested_images: bool = True  # an image stays one inside a Dict, a Tuple or a stack of frames
    running_statistics: bool = True  # of wrappers: saved, frozen to evaluate, and kept from returns
    observed_cap: bool = True  # evaluation allows for the episodes that random play has
    whole_numbers: bool = True  # a script gets 1e4 as 10000
    assigned_files: bool = True  # a script gets the full path in `name=file`, as in `--name=file`
    # In place of a script's curve. From its steps and values, our previous point and this one.
    script_point: Callable[[Floats, Floats, int, int], float] | None = None
