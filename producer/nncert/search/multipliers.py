"""From an UNSAT core to exact Farkas multipliers."""

from __future__ import annotations

import math
from collections.abc import Sequence

import flint

from nncheck.specs.constraints import Constraint


def farkas_multipliers(core: Sequence[Constraint]) -> list[int] | None:
    """Whole multipliers that add the constraints up to a contradiction.

    A minimal core has just one combination, up to a factor, in which all variables cancel.
    None means that these constraints are no minimal core.
    """
    rows = {name: None for constraint in core for name in constraint.terms}
    index = {name: row for row, name in enumerate(rows)}
    scales = [math.lcm(*(c.denominator for c in constraint.terms.values())) for constraint in core]
    matrix = flint.fmpz_mat(max(len(rows), 1), len(core))
    for column, (constraint, scale) in enumerate(zip(core, scales, strict=True)):
        for name, c in constraint.terms.items():
            matrix[index[name], column] = c.numerator * (scale // c.denominator)
    basis, nullity = matrix.nullspace()
    if nullity != 1:
        return None
    multipliers = [int(basis[row, 0]) * scale for row, scale in enumerate(scales)]
    pairs = list(zip(multipliers, core, strict=True))
    total = sum(multiplier * constraint.bound for multiplier, constraint in pairs)
    signs = [multiplier for multiplier, c in pairs if multiplier and c.relation != "=="]
    flipped = signs[0] < 0 if signs else total > 0
    sign = -1 if flipped else 1
    strict = any(multiplier and c.relation == "<" for multiplier, c in pairs)
    if any(sign * m < 0 for m in signs) or sign * total > 0 or (total == 0 and not strict):
        return None
    divisor = math.gcd(*multipliers) * sign
    return [multiplier // divisor for multiplier in multipliers]
