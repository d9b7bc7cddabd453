"""Vectors of integers over one denominator, with one radius. Radius 0 means exact."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from nncheck import limits
from nncheck.errors import Imprecise


class Interval(NamedTuple):
    lower: Fraction
    upper: Fraction


class Vector(NamedTuple):
    """Encloses every real vector x with |x[i] * denominator - values[i]| <= radius for all i."""

    values: Sequence[int]
    denominator: int
    radius: int

    @staticmethod
    def of(numbers: Sequence[Fraction]) -> Vector:
        denominator = 1
        for part in {number.denominator for number in numbers}:
            denominator = math.lcm(denominator, part)
            if denominator.bit_length() > limits.EXACT_BITS:
                raise Imprecise(f"exact values are over the limit of {limits.EXACT_BITS} bits")
        return Vector([int(number * denominator) for number in numbers], denominator, 0)

    def over(self, denominator: int) -> Vector:
        """The same enclosure over a multiple of its denominator."""
        if denominator == self.denominator:
            return self
        factor = denominator // self.denominator
        return Vector([v * factor for v in self.values], denominator, self.radius * factor)

    def around(self, value: int, radius: int) -> Interval:
        """(value ± radius) / denominator."""
        return Interval(
            Fraction(value - radius, self.denominator), Fraction(value + radius, self.denominator)
        )

    def is_zero(self) -> bool:
        return not self.radius and not any(self.values)

    def size(self) -> Interval:
        """The L∞ norm, which is 1-Lipschitz."""
        return self.around(max(map(abs, self.values)), self.radius)


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def aligned(vectors: Sequence[Vector]) -> Sequence[Vector]:
    """The same enclosures over one denominator."""
    denominators = {vector.denominator for vector in vectors}
    if len(denominators) == 1:
        return vectors
    common = math.lcm(*denominators)
    return [vector.over(common) for vector in vectors]


def add(x: Vector, y: Vector) -> Vector:
    """Radii add, by the triangle inequality."""
    if len(x.values) != len(y.values):
        raise ValueError("cannot add vectors of different lengths")
    if x.denominator != y.denominator:
        x, y = aligned([x, y])
    return Vector(list(map(operator.add, x.values, y.values)), x.denominator, x.radius + y.radius)


def absolute(x: Vector) -> Vector:
    return x._replace(values=list(map(abs, x.values)))


def negated(x: Vector) -> Vector:
    return x._replace(values=[-value for value in x.values])


def subtract(x: Vector, y: Vector) -> Vector:
    return add(x, negated(y))


def concatenate(parts: Sequence[Vector]) -> Vector:
    """The largest radius serves every part."""
    parts = aligned(parts)
    values = [value for part in parts for value in part.values]
    return Vector(values, parts[0].denominator, max(part.radius for part in parts))


def centre(x: Vector) -> Vector:
    """Subtract the mean. A coordinate and the mean each move by at most the radius."""
    count, total = len(x.values), sum(x.values)
    values = [count * value - total for value in x.values]
    return Vector(values, count * x.denominator, 2 * count * x.radius)


def simplex_threshold(values: Sequence[int], total: int) -> tuple[int, int]:
    """The t with sum(max(v - t, 0)) == total > 0, as numerator and denominator.

    For any k, the k largest values give sum(v - t) <= total, so t >= (their sum - total) / k, with
    equality for the values above t. Taking values while they exceed that bound finds those.
    """
    excess, count = -total, 0
    for value in sorted(values, reverse=True):
        if value * count <= excess:
            break
        excess += value
        count += 1
    return excess, count


class Precision:
    """Multiples of 2^-bits, or no rounding at all if `bits` is None."""

    def __init__(self, bits: int | None) -> None:
        self.bits = bits
        if bits is not None and bits % 8:
            raise ValueError("a precision is a whole number of bytes")
        self.unit, self.bytes = 1 << (bits or 0), (bits or 0) // 8

    def settle(self, values: Sequence[int], denominator: int, radius: int) -> Vector:
        """An enclosure at this precision that contains the given one."""
        bits = self.bits
        if bits is None:
            if denominator.bit_length() > limits.EXACT_BITS:
                raise Imprecise(f"exact values are over the limit of {limits.EXACT_BITS} bits")
            common = math.gcd(denominator, radius, *values)
            return Vector([v // common for v in values], denominator // common, radius // common)
        if denominator == self.unit:
            return Vector(values, denominator, radius)
        # Rounding down moves each value by less than one unit, and an exact multiple not at all.
        moved = radius > 0 or any((value << bits) % denominator for value in values)
        rounded = [(value << bits) // denominator for value in values]
        return Vector(rounded, self.unit, ceil_div(radius << bits, denominator) + moved)

    def require_bits(self, operation: str) -> int:
        """The precision for an operation whose results are irrational."""
        if self.bits is None:
            raise Imprecise(f"{operation} has no exact rational value")
        return self.bits


EXACT = Precision(None)
LADDER = (Precision(48), Precision(128), Precision(384), Precision(1024), EXACT)
"""The precisions that are tried in turn, for just the inputs that need them."""
