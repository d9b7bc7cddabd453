"""Activation functions on enclosures."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial

from nncheck.arithmetic.functions import logistic, normal, root_two_pi
from nncheck.arithmetic.vectors import Precision, Vector
from nncheck.models.architecture import Operator

_GUARD = 16
"""Smooth functions are worked out with this many more bits, to within 2^15 of those units."""


def relu(x: Vector) -> Vector:
    """ReLU is 1-Lipschitz, so the radius carries over."""
    return Vector([v if v > 0 else 0 for v in x.values], x.denominator, x.radius)


def leaky_relu(x: Vector, slope: Fraction) -> Vector:
    """The Lipschitz constant is the larger of 1 and |slope|."""
    below, above = slope.numerator, slope.denominator
    values = [v * above if v > 0 else v * below for v in x.values]
    return Vector(values, x.denominator * above, x.radius * max(above, abs(below)))


def _tanh(values: Sequence[int], bits: int) -> list[int]:
    return [2 * s - (1 << bits) for s in logistic([2 * v for v in values], bits)]


def _erf_gates(values: Sequence[int], bits: int) -> list[int]:
    return [normal(value, bits) for value in values]


def _tanh_gates(values: Sequence[int], bits: int) -> list[int]:
    """(1 + tanh u) / 2 is the logistic function of 2u = 4 (x + 0.044715 x³) / sqrt(2 pi).

    The root has 32 more bits, so for |x| <= 64 that argument is within 2 units.
    """
    square, root = 10**6 << 2 * bits, root_two_pi(bits + 32) * 10**6 << 2 * bits
    return logistic([(v * (square + 44715 * v * v) << bits + 34) // root for v in values], bits)


def _gelu(
    gates: Callable[[Sequence[int], int], list[int]], values: Sequence[int], bits: int
) -> list[int]:
    """x times a gate that is within 16 units. Both forms are within exp(-x² / 2) of ReLU.

    So beyond a reach that is at most 64 for our precisions, ReLU is within one unit.
    """
    reach = math.isqrt(2 * bits) + 1 << bits
    near = [value if abs(value) < reach else 0 for value in values]
    return [
        value * gate >> bits if abs(value) < reach else max(value, 0)
        for value, gate in zip(values, gates(near, bits), strict=True)
    ]


_SMOOTH: dict[str, tuple[Callable[[Sequence[int], int], list[int]], Fraction, Fraction]] = {
    "sigmoid": (logistic, Fraction(1, 4), Fraction(1, 2)),
    "tanh": (_tanh, Fraction(1), Fraction(0)),
    "gelu": (partial(_gelu, _erf_gates), Fraction(8, 7), Fraction(0)),
    "gelu_tanh": (partial(_gelu, _tanh_gates), Fraction(8, 7), Fraction(0)),
}
"""Each function, a bound on its slope (GELU's peaks at 1.129), and its value at 0."""


def negative_slope(operator: Operator) -> Fraction | None:
    """The slope below zero, if the activation is two linear pieces that meet there."""
    return None if operator.kind in _SMOOTH else operator.constants.get("slope", Fraction(0))


def steepest_slope(operator: Operator) -> Fraction:
    slope = negative_slope(operator)
    return _SMOOTH[operator.kind][1] if slope is None else max(abs(slope), Fraction(1))


def activate(x: Vector, operator: Operator, precision: Precision) -> Vector:
    if operator.kind == "relu":
        return relu(x)
    if operator.kind == "leaky_relu":
        return precision.settle(*leaky_relu(x, **operator.constants))
    function, slope, at_zero = _SMOOTH[operator.kind]
    if x.is_zero():
        return precision.settle(*Vector.of([at_zero] * len(x.values)))
    bits = precision.require_bits(operator.kind)
    values, unit, radius = precision.settle(*x)
    results = function([value << _GUARD for value in values], bits + _GUARD)
    return Vector([result >> _GUARD for result in results], unit, math.ceil(slope * radius) + 2)
