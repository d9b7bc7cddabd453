"""Decimal figures and fixed-point functions at the ends of their ranges."""

from fractions import Fraction

import mpmath
import pytest

import oracle
from nncheck.arithmetic import functions
from nncheck.arithmetic.decimals import above, below, exactly


@pytest.mark.parametrize(
    ("number", "low", "high"),
    [
        ("1", "1.00", "1.00"),
        ("10", "10.0", "10.0"),
        ("1000", "1000", "1000"),
        ("0.1", "0.100", "0.100"),
        ("0.9999", "0.999", "1.00"),
        ("-999.1", "-1000", "-999"),
        ("1e-30", "0." + "0" * 29 + "100", "0." + "0" * 29 + "100"),
        ("9.999e-31", "9.99e-31", "0." + "0" * 29 + "100"),
        ("9.999e29", "999" + "0" * 27, "1.00e30"),
    ],
)
def test_figures_around_powers_of_ten(number, low, high):
    assert (below(Fraction(number), 3), above(Fraction(number), 3)) == (low, high)


def test_a_decimal_is_short_with_up_to_twenty_digits():
    assert exactly(Fraction("0." + "1" * 20)) == "0." + "1" * 20
    assert exactly(Fraction("0." + "1" * 21)) == "1" * 21 + "/1" + "0" * 21


@pytest.mark.parametrize("bits", [32, 35, 53, 54, 79, 81])
def test_exp_with_the_largest_rest_and_at_its_cut_off(bits):
    rest, limit = (1 << bits - 26) - 1, 3 * bits << bits - 2
    sizes = [rest, (1 << bits - 4) - 1, limit - 1, limit]
    values = functions.exp_negative(sizes, bits)
    for size, value in zip(sizes, values, strict=True):
        true = oracle.real(mpmath.exp, Fraction(-size, 2**bits), 200) * 2**bits
        assert abs(value - true) <= functions.EXP_ERROR
    assert values[-1] == 0


def test_the_precisions_of_exp(monkeypatch):
    monkeypatch.setattr(functions, "_table", lambda *_: [1])
    assert functions._tables.__wrapped__(2048) == ([1], [1], [1])
    for bits in (31, 2049):
        with pytest.raises(ValueError, match="from 32 to 2048 bits"):
            functions._tables.__wrapped__(bits)


@pytest.mark.parametrize("bits", [32, 35, 41, 48])
def test_the_normal_distribution_at_the_far_end_of_each_polynomial(bits):
    for index in range(1, 200, 9):
        value = (index << bits - 6) - 1
        true = oracle.real(mpmath.ncdf, Fraction(value, 2**bits), 100) * 2**bits
        assert abs(functions.normal(value, bits) - true) <= functions.NORMAL_ERROR


@pytest.mark.parametrize("bits", [32, 128])
def test_the_root_of_two_pi(bits):
    true = oracle.real(lambda two: mpmath.sqrt(two * mpmath.pi), 2) * 2**bits
    assert abs(functions.root_two_pi(bits) - true) <= 2


@pytest.mark.parametrize("value", [0, 1, 2, 5, 2**32])
def test_symmetries_are_exact(value):
    right, left = functions.softplus([value, -value], 32)
    assert right - left == value
    assert sum(functions.logistic([value, -value], 32)) == 2**32
    assert functions.normal(value, 32) + functions.normal(-value, 32) == 2**32
