"""Enclosures of irrational functions, against mpmath and against Arb."""

from fractions import Fraction

import flint
import mpmath
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oracle
from nncheck.arithmetic.functions import EXP_ERROR, NORMAL_ERROR, exp_negative, normal
from nncheck.arithmetic.vectors import EXACT, Precision, Vector
from nncheck.errors import Imprecise
from nncheck.models.activations import activate
from nncheck.models.architecture import Operator, Scale
from nncheck.models.attention import scaled, softmax
from nncheck.models.norms import normalise
from support import contains

BITS = st.sampled_from([32, 48, 128, 384, 1024])
EXTREMES = [0, 1e-300, 2**-26, 1 / 64, 1 / 16, 1.41, 11.9999, 12, 35.999, 36, 46, 745, 767.9, 1e30]
sizes = st.one_of(st.sampled_from(EXTREMES), st.floats(0, 8), st.floats(0, 60)).map(Fraction)
numbers = st.tuples(sizes, st.sampled_from([1, -1])).map(lambda pair: pair[0] * pair[1])

arb = flint.arb
ARB = {
    "sigmoid": lambda x: (1 + (x / 2).tanh()) / 2,
    "tanh": lambda x: x.tanh(),
    "gelu": lambda x: x * (-x / arb(2).sqrt()).erfc() / 2,
    "gelu_tanh": lambda x: (
        x * (1 + ((2 / arb.pi()).sqrt() * (x + 44715 * x**3 / 10**6)).tanh()) / 2
    ),
}


@pytest.fixture(autouse=True)
def precise_arb(monkeypatch):
    monkeypatch.setattr(flint.ctx, "prec", 1500)


@st.composite
def enclosures(draw, bits, width):
    """An enclosure with a narrow or a wide radius, and a corner of it."""
    unit = 1 << bits
    values = [int(draw(numbers) * unit) + draw(st.integers(0, 9)) for _ in range(draw(width))]
    radius = draw(st.sampled_from([0, 1, unit >> 20, unit >> 2, 5 * unit]))
    point = [Fraction(v + radius * draw(st.sampled_from([1, -1])), unit) for v in values]
    return Vector(values, unit, radius), point


@given(sizes, BITS)
def test_exp(size, bits):
    t = int(size * 2**bits)
    (value,) = exp_negative([t], bits)
    assert abs(value - oracle.real(mpmath.exp, Fraction(-t, 2**bits)) * 2**bits) <= EXP_ERROR
    assert abs(value - (-arb(t) / 2**bits).exp() * 2**bits) < EXP_ERROR


@given(numbers.filter(lambda x: abs(x) <= 64), BITS)
def test_the_normal_distribution(x, bits):
    v = int(x * 2**bits)
    truth = oracle.real(mpmath.ncdf, Fraction(v, 2**bits)) * 2**bits
    assert abs(normal(v, bits) - truth) <= NORMAL_ERROR


@pytest.mark.parametrize("kind", ARB)
@settings(max_examples=80)
@given(bits=BITS, data=st.data())
def test_activations(kind, bits, data):
    x, (point,) = data.draw(enclosures(bits, st.just(1)))
    result = activate(x, Operator(kind, {}), Precision(bits))
    assert result.radius <= 2 * x.radius + 2
    ball = ARB[kind](arb(point.numerator) / point.denominator) * result.denominator
    assert not abs(ball - result.values[0]) > result.radius
    assert ball.rad() < 2**-100
    if abs(point) < 1000:
        assert contains(result, [oracle.real(oracle.SMOOTH[kind], point)])


@given(st.sampled_from([32, 48, 128]), st.sampled_from([1, 2, 32]), st.data())
def test_scaled_softmax(bits, root, data):
    x, point = data.draw(enclosures(bits, st.integers(1, 6)))
    scores = scaled(x, Scale(Fraction(7, 3), root), Precision(bits))
    truth = [v * Fraction(7, 3) / oracle.real(mpmath.sqrt, root) for v in point]
    assert contains(scores, truth)
    for enclosure, inside in ((x, point), (scores, truth)):
        weights, unit, error = softmax(enclosure, Precision(bits))
        pairs = zip(weights, oracle.softmax(inside), strict=True)
        assert sum(abs(weight - true * unit) for weight, true in pairs) <= error


@given(st.sampled_from(["layernorm", "rmsnorm"]), st.sampled_from([32, 128]), st.data())
def test_norms(kind, bits, data):
    x, point = data.draw(enclosures(bits, st.integers(1, 5)))
    epsilon = data.draw(st.sampled_from([Fraction(1, 10**5), Fraction(1, 10**40), Fraction(3)]))
    operator = Operator(kind, {"epsilon": epsilon})
    try:
        assert contains(normalise(x, operator, Precision(bits)), oracle.normalise(point, operator))
    except Imprecise:
        assert x.radius > 1 or epsilon < 1e-30


def test_a_divisor_that_may_be_zero_is_declined():
    operator = Operator("layernorm", {"epsilon": Fraction(1, 10**40)})
    with pytest.raises(Imprecise, match="may be zero"):
        normalise(Vector([5, 6], 2**48, 3), operator, Precision(48))


@pytest.mark.parametrize("kind", ARB)
def test_only_zero_has_an_exact_image(kind):
    assert activate(Vector([0, 0], 1, 0), Operator(kind, {}), EXACT).radius == 0
    with pytest.raises(Imprecise, match="no exact rational value"):
        activate(Vector([0, 1], 1, 0), Operator(kind, {}), EXACT)
