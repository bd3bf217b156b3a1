"""Writes an env's pictures as a GIF or a video."""

import itertools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from qsweep_algos.errors import InputError

MOST_GIF_FRAMES = 2_000  # Pillow holds them all in memory; a video is written as it comes.
_CODECS = {".mp4": "libx264", ".webm": "libvpx-vp9"}
_LEAST_SIDE = 320


def check_name(path: Path) -> None:
    if path.suffix.lower() not in (".gif", *_CODECS):
        raise InputError(f"--video {path}: the name must end in .gif, .mp4 or .webm")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"--video {path}: name a file in a folder that exists")


def write(path: Path, frames: Iterator[NDArray[np.uint8]], per_second: float) -> None:
    """Takes what it needs of `frames`, each (H, W, 3): for a GIF, only the first so many."""
    pictures = map(_enlarged, frames)
    try:
        if path.suffix.lower() == ".gif":
            first, rest = next(pictures), itertools.islice(pictures, MOST_GIF_FRAMES - 1)
            # Browsers slow down any GIF whose frames last under 20 ms.
            duration = max(20, 1000 / per_second)
            first.save(path, save_all=True, append_images=rest, duration=duration, loop=0)
        else:
            _encode(path, pictures, per_second)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _enlarged(frame: NDArray[np.uint8]) -> Image.Image:
    """By a whole factor, so that pixels stay sharp."""
    picture = Image.fromarray(frame)
    factor = -(-_LEAST_SIDE // max(picture.size))
    size = (factor * picture.width, factor * picture.height)
    return picture.resize(size, Image.Resampling.NEAREST)


def _encode(path: Path, pictures: Iterator[Image.Image], per_second: float) -> None:
    import av

    first, suffix = next(pictures), path.suffix.lower()
    with path.open("wb") as file, av.open(file, "w", format=suffix[1:]) as container:
        stream = container.add_stream(_CODECS[suffix], Fraction(per_second).limit_denominator(100))
        assert isinstance(stream, av.VideoStream)
        # The pixel format that every player takes, which needs even sides.
        stream.pix_fmt = "yuv420p"
        stream.width, stream.height = (side + side % 2 for side in first.size)
        for picture in itertools.chain([first], pictures):
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
