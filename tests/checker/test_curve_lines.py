"""The lines around a curve hold for any values within the stated errors, and they are close."""

import math
from fractions import Fraction
from functools import cache
from itertools import combinations_with_replacement, product

import mpmath
import pytest

import oracle
from nncheck.arithmetic import curves
from nncheck.arithmetic.curves import ABOVE, BELOW, HINT_STEPS, SIGMOID, SOFTPLUS, Line

BITS, UNIT = 32, 2**32
TRUE = {SIGMOID: mpmath.sigmoid, SOFTPLUS: lambda z: mpmath.log1p(mpmath.exp(z))}
ENDS = sorted([-99, -1, 0, 1, 99, *(k * UNIT // 3 for k in (-400, -120, -9, -1, 1, 6, 120))])
each_curve = pytest.mark.parametrize("curve", TRUE, ids=lambda curve: curve.name)


@cache
def true(curve, z):
    return oracle.real(TRUE[curve], Fraction(z, UNIT), 300) * UNIT


def gap(curve, line, z):
    return line.side * (true(curve, z) - Fraction(line.slope * z, UNIT) - line.offset)


def touch(lower, upper, hint):
    return lower + (upper - lower) * hint // HINT_STEPS


@pytest.fixture(params=[(1, 1), (1, -1), (-1, 1), (-1, -1)], ids=str)
def worst_values(request, monkeypatch):
    """Values that use up their whole error: on one side for a first point, on one for a second."""

    def values(curve):
        return lambda points, _: [
            (math.floor if side > 0 else math.ceil)(true(curve, z)) + side * curve.error
            for z, side in zip(points, request.param[curve is SOFTPLUS :] * 2, strict=False)
        ]

    monkeypatch.setattr(curves, "logistic", values(SIGMOID))
    monkeypatch.setattr(curves, "softplus", values(SOFTPLUS))
    monkeypatch.setattr(curves, "_below_sigmoid", curves._below_sigmoid.__wrapped__)


@each_curve
@pytest.mark.usefixtures("worst_values")
def test_lines_hold_if_values_are_as_wrong_as_they_may_be(curve):
    for lower, upper in combinations_with_replacement(ENDS, 2):
        spans = [(lower, upper), (lower, min(upper, 0)), (max(lower, 0), upper)]
        points = {*ENDS, *(touch(*span, 64) for span in spans)}
        for name, line in curve.lines(lower, upper, BITS).items():
            assert all(gap(curve, line, z) >= 0 for z in points if lower <= z <= upper), name


@each_curve
def test_lines_hold_on_a_range_without_an_end(curve):
    for end, z in product(ENDS, [*ENDS, -(2**80), 2**80]):
        lines = curve.lines(*((end, None) if z >= end else (None, end)), BITS)
        assert all(gap(curve, line, z) >= 0 for line in lines.values())


def test_the_lines_that_need_no_rounding():
    positive = {"positive": Line(BELOW, 0, 0, True)}
    assert SOFTPLUS.lines(None, None, BITS) == positive | {"over z": Line(BELOW, UNIT, 0, True)}
    assert SIGMOID.lines(None, None, BITS) == positive | {"below one": Line(ABOVE, 0, UNIT, True)}
    for lower, upper, side in ((0, None, BELOW), (0, 0, BELOW), (None, 0, ABOVE)):
        lines = SIGMOID.lines(lower, upper, BITS)
        assert lines[f"tangent {side:+}"] == Line(-side, UNIT // 4, UNIT // 2)
        assert lines[f"chord {side:+}"] == Line(side, 0, UNIT // 2)


def test_a_chord_from_zero_meets_the_sigmoid_at_the_far_end():
    assert gap(SIGMOID, SIGMOID.lines(1, 3 * UNIT, BITS)["chord +1"], 3 * UNIT) < 30
    assert gap(SIGMOID, SIGMOID.lines(-3 * UNIT, -1, BITS)["chord -1"], -3 * UNIT) < 30


def test_the_names_by_which_proofs_cite_tangents():
    lines = SOFTPLUS.lines(-UNIT, UNIT, BITS)
    assert {n for n in lines if "below" in n} == {"below 0", "below 64", "below 128"}


@pytest.mark.parametrize(
    ("curve", "side", "lower", "upper", "hint", "contacts"),
    [
        (SOFTPLUS, BELOW, -3, 5, 32, [-1]),
        (SOFTPLUS, BELOW, -3, 5, 255, [5]),
        (SOFTPLUS, ABOVE, -3, 5, 0, [-3, 5]),
        (SOFTPLUS, ABOVE, 1, 5, 0, [1, 5]),
        (SIGMOID, BELOW, -5, -1, 32, [-4]),
        (SIGMOID, BELOW, -4, 1, 64, [-2]),
        (SIGMOID, BELOW, 1, 5, 64, [1, 5]),
        (SIGMOID, ABOVE, 1, 5, 32, [4]),
        (SIGMOID, ABOVE, -5, -1, 64, [-5, -1]),
    ],
)
def test_a_line_touches_the_curve_where_its_hint_says(curve, side, lower, upper, hint, contacts):
    line = Line(side, *curve.line(side, lower * UNIT, upper * UNIT, hint, BITS))
    assert all(0 <= gap(curve, line, z * UNIT) < 200 for z in contacts)


def test_a_tangent_that_would_cross_the_sigmoid_gets_the_slope_of_the_chord():
    slope, _ = SIGMOID.line(BELOW, -4 * UNIT, 9 * UNIT, 96, BITS)
    assert abs(slope - (true(SIGMOID, 9 * UNIT) - true(SIGMOID, -UNIT)) / 10) < 4
