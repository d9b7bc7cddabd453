"""A hidden layer of ReLU or LeakyReLU units on a box, as linear constraints and disjunctions.

A unit has the input z[k], part[k] = max(z[k], 0), and the output slope * z + (1 - slope) * part.
Every x in the box satisfies the system with those values.
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import partial

from nncheck.arithmetic.matrices import Matrix
from nncheck.arithmetic.vectors import Interval, Vector
from nncheck.specs.constraints import Conjunction, Constraint, Disjunction, System, Variable


def _signs(k: int) -> dict[str, Conjunction]:
    return {
        "+": Conjunction({f"on[{k}]": Constraint({f"part[{k}]": 1, f"z[{k}]": -1}, "<=")}),
        "-": Conjunction({f"off[{k}]": Constraint({f"part[{k}]": 1}, "<=")}),
    }


def hidden_output(weights: Sequence[Fraction], slope: Fraction) -> dict[str, Fraction]:
    """The terms of weights · output."""
    shares = {"z": slope, "part": 1 - slope}
    return {f"{name}[{k}]": w * s for name, s in shares.items() for k, w in enumerate(weights) if s}


def hidden_system(box: Sequence[Interval], matrix: Matrix) -> System:
    """max(z, 0) is convex, so it lies under the chord of any range that holds z."""
    variables = {f"x[{i}]": Variable(*interval) for i, interval in enumerate(box)}
    facts: dict[str, Constraint] = {}
    signs: dict[str, Disjunction] = {}
    ends, common, _ = Vector.of([end for interval in box for end in interval])
    unit = 1 << matrix.shift
    for k, (row, bias) in enumerate(zip(matrix.rows, matrix.bias, strict=True)):
        z, part = f"z[{k}]", f"part[{k}]"
        variables |= {z: Variable(), part: Variable(0)}
        terms = {f"x[{i}]": -weight for i, weight in enumerate(row)}
        facts[f"input[{k}]"] = Constraint({z: unit, **terms}, "==", bias)
        facts[f"floor[{k}]"] = Constraint({z: 1, part: -1}, "<=")
        lower, upper = (
            bias * common + sum(w * ends[2 * i + (w * side > 0)] for i, w in enumerate(row))
            for side in (-1, 1)
        )
        if lower < 0 < upper:
            slope = Fraction(256 * upper // (upper - lower), 256)
            height = max(-slope * lower, (1 - slope) * upper) / (common * unit)
            facts[f"chord[{k}]"] = Constraint({part: 1, z: -slope}, "<=", height)
            signs[f"sign[{k}]"] = partial(_signs, k)
        else:
            facts |= _signs(k)["+" if lower >= 0 else "-"].constraints
    return System(variables, Conjunction(facts, signs))
