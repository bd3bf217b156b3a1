"""exp and log as plain arithmetic, which the compiler turns into SIMD as it cannot the C library's.

Both are right to a few units in the last place, and exact at exp(0) and log(1).
"""

import math

import numpy as np

from qsweep_algos.tabular.intrinsics import fma, part

_LN2, _LN2_REST = math.log(2), 2.3190468138462996e-17  # what the first is short of ln 2
_ROUNDER = 1.5 * 2.0**52  # a sum with it is a whole number, which stands in its low bits
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ONE_BITS, _MANTISSA = 1023 << 52, (1 << 52) - 1
_NEGLIGIBLE = -600.0  # below it exp is 0, so that no product is denormal and slow

_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(14))
_ATANH_SERIES = tuple(1 / (2 * k + 1) for k in range(10))


@part
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """Of odd degree. Its even and odd halves are two chains, which overlap in the CPU."""
    even, odd, square = coefficients[-2], coefficients[-1], x * x
    for k in range(len(coefficients) - 4, -1, -2):
        even, odd = fma(even, square, coefficients[k]), fma(odd, square, coefficients[k + 1])
    return fma(odd, x, even)


@part
def exp(x: float) -> float:
    """For x ≤ 0. With x = k·ln 2 + r, it is 2^k times the series in r."""
    bounded = _NEGLIGIBLE if x < _NEGLIGIBLE else x
    rounded = fma(bounded, 1 / _LN2, _ROUNDER)
    k = rounded - _ROUNDER
    r = fma(k, -_LN2_REST, fma(k, -_LN2, bounded))
    power = np.int64((np.float64(rounded).view(np.int64) << 52) + _ONE_BITS).view(np.float64)
    value = _polynomial(_EXP_SERIES, r) * float(power)
    return 0.0 if x < _NEGLIGIBLE else value


@part
def log(x: float) -> float:
    """For x > 0. With x = 2^k·m and m near 1, it is k·ln 2 + 2·atanh((m − 1)/(m + 1))."""
    bits = np.float64(x).view(np.int64) + (_ONE_BITS - _ROOT_HALF_BITS)
    exponent = np.int64(np.uint64(bits) >> np.uint64(52))
    k = np.int64(_ROUNDER_BITS + exponent).view(np.float64) - (_ROUNDER + 1023)
    m = np.int64((bits & _MANTISSA) + _ROOT_HALF_BITS).view(np.float64)
    s = (m - 1) / (m + 1)
    return fma(k, _LN2, 2 * s * _polynomial(_ATANH_SERIES, s * s))
