"""Lines stay on their side of each curve, and cells hold the curve."""

from fractions import Fraction
from types import SimpleNamespace

import mpmath
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oracle
from nncheck.arithmetic.curves import ABOVE, BELOW, SIGMOID, SOFTPLUS
from nncheck.arithmetic.vectors import Interval
from nncheck.models.network import Input, Network, Smooth
from nncheck.models.network_cases import network_system

TRUE = {SIGMOID: mpmath.sigmoid, SOFTPLUS: lambda z: mpmath.log1p(mpmath.exp(z))}
curves = pytest.mark.parametrize("curve", TRUE, ids=lambda curve: curve.name)
ends = st.one_of(st.floats(-40, 40), st.floats(-1, 1), st.sampled_from([0, -200, 200, 2**-32]))


@curves
@given(ends, st.sampled_from([32, 40, 128, 1024]))
def test_values(curve, z, bits):
    point = int(Fraction(z) * 2**bits)
    true = oracle.real(TRUE[curve], Fraction(point, 2**bits)) * 2**bits
    assert abs(curve.values([point], bits)[0] - true) <= curve.error


@curves
@settings(max_examples=300)
@given(ends, ends, st.integers(0, 128), st.sampled_from([ABOVE, BELOW]))
def test_lines(curve, a, b, hint, side):
    lower, upper = sorted(int(end * 2**32) for end in (a, b))
    slope, offset = curve.line(side, lower, upper, hint, 32)
    spans = [(lower, upper), (lower, min(upper, 0)), (upper, max(lower, 0))]
    touches = [start + (stop - start) * hint // 128 for start, stop in spans]
    for z in (*touches, 0, *(lower + (upper - lower) * k // 8 for k in range(9))):
        if lower <= z <= upper:
            x = Fraction(z, 2**32)
            assert side * (oracle.real(TRUE[curve], x, 400) - (slope * x + offset) / 2**32) >= 0


def meets(case, point):
    for terms, relation, bound in case.constraints.values():
        total = sum(c * point[name] for name, c in terms.items())
        if total > bound or (total == bound and relation == "<"):
            return False
    return True


@curves
@settings(max_examples=60)
@given(st.lists(ends, min_size=3, max_size=3), st.booleans())
def test_some_cell_at_each_depth_holds_the_curve(curve, numbers, bounded):
    lower, z, upper = sorted(Fraction(x).limit_denominator(2**40) for x in numbers)
    network = Network((1,), [Input(1), Smooth(1, 0, curve)])
    ranges = [[Interval(lower, upper)], [Interval(-999, 999)]]
    cell = network_system(
        network, SimpleNamespace(intervals=ranges.__getitem__) if bounded else None, 32
    ).formula
    y, depth = oracle.real(TRUE[curve], z, 700), 0
    point = {"X_0": z, "v1[0]": y, "Y_0": y}
    assert meets(cell, point)
    while cell.disjunctions:
        holding = [c for c in cell.disjunctions["cell v1[0]"]().values() if meets(c, point)]
        assert holding
        cell, depth = holding[-1], depth + 1
    assert depth < 40


@pytest.mark.parametrize(("upper", "empty"), [(0, False), (1, False), (Fraction(-1, 2**99), True)])
def test_only_a_reversed_range_is_a_contradiction(upper, empty):
    system = network_system(
        Network((1,), [Input(1)]), SimpleNamespace(intervals=lambda _: [Interval(0, upper)]), 32
    )
    assert ("reversed" in system.formula.constraints) == empty
