"""Evidence for a constraint: a witness, or a tree and a point for each premise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple

from nncert.search.branch_trees import MORE_BITS, USUAL_BITS, Found
from nncert.search.cases import Exhausted
from nncert.search.exact import Tree, exact_tree
from nncert.search.problems import Search, box_centre, is_tiny
from nncheck.arithmetic.decimals import exactly
from nncheck.claims.constraint import ConstraintClaim
from nncheck.errors import Imprecise
from nncheck.specs.contract_values import Formula

Witness = dict[str, Any]
_WITNESS_CASES = 100
_MOST_BITS = 256
_PLACES = (0, 1, 2, 3, 4, 6, 9, 12)


class Attempt(NamedTuple):
    evidence: dict[str, Any]
    branches: bytes = b""


class _Question:
    """Does some input meet the formula?"""

    def __init__(
        self, claim: ConstraintClaim, formula: Formula, device: str, deadline: float
    ) -> None:
        self._claim, self._formula, self._problem = claim, formula, claim.posed(formula)
        self._device, self._deadline = device, deadline
        self._known: dict[tuple[Fraction, ...], Witness | None] = {}

    def _witness(self, point: Sequence[Fraction]) -> Witness | None:
        if (key := tuple(point)) not in self._known:
            proof = self._confirmation(point)
            self._known[key] = None if proof is None else {"input": list(map(exactly, key))} | proof
        return self._known[key]

    def _confirmation(self, point: Sequence[Fraction]) -> dict[str, Tree] | None:
        with suppress(Imprecise):
            return {} if self._problem.met_at(point) else None
        network, system = self._claim.failing_at(self._formula, point)
        with suppress(Exhausted, Found):
            if is_tiny(network):
                tree = exact_tree(network, system, lambda _: None, self._deadline, _WITNESS_CASES)
                return {"proof": tree}
        return None

    def _offer(self, point: Sequence[Fraction]) -> None:
        """A float that misses a boundary often stands for a simple number that is on it."""
        for near in (point, [x.limit_denominator(10**6) for x in point]):
            if self._witness(near):
                raise Found(near)

    def _simplest(self, point: Sequence[Fraction]) -> Witness:
        for near in [*([round(x, places) for x in point] for places in _PLACES), point]:
            if witness := self._witness(near):
                return witness
        raise Exhausted

    def witness_or_tree(self, bits: int, centre_first: bool = False) -> Witness | Attempt:
        network, formula = self._problem
        try:
            if centre_first and (
                witness := self._witness(box_centre(formula, network.layers[0].size))
            ):
                return witness
            tree = Search(self._problem, self._device, self._deadline, bits, self._offer).run()
        except Found as found:
            return self._simplest(found.point)
        if isinstance(tree, bytes):
            return Attempt({"bits": bits}, tree)
        return Attempt({"bits": bits, "proof": tree})


def premise_points(claim: ConstraintClaim, device: str, deadline: float) -> list[Witness]:
    """Raises Exhausted if one is neither found nor ruled out."""
    points = []
    for formula, place in claim.clause.premises:
        found = _Question(claim, formula, device, deadline).witness_or_tree(MORE_BITS, True)
        if isinstance(found, Attempt):
            if place in claim.contract.assumed_at:
                place.fail("no input meets the assumptions, so they would prove anything")
            within = " within the assumptions" * bool(claim.contract.assumed_at)
            place.fail(f"no input{within} meets this premise, so it would prove anything")
        points.append(found)
    return points


def attempts(
    claim: ConstraintClaim, premises: list[Witness] | None, device: str, deadline: float
) -> Iterator[Attempt]:
    """If the checker's rounding undoes a tree, it gets more bits, and then the search does.

    The last attempt has no evidence.
    """
    question = _Question(claim, claim.clause.sought, device, deadline)
    with suppress(Exhausted):
        for bits in (USUAL_BITS, MORE_BITS, _MOST_BITS):
            try:
                found = question.witness_or_tree(bits)
            except Exhausted:
                if is_tiny(claim.problem.network):
                    continue  # finer cells may do
                raise
            if not isinstance(found, Attempt):
                yield Attempt({claim.witness: found})
            elif premises:
                yield found._replace(evidence={"premises": premises} | found.evidence)
                if found.branches and bits == USUAL_BITS:
                    yield found._replace(evidence={"premises": premises, "bits": MORE_BITS})
    yield Attempt({})
