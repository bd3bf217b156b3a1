"""Named random streams, so that no seed, purpose or evaluation shares numbers with another."""

import zlib

import numpy as np


def sequence(seed: int, name: str, *index: int) -> np.random.SeedSequence:
    """The stream `name` of one seed. `index` tells apart its uses, such as an evaluation's step."""
    return np.random.SeedSequence(seed, spawn_key=(zlib.crc32(name.encode()), *index))


def generator(seed: int, name: str, *index: int) -> np.random.Generator:
    return np.random.default_rng(sequence(seed, name, *index))


def integer(seed: int, name: str, *index: int) -> int:
    """A seed for another library. It is below 2³¹, which ALE requires."""
    return int(sequence(seed, name, *index).generate_state(1)[0] >> 1)
