"""Activation functions on enclosures."""

from __future__ import annotations

from fractions import Fraction

from nncheck.arithmetic.vectors import Precision, Vector
from nncheck.errors import BadInput
from nncheck.models.architecture import Operator


def relu(x: Vector) -> Vector:
    """ReLU is 1-Lipschitz, so the radius carries over."""
    return Vector([v if v > 0 else 0 for v in x.values], x.denominator, x.radius)


def leaky_relu(x: Vector, slope: Fraction) -> Vector:
    """The Lipschitz constant is the larger of 1 and |slope|."""
    below, above = slope.numerator, slope.denominator
    values = [v * above if v > 0 else v * below for v in x.values]
    return Vector(values, x.denominator * above, x.radius * max(above, abs(below)))


def activate(x: Vector, operator: Operator, precision: Precision) -> Vector:
    if operator.kind == "relu":
        return relu(x)
    if operator.kind == "leaky_relu":
        return precision.settle(*leaky_relu(x, **operator.constants))
    raise BadInput(f"the checker cannot evaluate {operator.kind}")
