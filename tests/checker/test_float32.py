"""Float32 bounds hold for every evaluation that they permit."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto

from float32_runs import rounded, run
from networks import Sketch, random_classifier, read, runtime
from nncheck.arithmetic.float32 import LARGEST, Rounding, holds_float32, is_float32, on_grid
from nncheck.arithmetic.vectors import Interval, Vector
from nncheck.errors import BadInput, Imprecise
from nncheck.proofs.bounds import Bounds
from nncheck.proofs.points import enclosures

TINY = Fraction(1, 2**149)


def at(x):
    return [Interval(Fraction(float(v)), Fraction(float(v))) for v in np.ravel(x)]


def encloses(ranges, values):
    return all(a <= Fraction(v) <= b for (a, b), v in zip(ranges, values, strict=True))


@given(st.fractions(-4, 4), st.integers(-160, 120))
def test_rounding_to_the_grid(number, exponent):
    number *= Fraction(2) ** exponent
    below, above = on_grid(number, math.floor), on_grid(number, math.ceil)
    assert on_grid(number) == rounded(number)
    assert below <= number <= above
    assert np.nextafter(np.float32(below), np.float32(np.inf)) >= above
    assert is_float32(number) == (below == above)


def test_the_ends_of_the_format():
    assert np.finfo(np.float32).max == LARGEST
    assert [is_float32(x) for x in (TINY, -LARGEST, TINY / 2, 2**128)] == [True] * 2 + [False] * 2
    assert [on_grid(Fraction(2**24 + k)) - 2**24 for k in (1, 3)] == [0, 4]
    assert holds_float32(Fraction(1), Fraction(1))
    assert holds_float32(-2 * LARGEST, -LARGEST)
    assert not holds_float32(Fraction(1, 10), Fraction(1, 10))
    assert not holds_float32(LARGEST + 1, 2 * LARGEST)


def test_the_error_bound_is_the_documented_one():
    rounding = Rounding(5, 2, Vector([1, 0], 3, 0), 7)
    found = rounding.errors([2**200, 0], 3, 200)
    underflows, share = 5 * 2 * (2 * 7 * 3) * TINY / 2, Fraction(5, 2**24 - 5)
    for error, size in zip(found, [Fraction(4, 3), 0], strict=True):
        assert 0 <= error - (share * size + underflows) * 2**200 < 3


def chain(seed):
    """Sizes far apart, so that sums cancel and products underflow; or else few short numbers."""
    g, x, short = Sketch([1, 3], seed=seed), "x", seed % 3 == 0

    def numbers(*shape):
        if short:
            return g.random.choice([-2, -0.5, 1, 3, 2**23], shape, p=[0.24] * 4 + [0.04])
        return g.floats(*shape) * g.random.choice([1, 1, 1, 1e4, 1e-4, 1e-25], shape)

    for _ in range(g.random.integers(1, 5)):
        x = [
            lambda x: g(str(g.random.choice(["Add", "Sub", "Mul"])), x, numbers(3)),
            lambda x: g("Sub", numbers(3), x),
            lambda x: g("Div", x, numbers(3) + 7),
            lambda x: g("Add", g("Neg", x), "x"),
            lambda x: g("Sub", g("MatMul", "x", numbers(3, 3)), g("Mul", x, numbers(3))),
            lambda x: g("Add", g("Relu", x), g("Mul", numbers(3), numbers(3))),
            lambda x: g("Clip", g("Add", x, numbers(3)), -0.3, 2.0**23),
            lambda x: g("LeakyRelu", x, alpha=float(g.random.choice([0.1, -3, 0.5]))),
            lambda x: g("Add", g("MatMul", x, numbers(3, 3)), numbers(3)),
            lambda x: g("Gemm", x, numbers(3, 3), numbers(3), alpha=0.3, beta=-1.7),
            lambda x: g("Gemm", x, numbers(3, 3), alpha=0.5),
            lambda x: g("BatchNormalization", x, *numbers(3, 3), abs(numbers(3)), epsilon=1e-5),
            lambda x: g("Sub", x, g("ReduceMean", x)),
        ][g.random.integers(13)](x)
    return g, numbers(1, 3).astype(np.float32)


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_enclosures_hold_every_order_of_evaluation(first):
    single = 0
    for seed in range(first, first + 50):
        (g, x), choices = chain(seed), random.Random(seed)
        network, model = g.network(float32=True), g.proto()
        found = list(enclosures(network, at(x)))
        found.append(Bounds(network, at(x), 256).intervals(len(network.layers) - 1))
        runs = [run(choices, model, x) for _ in range(6)]
        runs.append(runtime(model.SerializeToString(), x).ravel().tolist())
        assert all(encloses(ranges, values) for ranges in found for values in runs), seed
        single += all(a == b for a, b in found[1])
    assert 0 < single < 50


@pytest.mark.parametrize("seed", range(6))
def test_bounds_hold_onnxruntime_closely(seed):
    g = random_classifier(seed)
    x = g.floats(*g.shape)
    *_, ranges = enclosures(g.network(float32=True), at(x))
    assert encloses(ranges, runtime(g.proto().SerializeToString(), x).ravel().tolist())
    assert all(0 < b - a < max(abs(a), 1) / 50 for a, b in ranges)


def test_a_long_sum_can_lose_each_small_term():
    g, x = Sketch([1, 101]), np.array([[1] + [2.0**-24] * 100], np.float32)
    g("MatMul", "x", np.ones([101, 1]))
    *_, ((lower, upper),) = enclosures(g.network(float32=True), at(x))
    assert 1 - Fraction(2, 2**24) < lower <= 1 < 1 + Fraction(100, 2**24) <= upper


@pytest.mark.parametrize(
    "join",
    [
        lambda g, total, large: g("Add", total(1), large),
        lambda g, total, large: g("Sub", large, total(-1)),
        lambda g, total, large: g("Sub", [2.0**24], total(-1)),
        lambda g, total, large: g("Add", g("Relu", large), g("Neg", total(-1))),
        lambda g, total, large: g("Gemm", "x", np.ones([16, 1]), large),
    ],
)
def test_an_addend_may_join_the_sum_before_it(join):
    g = Sketch([1, 16])
    large = g("Mul", g("Gather", "x", [0], axis=1), 2.0**24)
    join(g, lambda sign: g("MatMul", "x", np.full([16, 1], float(sign))), large)
    for ((lower, upper),) in enclosures(g.network(float32=True), at(np.ones(16))):
        assert 2**24 - 8 < lower <= 2**24 < 2**24 + 16 <= upper


def test_an_underflow_is_counted():
    g = Sketch([1])
    g("Mul", g("Mul", "x", 2.0**-100), 2.0**100)
    ((lower, upper),) = Bounds(g.network(True), at(2.0**-60), 256).intervals(2)
    assert lower <= 0 < Fraction(1, 2**60) <= upper


def test_an_overflow_stops_the_bounds():
    g = Sketch([1])
    g("Div", g("Mul", "x", 2.0**100), 2.0**100)
    assert Bounds(g.network(True), at(2.0**20), 128).intervals(2)[0].upper < 2**21
    with pytest.raises(Imprecise, match="may overflow"):
        Bounds(g.network(True), at(2.0**28), 128).intervals(2)
    with pytest.raises(Imprecise, match="may overflow"):
        g.network(True).exact(Vector([2**28], 1, 0))


def test_errors_shrink_in_one_branch_only():
    g = Sketch([1])
    g("Mul", "x", 3.0)
    whole = Bounds(g.network(True), [Interval(Fraction(0), Fraction(2**20))], 64)
    part = whole.assuming(0, 0, Fraction(1), above=False)
    assert Fraction(3, 2**24) < part.float32_error(1, 0) < Fraction(4, 2**24)
    assert whole.float32_error(1, 0) > Fraction(3, 16)
    assert whole.least({(1, 0): Fraction(-1)}, {}) < -3 * 2**20 - Fraction(3, 16)


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda g: g("Sigmoid", "x"), "IEEE 754 does not fix its accuracy"),
        (lambda g: g("Tanh", "x"), "IEEE 754 does not fix its accuracy"),
        (lambda g: g("Relu", g("Cast", "x", to=TensorProto.DOUBLE)), "it has F64 values"),
        (lambda g: g("Add", "x", g("MatMul", g.floats(2), g.floats(2, 2))), "no single value"),
        (lambda g: g("Add", "x", g("Mul", 1e30, 1e30)), "a float32 value overflows"),
    ],
)
def test_what_has_no_float32_claim(build, reason):
    g = Sketch([1, 2])
    build(g)
    g.network()
    with pytest.raises(BadInput, match=reason):
        read(g.proto().SerializeToString(), float32=True)
