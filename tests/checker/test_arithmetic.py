from fractions import Fraction
from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracle
from nncheck.arithmetic.decimals import above, below, exactly
from nncheck.arithmetic.lanes import lanes_for
from nncheck.arithmetic.matrices import Matrix
from nncheck.arithmetic.rows import Row, Rows
from nncheck.arithmetic.vectors import Precision, Vector
from nncheck.errors import Imprecise
from nncheck.formats.fields import parse_rational
from nncheck.models.activations import leaky_relu
from nncheck.models.attention import sparsemax
from nncheck.models.norms import band_norm
from support import contains

small = st.integers(-40, 40)
integers = st.one_of(st.integers(-9, 9), st.integers(-(2**70), 2**70))


@st.composite
def enclosures(draw, width=4, denominator=16, values=small):
    """An enclosure and a point in it, often at a corner."""
    centre = draw(st.lists(values, min_size=width, max_size=width))
    radius = draw(st.integers(0, 3))
    moves = st.sampled_from([-1, 1, 0, Fraction(1, 3)])
    point = [Fraction(v + draw(moves) * radius, denominator) for v in centre]
    return Vector(centre, denominator, radius), point


@given(st.fractions())
def test_decimals_round_to_the_safe_side(number):
    assert Fraction(below(number)) <= number <= Fraction(above(number))
    assert Fraction(above(number)) - Fraction(below(number)) <= abs(number) / 10**11
    assert parse_rational(exactly(number)) == number


def test_figures_have_twelve_digits():
    assert below(Fraction(2, 3)) == "0.666666666666"
    assert below(Fraction(-2, 3)) == "-0.666666666667"
    assert below(Fraction(5)) == "5.00000000000"


@pytest.mark.parametrize("bound", [1, 2**63 - 1, 2**63, 2**64, 2**127, 2**200])
@pytest.mark.parametrize("dropped", [0, 3])
def test_lanes_hold_their_bound(bound, dropped):
    values = [bound, -bound, 0, -1, bound]
    lanes = lanes_for(len(values), bound, dropped)
    assert list(lanes.unpack(lanes.pack(values))) == [v >> 8 * dropped for v in values]


@given(
    st.lists(st.lists(integers, min_size=5, max_size=5), min_size=1, max_size=4),
    st.integers(0, 90),
    st.sampled_from([8, 48, 200, None]),
    st.data(),
)
def test_matrix_products_enclose_the_truth(rows, shift, bits, data):
    precision = Precision(bits)
    x, point = data.draw(enclosures(4, precision.unit, integers))
    result = Matrix([row[:4] for row in rows], [row[4] for row in rows], shift).at(precision)(x)
    assert contains(result, [oracle.dot(row, [*point, 1]) / 2**shift for row in rows])


@given(enclosures(5))
def test_band_norm_encloses_the_truth_or_declines(case):
    x, point = case
    low, high = Fraction(3, 2), Fraction(5, 2)
    try:
        assert contains(band_norm(x, low, high), oracle.band_norm(point, low, high))
    except Imprecise:
        assert x.radius > 0


def test_band_norm_declines_an_enclosure_across_a_jump():
    with pytest.raises(Imprecise, match="jump"):
        band_norm(Vector([1000, -1000, 0], 10**4, 1), Fraction(1), Fraction(2))


def test_band_norm_has_three_signs():
    def middle(value):
        result = band_norm(Vector([1000, -1000 - value, value], 10**4, 0), Fraction(1), Fraction(2))
        return Fraction(result.values[2], result.denominator)

    assert middle(-1) < -0.4
    assert middle(0) == 0
    assert middle(1) > 0.4


@given(enclosures(), st.fractions(-3, 3))
def test_leaky_relu_of_any_slope(case, slope):
    x, point = case
    assert contains(leaky_relu(x, slope), [v if v > 0 else slope * v for v in point])


def stacked(cases):
    return reduce(Rows, [Row(vector) for vector, _ in cases], None)


pair = st.sampled_from([256, 256, 256, 48]).flatmap(
    lambda d: enclosures(2, d, st.integers(-500, 500))
)


@given(pair, st.lists(st.tuples(pair, pair), min_size=1, max_size=4), st.sampled_from([8, None]))
def test_sparsemax_attention_encloses_the_truth(query, pairs, bits):
    precision = Precision(bits)
    keys, values = zip(*pairs, strict=True)
    weights = sparsemax(stacked(keys).dot(query[0], precision))
    truth = oracle.simplex([oracle.dot(query[1], key) for _, key in keys], Fraction(1))
    mixed = [oracle.dot(truth, [value[c] for _, value in values]) for c in range(2)]
    assert contains(stacked(values).average(*weights, precision), mixed)
