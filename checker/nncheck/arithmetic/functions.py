"""exp, logistic, softplus and the normal distribution, in fixed point with proved errors.

An integer v stands for v / 2^bits. Errors are counted in units of 2^-bits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from itertools import accumulate

_GUARD = 40
"""Extra bits for table entries. No series has 2^20 terms, so its error is below 2^-20 units."""
EXP_ERROR = 10
LOGISTIC_ERROR = EXP_ERROR + 1
SOFTPLUS_ERROR = EXP_ERROR + 2
NORMAL_ERROR = 8


def _series(first: int, ratio: Callable[[int], tuple[int, int]]) -> int:
    """A sum of positive terms, each the one before times ratio(k), rounded down until it is 0.

    Each rounding loses less than 1, and with it that share of all later terms. So n terms lose at
    most n times the largest sum of a tail whose first term is 1.
    """
    total, term, k = 0, first, 0
    while term:
        total, k = total + term, k + 1
        top, bottom = ratio(k)
        term = term * top // bottom
    return total


def _exp(top: int, bottom: int, bits: int) -> int:
    """exp(top / bottom) for top >= 0. No tail exceeds the whole, so the error is relative."""
    return _series(1 << bits, lambda k: (top, bottom * k))


@cache
def root_two_pi(bits: int) -> int:
    """Within 2 units. Euler's series pi/2 = sum k! / (2k+1)!! has ratios below 1/2."""
    half_pi = _series(1 << 2 * bits + _GUARD, lambda k: (k, 2 * k + 1))
    return math.isqrt(4 * half_pi >> _GUARD)


def _table(places: int, length: int, bits: int) -> list[int]:
    """exp(-i / 2^places) within 2 units. The errors of the factors add up within the guard bits."""
    fine = bits + _GUARD
    step = (1 << 2 * fine) // _exp(1, 1 << places, fine)
    powers = accumulate(range(length - 1), lambda power, _: power * step >> fine, initial=1 << fine)
    return [power >> _GUARD for power in powers]


@cache
def _tables(bits: int) -> tuple[list[int], list[int], list[int]]:
    if not 32 <= bits <= 2048:
        raise ValueError("exp needs from 32 to 2048 bits")
    return _table(4, 12 * bits, bits), _table(15, 2048, bits), _table(26, 2048, bits)


def exp_negative(sizes: Sequence[int], bits: int) -> list[int]:
    """exp(-t) for each t >= 0, within EXP_ERROR units.

    It is three table entries times a Taylor polynomial in a rest below 2^-26. The factors are at
    most 1, so their errors add: 2 each, 3 for the polynomial, and 1 for the last rounding.
    From t = 0.75 * bits on, exp(-t) is below one unit.
    """
    coarse, middle, fine = _tables(bits)
    unit, low = 1 << bits, bits - 26
    mask, limit, terms = (1 << low) - 1, 3 * bits << bits - 2, (bits - 1) // 26
    rests = (
        [unit - (t & mask) // terms for t in sizes]
        if terms > 1
        else [unit - (t & mask) for t in sizes]
    )
    for k in range(terms - 1, 0, -1):
        rests = [unit - ((t & mask) * r >> bits) // k for t, r in zip(sizes, rests, strict=True)]
    shift = 3 * bits
    return [
        coarse[(i := t >> low) >> 22] * middle[i >> 11 & 2047] * fine[i & 2047] * rest >> shift
        if t < limit
        else 0
        for t, rest in zip(sizes, rests, strict=True)
    ]


def logistic(values: Sequence[int], bits: int) -> list[int]:
    """1 / (1 + exp(-x)) within LOGISTIC_ERROR units, since 1 / (1 + e) is 1-Lipschitz in e >= 0."""
    unit = 1 << bits
    halves = [(unit << bits) // (unit + e) for e in exp_negative(list(map(abs, values)), bits)]
    return [h if v >= 0 else unit - h for v, h in zip(values, halves, strict=True)]


def _log_one_plus(e: int, bits: int) -> int:
    """Within 2 units, as 2 atanh(t) = 2 sum t^(2k+1) / (2k+1) with t = e / (2 + e) < 1/2."""
    bottom = (2 << bits) + e
    first = (2 * e << bits + _GUARD) // bottom
    return _series(first, lambda k: (e * e * (2 * k - 1), bottom**2 * (2 * k + 1))) >> _GUARD


def softplus(values: Sequence[int], bits: int) -> list[int]:
    """max(x, 0) + log(1 + exp(-|x|)) within SOFTPLUS_ERROR units: log(1 + e) is 1-Lipschitz."""
    pairs = zip(values, exp_negative(list(map(abs, values)), bits), strict=True)
    return [max(v, 0) + _log_one_plus(e, bits) for v, e in pairs]


@cache
def _normal_polynomial(index: int, bits: int) -> list[int]:
    """The Taylor coefficients of Phi at a = index / 64 <= 64, highest first, each within 2 units.

    Phi(a) = 1/2 + phi(a) * sum a^(2k+1) / (2k+1)!!, whose tails sum to at most exp(a² / 2), and
    the next derivatives are phi(a) times Hermite polynomials. All divide by one number with a small
    relative error. By Cramér's inequality no coefficient exceeds 1 anywhere, so the terms that are
    left out cost less than a unit within 1/64 of a.
    """
    fine, a = bits + _GUARD, Fraction(index, 64)
    divisor = root_two_pi(fine) * _exp(index**2, 2 * 64**2, fine)
    area = _series(index << fine - 6, lambda k: (index**2, 64**2 * (2 * k + 1)))
    coefficients = [(1 << bits - 1) + (area << fine + bits) // divisor]
    before, hermite = Fraction(0), Fraction(1)
    for n in range(1, bits // 6 + 1):
        coefficients.append(hermite * (1 << 2 * fine + bits) // (divisor * math.factorial(n)))
        before, hermite = hermite, -a * hermite - (n - 1) * before
    return coefficients[::-1]


def normal(value: int, bits: int) -> int:
    """Phi(x) for |x| <= 64, within NORMAL_ERROR units: Horner's rule damps earlier errors by 64."""
    index, rest = divmod(abs(value), 1 << bits - 6)
    total = 0
    for coefficient in _normal_polynomial(index, bits):
        total = (total * rest >> bits) + coefficient
    return total if value >= 0 else (1 << bits) - total
