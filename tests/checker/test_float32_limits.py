"""Where float32 overflows, and when all its evaluations agree."""

from fractions import Fraction

import pytest

from nncheck.arithmetic.float32 import LARGEST, Rounding, is_float32, nearest
from nncheck.arithmetic.linear_maps import Factor, LinearMap
from nncheck.arithmetic.vectors import Vector, absolute
from nncheck.errors import Imprecise

ZERO = Vector([0], 1, 0)


@pytest.mark.parametrize("value", [2**128, -(2**128)])
def test_one_overflow_of_either_sign_is_found(value):
    assert not is_float32(Fraction(value))
    with pytest.raises(Imprecise, match="overflows"):
        nearest(Vector([1, value], 1, 0))


@pytest.mark.parametrize("largest_input", [0, 1])
def test_constants_alone_may_overflow(largest_input):
    half = int(LARGEST) // 2
    assert Rounding(1, 1, ZERO, half).reach(largest_input) == LARGEST
    with pytest.raises(Imprecise, match="may overflow"):
        Rounding(1, 1, ZERO, half + 1).reach(largest_input)


@pytest.mark.parametrize(
    ("products", "size", "denominator", "agree"),
    [
        (1, 2**24 - 1, 1, True),
        (2, 2**24 - 1, 2**149, True),
        (3, 1, 1, False),
        (1, 2**24, 1, False),
        (1, 1, 2**150, False),
        (1, 1, 3, False),
    ],
)
def test_evaluations_agree_if_nothing_is_rounded(products, size, denominator, agree):
    rounding, x = Rounding(4, products, ZERO, 1), Vector([0, size], denominator, 0)
    if agree:
        assert rounding.result(x, x) == x
    else:
        with pytest.raises(Imprecise, match="may differ"):
            rounding.result(x, x)


def test_two_sums_in_one_have_the_roundings_of_both():
    first, second = Rounding(3, 1, Vector([1], 2, 0), 5), Rounding(4, 2, Vector([1], 1, 0), 6)
    assert first.plus(second) == Rounding(7, 2, Vector([3], 2, 0), 11)


def test_sizes_of_terms_do_not_cancel():
    x, rows = Vector([-2, 6], 4, 0), [([0, 1], [3, -1])]
    assert absolute(x) == Vector([2, 6], 4, 0)
    assert LinearMap(rows, 2, 2).term_sizes(x) == Vector([12], 8, 0)
    assert LinearMap(rows, 2, 2, [Factor(Fraction(-3, 2))]).term_sizes(x) == Vector([36], 16, 0)
