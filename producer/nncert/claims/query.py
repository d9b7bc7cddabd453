"""Evidence for a VNN-LIB query: a satisfying input, or a tree that shows there is none."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from nncert.search.branch_trees import MORE_BITS, USUAL_BITS, Found, exact_leaf
from nncert.search.problems import Search, box_centre
from nncheck.claims.query import QueryClaim
from nncheck.errors import BadInput
from nncheck.specs.formulas import mapped, reads_output


class Attempt(NamedTuple):
    point: Sequence[Fraction]
    """Without a tree it satisfies the query. With one it shows that the region is not empty."""
    tree: bytes = b""
    bits: int = USUAL_BITS


def _region_point(claim: QueryClaim) -> list[Fraction]:
    size = claim.network.layers[0].size
    if claim.in_region(point := box_centre(claim.query.formula, size)):
        return point
    from nncert.search.solver import Solver

    answer = Solver().decide(mapped(claim.query.formula, lambda c: None if reads_output(c) else c))
    if not isinstance(answer, dict):
        raise BadInput(f"{claim.query.source}: the input region is empty")
    return [answer.get(f"X_{index}", Fraction(0)) for index in range(size)]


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
