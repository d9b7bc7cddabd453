"""The soundness of the read-out systems: every real point satisfies them, at every depth."""

from fractions import Fraction

from hypothesis import given, settings
from hypothesis import strategies as st

import oracle
from nncheck.arithmetic.matrices import Matrix
from nncheck.arithmetic.vectors import Interval
from nncheck.models.architecture import Operator
from nncheck.models.bandnorm_cases import SIDES, band_norm_output, band_norm_system
from nncheck.models.hidden_layer import HiddenLayer
from nncheck.models.network_cases import network_system
from nncheck.proofs.bounds import Bounds

LOW, HIGH = Fraction(1), Fraction(2)


def values_at(x):
    """The variables, as the system's documentation defines them."""
    values = {f"x[{i}]": v for i, v in enumerate(x)}
    output, c = oracle.band_norm(x, LOW, HIGH), oracle.centred(x)
    for s, sign in SIDES.items():
        parts = [max(sign * v, 0) for v in c]
        results = [max(sign * v, 0) for v in output]
        threshold = max(max(parts) - max(results), 0)
        parts = [max(part - threshold, 0) for part in parts]
        lifts = [result - part for result, part in zip(results, parts, strict=True)]
        values |= {f"cut{s}": sign * (x[0] - c[0]) + threshold, f"level{s}": max(lifts)}
        values |= {f"part{s}[{i}]": part for i, part in enumerate(parts)}
        values |= {f"lift{s}[{i}]": lift for i, lift in enumerate(lifts)}
    return values


def satisfies(values, formula):
    for terms, relation, bound in formula.constraints.values():
        total = sum(c * values[name] for name, c in terms.items())
        if not {"<": total < bound, "<=": total <= bound, "==": total == bound}[relation]:
            return False
    return all(
        any(satisfies(values, case) for case in cases().values())
        for cases in formula.disjunctions.values()
    )


coordinates = st.tuples(st.integers(-4, 4), st.integers(0, 3), st.integers(0, 3))


@settings(max_examples=250)
@given(st.lists(coordinates, min_size=2, max_size=5), st.sampled_from([1, 2, 3, 20]))
def test_every_point_satisfies_the_system(rows, unit):
    x = [Fraction(v, unit) for v, _, _ in rows]
    box = [Interval(Fraction(v - a, unit), Fraction(v + b, unit)) for v, a, b in rows]
    weights = [Fraction(i * i - 2) for i in range(len(x))]
    values = values_at(x)
    system = band_norm_system(box, LOW, HIGH)
    for name, (lower, upper, _) in system.variables.items():
        assert lower is None or lower <= values[name]
        assert upper is None or values[name] <= upper
    assert satisfies(values, system.formula)
    total = sum(c * values[name] for name, c in band_norm_output(weights).items())
    assert total == oracle.dot(weights, oracle.band_norm(x, LOW, HIGH))


@given(
    st.lists(coordinates, min_size=2, max_size=2),
    st.lists(st.tuples(*[st.integers(-9, 9)] * 3), min_size=1),
    st.sampled_from([Fraction(0), Fraction(1, 10), Fraction(-2), Fraction(3)]),
)
def test_every_point_satisfies_the_system_of_a_network(rows, units, slope):
    x = [Fraction(v, 3) for v, _, _ in rows]
    box = [Interval(Fraction(v - a, 3), Fraction(v + b, 3)) for v, a, b in rows]
    matrix = Matrix([u[:2] for u in units], [u[2] for u in units], 2)
    network = HiddenLayer(matrix, Operator("relu", {})).network(slope)
    system = network_system(network, Bounds(network, box, 32), 32)
    values = {f"X_{i}": v for i, v in enumerate(x)}
    for k, unit in enumerate(units):
        z = oracle.dot(unit, [*x, 1]) / 4
        values |= {f"v1[{k}]": z} | dict.fromkeys([f"v2[{k}]", f"Y_{k}"], z if z > 0 else slope * z)
    assert satisfies(values, system.formula)
    moved = dict.fromkeys(["v2[0]", "Y_0"], values["Y_0"] + Fraction(1, 99))
    assert not satisfies(values | moved, system.formula)
