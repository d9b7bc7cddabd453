"""IEEE binary32: its numbers, and how far a sum of products in it can be from the real one."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

from nncheck.arithmetic.vectors import Vector, add, ceil_div
from nncheck.errors import Imprecise

SIGNIFICANT_BITS = 24
LEAST_EXPONENT = 149
"""The least positive number is 2^-149."""
LARGEST = Fraction(2**128 - 2**104)


def on_grid(number: Fraction, direction: Callable[[Fraction], int] = round) -> Fraction:
    """Rounded as if there were no largest number. `round` takes a tie to the even neighbour."""
    exponent = number.numerator.bit_length() - number.denominator.bit_length()
    exponent += abs(number) >= Fraction(2) ** exponent  # now the size is below 2^exponent
    step = Fraction(2) ** max(exponent - SIGNIFICANT_BITS, -LEAST_EXPONENT)
    return direction(number / step) * step


def is_float32(number: Fraction) -> bool:
    return abs(number) <= LARGEST and on_grid(number) == number


def holds_float32(lower: Fraction, upper: Fraction) -> bool:
    return on_grid(max(lower, -LARGEST), math.ceil) <= min(upper, LARGEST)


def nearest(x: Vector) -> Vector:
    """What one operation gives whose real result is x."""
    numbers = [on_grid(Fraction(value, x.denominator)) for value in x.values]
    if not all(map(is_float32, numbers)):
        raise Imprecise("a float32 value overflows")
    return Vector.of(numbers)


class Rounding(NamedTuple):
    """Each neuron of a layer is a sum of terms, and each term is rounded up to `depth` times.

    A rounding multiplies by 1 + d with |d| <= 2^-24, or, if a product underflows, adds at most
    2^-150. Neither the order of the sum nor fusing a multiplication with an addition adds to that.
    """

    depth: int
    """Below 2^23, so that all of them together less than double a term."""
    products: int
    """The most of them that go into making one term."""
    constants: Vector
    """For each neuron, the sum of the sizes of its constant terms."""
    span: int
    """No factor, product or partial sum exceeds this times the larger of 1 and the inputs."""

    def plus(self, other: Rounding) -> Rounding:
        """For the terms of both in one sum, in which a term may pass the additions of both."""
        products = max(self.products, other.products)
        constants = add(self.constants, other.constants)
        return Rounding(self.depth + other.depth, products, constants, self.span + other.span)

    def reach(self, largest_input: int) -> int:
        reach = 2 * self.span * max(largest_input, 1)
        if reach > LARGEST:
            raise Imprecise("a float32 value may overflow")
        return reach

    def errors(self, sizes: Sequence[int], largest_input: int, bits: int) -> list[int]:
        """In units of 2^-bits, as are `sizes`, the sums of the sizes of the other terms.

        n roundings change a term by at most n / (2^24 - n) of its size. What an underflow adds
        may go on to be multiplied by the term's other factors, which is at most the reach.
        """
        depth, (constants, denominator, _) = self.depth, self.constants
        underflows = depth * self.products * self.reach(largest_input) << bits
        least, rest = ceil_div(underflows, 2 << LEAST_EXPONENT), 2**SIGNIFICANT_BITS - depth
        return [
            ceil_div((size + ceil_div(constant << bits, denominator)) * depth, rest) + least
            for size, constant in zip(sizes, constants, strict=True)
        ]

    def result(self, real: Vector, sizes: Vector) -> Vector:
        """What every evaluation gives. `sizes` has all terms, over a denominator of each.

        One addition has one result. Otherwise, if all terms are multiples of a power of two, and
        their sizes sum to less than 2^24 times it, then no product or partial sum is rounded.
        """
        if (self.depth, self.products) == (1, 0):
            return nearest(real)
        whole = (1 << LEAST_EXPONENT) % sizes.denominator == 0
        if self.products > 2 or not whole or max(sizes.values) >> SIGNIFICANT_BITS:
            raise Imprecise("float32 evaluations may differ")
        return real
