"""Evidence for a VNN-LIB query: a satisfying input, or a tree that shows there is none."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from nncert.search.branch_trees import MORE_BITS, USUAL_BITS, Found, exact_leaf
from nncert.search.cases import Exhausted
from nncert.search.float32_points import float32_points, real_problems
from nncert.search.problems import Search, box_centre
from nncheck.claims.problems import Problem
from nncheck.claims.query import QueryClaim
from nncheck.errors import BadInput, Imprecise
from nncheck.specs.formulas import mapped, reads_output


class Attempt(NamedTuple):
    point: Sequence[Fraction]
    """Without a tree it satisfies the query. With one it shows that the region is not empty."""
    tree: bytes = b""
    bits: int = USUAL_BITS


def _region_point(claim: QueryClaim) -> list[Fraction]:
    size = claim.network.layers[0].size
    formula = claim.query.formula

    def near(point: list[Fraction]) -> list[Fraction] | None:
        points = float32_points(point, formula) if claim.network.float32 else [point]
        return next(filter(claim.in_region, points), None)

    if found := near(box_centre(formula, size)):
        return found
    from nncert.search.solver import Solver

    region = Problem(claim.network, mapped(formula, lambda c: None if reads_output(c) else c))
    for _, inner in real_problems(region) if claim.network.float32 else [region]:
        answer = Solver().decide(inner)
        if isinstance(answer, dict) and (
            found := near([answer.get(f"X_{index}", Fraction(0)) for index in range(size)])
        ):
            return found
    if not isinstance(answer, dict):
        raise BadInput(f"{claim.query.source}: the input region is empty")
    raise Exhausted  # it may hold no float32 point


def attempts(claim: QueryClaim, device: str, deadline: float = math.inf) -> Iterator[Attempt]:
    """If the checker's rounding undoes a tree, it gets more bits, and then the search does."""

    def search(bits: int) -> bytes:
        found = Search(claim.problem, device, deadline, bits).run()
        return found if isinstance(found, bytes) else exact_leaf(found)

    point = _region_point(claim)
    try:
        tree = search(USUAL_BITS)
        yield Attempt(point, tree)
        yield Attempt(point, tree, MORE_BITS)
        yield Attempt(point, search(MORE_BITS), MORE_BITS)
    except Found as found:
        yield Attempt(found.point)
    except Imprecise:
        raise Exhausted from None
