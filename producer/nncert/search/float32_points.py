"""From real solutions to float32 inputs that stay solutions however they are evaluated."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

from nncheck.arithmetic.float32 import is_float32, on_grid
from nncheck.claims.problems import Problem
from nncheck.models.network import Affine
from nncheck.specs.constraints import Conjunction, Constraint
from nncheck.specs.formulas import input_box, mapped, on_one_input

_PLACES = (0, 2, 6, 12)
_ROOM = (Fraction(1, 2**5), Fraction(1, 2**13), Fraction(0))


def float32_points(point: Sequence[Fraction], formula: Conjunction) -> Iterator[list[Fraction]]:
    """Near a point, and in the formula's box. On short ones a network often rounds nothing."""
    ends, seen = list(zip(*input_box(formula.constraints, len(point)), strict=True)), []

    def clipped(x: Fraction, lower: Fraction | None, upper: Fraction | None) -> Fraction:
        if lower is not None and x < lower:
            return on_grid(lower, math.ceil)
        return on_grid(upper, math.floor) if upper is not None and x > upper else x

    for places in (None, *_PLACES):
        near = (
            point if places is None else [Fraction(round(x * 2**places), 2**places) for x in point]
        )
        found = [clipped(on_grid(x), *end) for x, end in zip(near, ends, strict=True)]
        if found not in seen and all(map(is_float32, found)):
            seen.append(found)
            yield found


def real_problems(problem: Problem) -> Iterator[Problem]:
    """The same without rounding, and first with room to spare in its comparisons."""
    network, formula = problem
    layers = [x._replace(rounding=None) if isinstance(x, Affine) else x for x in network.layers]
    for room in _ROOM:

        def tighter(c: Constraint, room: Fraction = room) -> Constraint:
            if on_one_input(c) and c.relation != "<":
                return c
            return c._replace(bound=c.bound - room * max(c.bound, -c.bound, 1))

        yield Problem(network._replace(layers=layers, float32=False), mapped(formula, tighter))
