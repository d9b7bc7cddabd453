"""Norms on enclosures. Each is followed by its gain and bias."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from operator import mul

from nncheck.arithmetic.vectors import Precision, Vector, add, ceil_div, centre, simplex_threshold
from nncheck.errors import Imprecise
from nncheck.models.architecture import Operator
from nncheck.models.model import Model

Map = Callable[[Vector], Vector]


def band_norm(x: Vector, low: Fraction, high: Fraction) -> Vector:
    """Signed L1 BandNorm. Both parts end with the same mass, so centring again changes nothing.

    Let each centred coordinate move by at most r. Above `low` the map subtracts from each part a
    threshold that is 0 up to `high` and 1-Lipschitz in L∞, so a coordinate moves by at most 2r.
    Below `low` it jumps where a sign changes, so no sign may be in doubt there. With fixed signs
    the mass, and with it the lift, moves by at most width * r / 2 more.
    """
    c = centre(x)
    values, unit, radius = c.over(math.lcm(c.denominator, low.denominator, high.denominator))
    floor, ceiling = int(low * unit), int(high * unit)
    mass = sum(value for value in values if value > 0)
    doubt = (len(values) * radius + 1) // 2
    may_lift = mass - doubt < floor
    if may_lift and radius and min(map(abs, values)) <= radius:
        raise Imprecise("an enclosure holds a jump of BandNorm")
    radius = 2 * radius + (doubt if may_lift else 0)

    signs = [(value > 0) - (value < 0) for value in values]
    if mass == 0:
        signs = [-1 if index % 2 else 1 for index in range(len(values))]
    if mass > ceiling:
        up, ups = simplex_threshold(values, ceiling)
        down, downs = simplex_threshold([-value for value in values], ceiling)
    else:
        up = down = min(mass - floor, 0)  # a lift is a negative threshold
        ups, downs = signs.count(1), signs.count(-1)
    factor = ups * downs
    result = [
        sign * max(abs(value) * factor - (up * downs if sign > 0 else down * ups), 0)
        for value, sign in zip(values, signs, strict=True)
    ]
    return Vector(result, unit * factor, radius * factor)


def deviation(x: Vector, operator: Operator, precision: Precision) -> Vector:
    """What LayerNorm or RMSNorm divides by: sqrt(mean square + epsilon), as a single coordinate.

    It is the L2 length of (x / sqrt(width), sqrt(epsilon)), and centring is a projection, so it is
    1-Lipschitz in L∞. The square root is rounded down.
    """
    bits, epsilon = precision.require_bits(operator.kind), operator.constants["epsilon"]
    values, denominator, _ = centre(x) if operator.kind == "layernorm" else x
    below = len(values) * denominator**2
    above = sum(map(mul, values, values)) * epsilon.denominator + epsilon.numerator * below
    root = math.isqrt((above << 2 * bits) // (below * epsilon.denominator))
    return Vector([root], precision.unit, ceil_div(x.radius << bits, x.denominator) + 1)


def normalise(x: Vector, operator: Operator, precision: Precision) -> Vector:
    """For a quotient, |c'/s' - c/s| <= (|c' - c| + |c| |s' - s| / s) / s'."""
    if operator.kind == "bandnorm":
        return band_norm(x, **operator.constants)
    c = centre(x) if operator.kind == "layernorm" else x
    if c.is_zero():
        return c
    (root,), unit, doubt = deviation(x, operator, precision)
    if root <= doubt:
        raise Imprecise(f"the divisor of {operator.kind} may be zero")
    radius = ceil_div((c.radius * root + max(map(abs, c.values)) * doubt) * unit, root - doubt)
    return Vector([value * unit for value in c.values], c.denominator * root, radius)


def norm_layer(model: Model, name: str, operator: Operator, precision: Precision) -> Map:
    if operator.kind == "none":
        return lambda x: x
    gain, bias = model.vector(f"{name}.weight"), model.vector(f"{name}.bias")
    largest_gain = max(map(abs, gain.values))

    def apply(x: Vector) -> Vector:
        values, denominator, radius = normalise(x, operator, precision)
        products = list(map(mul, values, gain.values))
        scaled = Vector(products, denominator * gain.denominator, radius * largest_gain)
        return precision.settle(*add(scaled, bias))

    return apply
