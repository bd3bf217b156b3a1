"""`pcg.py` in torch, so that a GPU can start each episode from its own seed.

A word of 64 bits is an int64, whose sums and products wrap round as an unsigned one's do.
"""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor

_LOW = 2**32 - 1
_SIGN = -(2**63)
_MULTIPLIER = 0x2360ED051FC65DA4, 0x4385DF649FCCF645


def first_uniforms(seeds: Tensor, count: int) -> Tensor:
    """(..., count), as `default_rng(seed).random(count)` for each of seeds below 2³²."""
    hashed = _hasher(0x43B0D7E5, 0x931E8875)
    pool = [hashed(word) for word in (seeds, *[torch.zeros_like(seeds)] * 3)]
    for source, target in itertools.permutations(range(4), 2):
        mixed = (0xCA01F9DD * pool[target] - 0x4973F715 * hashed(pool[source])) & _LOW
        pool[target] = mixed ^ mixed >> 16
    hashed = _hasher(0x8B51F9DD, 0x58F38DED)
    high, low, *stream = (
        hashed(pool[i % 4]) | hashed(pool[i % 4 + 1]) * 2**32 for i in (0, 2, 4, 6)
    )
    increment = stream[0] * 2 | (stream[1] < 0), stream[1] * 2 | 1
    high, low = _next(*_sum(high, low, *increment), increment)
    uniforms = []
    for _ in range(count):
        high, low = _next(high, low, increment)
        folded, turn = high ^ low, high >> 58 & 63
        bits = folded >> turn & ~(torch.full_like(turn, -2) << (63 - turn)) | folded << (-turn & 63)
        uniforms.append((bits >> 11 & 2**53 - 1).double() * 2.0**-53)
    return torch.stack(uniforms, -1)


def _hasher(factor: int, growth: int) -> Callable[[Tensor], Tensor]:
    def hashed(word: Tensor) -> Tensor:
        nonlocal factor
        word, factor = word ^ factor, factor * growth & _LOW
        word = word * factor & _LOW
        return word ^ word >> 16

    return hashed


def _next(high: Tensor, low: Tensor, increment: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    x0, x1, (y1, y0) = low & _LOW, _upper(low), divmod(_MULTIPLIER[1], 2**32)
    middle = x1 * y0 + _upper(x0 * y0)
    carried = x1 * y1 + _upper(middle) + _upper((middle & _LOW) + x0 * y1)
    high = carried + high * _MULTIPLIER[1] + low * _MULTIPLIER[0]
    return _sum(high, low * _MULTIPLIER[1], *increment)


def _upper(word: Tensor) -> Tensor:
    return word >> 32 & _LOW


def _sum(high: Tensor, low: Tensor, other_high: Tensor, other_low: Tensor) -> tuple[Tensor, Tensor]:
    total = low + other_low
    return high + other_high + ((total ^ _SIGN) < (low ^ _SIGN)), total
