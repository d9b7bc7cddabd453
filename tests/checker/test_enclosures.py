"""Enclosures hold the worst corner of their operands, and operands of a wrong shape are refused."""

import random
from fractions import Fraction
from functools import reduce
from itertools import product

import pytest

import oracle
from nncheck import limits
from nncheck.arithmetic.lanes import lanes_for
from nncheck.arithmetic.matrices import Matrix
from nncheck.arithmetic.rows import Row, Rows
from nncheck.arithmetic.vectors import (
    EXACT,
    Precision,
    Vector,
    add,
    centre,
    concatenate,
    simplex_threshold,
    subtract,
)
from nncheck.errors import Imprecise
from support import contains

BYTE = Precision(8)
ONE, TWO = Vector([1], 256, 0), Vector([1, 2], 256, 0)
SUM = Matrix([[1, 1]], [0], 0)


def corners(x):
    return list(product(*(x.around(value, x.radius) for value in x.values)))


def stacked(*vectors):
    return reduce(Rows, map(Row, vectors), None)


def drawn(draw, width):
    values = draw.choices([0, 0, 1, -1, 255, -255, 511, 2**80 - 1], k=width)
    return Vector(values, draw.choice([256, 256, 3]), draw.choice([0, 1, 255, 256, 2**20 - 1]))


def test_sums_and_concatenations_keep_every_radius():
    x, y = Vector([1, -4], 2, 1), Vector([5, 7], 3, 4)
    assert add(x, y) == Vector([13, 2], 6, 11)
    assert subtract(x, y) == Vector([-7, -26], 6, 11)
    assert concatenate([x, y]) == Vector([3, -12, 10, 14], 6, 8)


def test_centring_moves_a_coordinate_and_the_mean_apart():
    x = Vector([1, -4, 0, 9, 2], 7, 3)
    assert all(contains(centre(x), oracle.centred(point)) for point in corners(x))


@pytest.mark.parametrize(
    ("values", "denominator", "radius", "expected"),
    [
        ([1, -3], 2, 0, Vector([128, -384], 256, 0)),
        ([3, 1], 3, 0, Vector([256, 85], 256, 1)),
        ([3, 1], 3, 1, Vector([256, 85], 256, 87)),
        ([1, -1], 512, 2, Vector([0, -1], 256, 2)),
    ],
)
def test_rounding_costs_a_unit_unless_it_moves_nothing(values, denominator, radius, expected):
    assert BYTE.settle(values, denominator, radius) == expected


def test_the_unit_and_the_bytes_of_a_precision():
    assert [(p.unit, p.bytes) for p in (EXACT, Precision(128))] == [(1, 0), (2**128, 16)]


def test_a_value_at_the_threshold_is_outside_the_support():
    assert simplex_threshold([1, 3, 0], 2) == (1, 1)


def test_exact_vectors_are_in_lowest_terms():
    assert Vector.of([Fraction(1, 3), Fraction(2)]) == Vector([1, 6], 3, 0)
    assert EXACT.settle([12, 24], 36, 6) == Vector([2, 4], 6, 1)


@pytest.mark.parametrize(
    "exact", [lambda d: Vector.of([Fraction(1, d)]), lambda d: EXACT.settle([1], d, 0)]
)
def test_the_limit_on_exact_values(exact):
    assert exact(2**limits.EXACT_BITS - 1).values == [1]
    with pytest.raises(Imprecise, match="over the limit"):
        exact(2**limits.EXACT_BITS)


def test_a_vector_that_may_be_zero_is_not_zero():
    cases = Vector([0, 0], 1, 0), Vector([0, 0], 1, 1), Vector([0, 1], 1, 0)
    assert [x.is_zero() for x in cases] == [True, False, False]
    assert Vector([1, -5], 2, 1).size() == (2, 3)


def test_a_packed_matrix_counts_what_it_cuts_off():
    draw = random.Random(0)
    for _ in range(300):
        shift, x = draw.choice([0, 16, 17, 40]), drawn(draw, 2)
        weights = draw.choices([0, 1, -1, 2**24 - 1, 2**shift - 1], k=4)
        rows, bias = [weights[:2], weights[2:]], draw.choices([0, -1, 2**24 - 1, -(2**200)], k=2)
        found = Matrix(rows, bias, shift).at(BYTE)(x)
        for point in corners(x):
            pairs = zip(rows, bias, strict=True)
            assert contains(found, [(oracle.dot(row, point) + b) / 2**shift for row, b in pairs])


def test_a_product_and_a_bias_cannot_overflow_a_lane_together():
    found = Matrix([[1]], [2**54], 0).at(BYTE)(Vector([2**62], 256, 0))
    assert contains(found, [2**55])


def test_rows_times_a_vector_and_their_average():
    draw = random.Random(0)
    for _ in range(300):
        x, *keys = (drawn(draw, 1) for _ in range(3))
        share, unit = draw.choice([(0, 256), (1, 256), (255, 256), (1, 3)])
        dots = stacked(*keys).dot(x, BYTE)
        mean = stacked(*keys).average([share, unit - share], unit, 0, BYTE)
        for (v,), (a,), (b,) in product(*map(corners, [x, *keys])):
            assert contains(dots, [a * v, b * v])
            assert contains(mean, [(share * a + (unit - share) * b) / unit])


def test_weights_that_all_round_to_zero():
    rows = stacked(Vector([2**90], 256, 0))
    assert contains(rows.average([0], 256, 256, BYTE), [2**82])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: add(ONE, TWO), "different lengths"),
        (lambda: Precision(12), "whole number of bytes"),
        (lambda: lanes_for(2, 1, 0).pack([1]), "another length"),
        (lambda: Matrix([[1], [1, 2]], [0, 0], 0), "rectangular"),
        (lambda: Matrix([[1], [1]], [0], 0), "rectangular"),
        (lambda: SUM.at(BYTE)(ONE), "another length"),
        (lambda: SUM.at(EXACT)(ONE), "another length"),
        (lambda: SUM.each([TWO, ONE], BYTE), "the matrix's width"),
        (lambda: SUM.each([TWO], EXACT), "one denominator"),
        (lambda: stacked(TWO).dot(ONE, BYTE), "different lengths"),
        (lambda: stacked(TWO).average([1, 1], 2, 0, BYTE), "one weight"),
    ],
)
def test_wrong_shapes(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_a_zero_matrix_leaves_room_for_its_inputs():
    (found,) = Matrix([[0]], [1], 0).each([Vector([2**90], 256, 0)], BYTE)
    assert contains(found, [1])


def test_stacked_matrices_give_each_result():
    both = Matrix.stacked([Matrix([[1, 3]], [5], 1), Matrix([[1, 0]], [1], 3)])
    assert both.at(EXACT)(Vector([1, 2], 1, 0)) == Vector([24, 1], 4, 0)
