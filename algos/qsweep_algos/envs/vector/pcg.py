"""The uniform numbers of `numpy.random.default_rng(seed)`, for compiled code.

Gymnasium seeds an env with that generator, PCG64 behind a `SeedSequence`. Making one takes as long
as hundreds of compiled steps, and every episode has a seed of its own. A stream is four words: the
high and low halves of the state, and of the increment.
"""

from typing import Any

import numpy as np

from qsweep_algos.compiling import compiled, inlined

WORDS = 4

_U = np.uint64
_LOW = _U(2**32 - 1)
_HALF = _U(32)
_MULTIPLIER = _U(0x2360ED051FC65DA4), _U(0x4385DF649FCCF645)


@compiled
def seed_stream(stream: Any, seed: int) -> None:
    """For a seed below 2⁶³."""
    factor = _U(0x43B0D7E5)
    stream[0], stream[1], stream[2], stream[3] = _U(seed) & _LOW, _U(seed) >> _HALF, 0, 0
    for i in range(4):  # The stream serves as SeedSequence's pool meanwhile.
        stream[i], factor = _hashed(stream[i], factor, _U(0x931E8875))
    for source in range(4):
        for target in range(4):
            if source != target:
                word, factor = _hashed(stream[source], factor, _U(0x931E8875))
                mixed = (_U(0xCA01F9DD) * stream[target] - _U(0x4973F715) * word) & _LOW
                stream[target] = mixed ^ mixed >> _U(16)
    state_high, factor = _drawn(stream[0], stream[1], _U(0x8B51F9DD))
    state_low, factor = _drawn(stream[2], stream[3], factor)
    high, factor = _drawn(stream[0], stream[1], factor)
    low, factor = _drawn(stream[2], stream[3], factor)
    stream[2], stream[3] = high << _U(1) | low >> _U(63), low << _U(1) | _U(1)
    stream[0], stream[1] = _sum(stream[2], stream[3], state_high, state_low)
    uniform(stream)


@compiled
def uniform(stream: Any) -> float:
    """The next number in [0, 1)."""
    high, low = stream[0], stream[1]
    high = _high_product(low, _MULTIPLIER[1]) + high * _MULTIPLIER[1] + low * _MULTIPLIER[0]
    high, low = _sum(high, low * _MULTIPLIER[1], stream[2], stream[3])
    stream[0], stream[1] = high, low
    folded, turn = high ^ low, high >> _U(58)
    bits = folded >> turn | folded << ((_U(64) - turn) & _U(63))
    return (bits >> _U(11)) * 2.0**-53


@inlined
def _hashed(word: Any, factor: Any, growth: Any) -> Any:
    grown = factor * growth & _LOW
    word = (word ^ factor) * grown & _LOW
    return word ^ word >> _U(16), grown


@inlined
def _drawn(first: Any, second: Any, factor: Any) -> Any:
    low, factor = _hashed(first, factor, _U(0x58F38DED))
    high, factor = _hashed(second, factor, _U(0x58F38DED))
    return low | high << _HALF, factor


@inlined
def _sum(high: Any, low: Any, other_high: Any, other_low: Any) -> Any:
    total = low + other_low
    return high + other_high + _U(total < low), total


@inlined
def _high_product(x: Any, y: Any) -> Any:
    x0, x1, y0, y1 = x & _LOW, x >> _HALF, y & _LOW, y >> _HALF
    middle = x1 * y0 + (x0 * y0 >> _HALF)
    return x1 * y1 + (middle >> _HALF) + ((middle & _LOW) + x0 * y1 >> _HALF)
