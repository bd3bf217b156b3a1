"""What the pixel envs share: observations are uint8 and channel-first, and render enlarged."""

import numpy as np
from numpy.typing import NDArray

Picture = NDArray[np.uint8]

METADATA = {"render_modes": ["rgb_array"], "render_fps": 8}
RENDERED_PIXELS = 256


def enlarged(observation: Picture) -> Picture:
    """(height, width, 3), large enough to watch."""
    _, height, width = observation.shape
    zoom = max(1, RENDERED_PIXELS // width)
    rgb = np.broadcast_to(observation, (3, height, width)).transpose(1, 2, 0)
    return rgb.repeat(zoom, axis=0).repeat(zoom, axis=1)
