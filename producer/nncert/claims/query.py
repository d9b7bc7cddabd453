"""Evidence for a VNN-LIB query: a satisfying input, or a tree that shows there is none."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import msgpack

from nncert.search.branch_trees import MORE_BITS, USUAL_BITS, Found, Node, exact_leaf
from nncert.search.cases import Exhausted
from nncheck.claims.query import QueryClaim
from nncheck.errors import BadInput
from nncheck.models.network import Affine
from nncheck.proofs.branches import Branch, narrows_box
from nncheck.specs.constraints import Conjunction, System, Variable
from nncheck.specs.vnnlib import input_box, reads_output

_TINY_WEIGHTS = 400
"""Up to here an exact search is done before torch could be imported."""


class Attempt(NamedTuple):
    point: Sequence[Fraction]
    """Without a tree it satisfies the query. With one it shows that the region is not empty."""
    tree: bytes = b""
    bits: int = USUAL_BITS


def _region(formula: Conjunction) -> Conjunction:
    """The formula without the comparisons that read the output."""
    regions = {
        name: {k: _region(c) for k, c in cases().items()}
        for name, cases in formula.disjunctions.items()
    }
    return Conjunction(
        {name: c for name, c in formula.constraints.items() if not reads_output(c)},
        {name: cases.copy for name, cases in regions.items()},
    )


def _region_point(claim: QueryClaim, deadline: float) -> list[Fraction]:
    size = claim.network.layers[0].size
    ends = zip(*input_box(claim.query.formula.constraints, size), strict=True)
    point = [
        (a + b) / 2 if a is not None and b is not None else a or b or Fraction(0) for a, b in ends
    ]
    if claim.in_region(point):
        return point
    variables = {f"X_{index}": Variable() for index in range(size)}
    try:
        exact_leaf(System(variables, _region(claim.query.formula)), size, deadline)
    except Found as found:
        return list(found.point)
    raise BadInput(f"{claim.query.source}: the input region is empty")


class _Search:
    """Splits the formula's disjunctions until a box with few alternatives is left."""

    def __init__(self, claim: QueryClaim, device: str, deadline: float, bits: int) -> None:
        self._claim, self._device, self._deadline, self._bits = claim, device, deadline, bits
        self._network, self._size = claim.network, claim.network.layers[0].size
        layers = [layer for layer in self._network.layers if isinstance(layer, Affine)]
        weights = sum(len(row[0]) for layer in layers for _, m in layer.terms for row in m.rows)
        self._tiny = weights <= _TINY_WEIGHTS and self._network.is_rational()

    def tree(self, scope: Conjunction, attacks_only: bool = False) -> Node:
        if time.monotonic() > self._deadline:
            raise Exhausted
        lower, upper = input_box(scope.constraints, self._size)
        for index, (a, b) in enumerate(zip(lower, upper, strict=True)):
            if a is not None and b is not None and a > b:
                return Node(msgpack.packb({"empty": index}))
        bounded = None not in (*lower, *upper)
        cases = {name: list(labelled().values()) for name, labelled in scope.disjunctions.items()}
        boxes = [name for name in cases if any(map(narrows_box, cases[name]))]
        if self._tiny or not (bounded or cases):
            if not self._network.is_rational():
                raise Exhausted
            system = Branch(self._network, self._bits, scope).system()
            return Node(exact_leaf(system, self._size, self._deadline))
        nested = [name for name in cases if any(case.disjunctions for case in cases[name])]
        if bounded and not boxes:
            from nncert.search.branching import FEW_INPUTS
            from nncert.search.input_splits import InputSearch
            from nncert.search.neuron_splits import NeuronSearch

            kind = InputSearch if self._size <= FEW_INPUTS else NeuronSearch
            flat: list[str | None] = [name for name in cases if name not in nested]
            for name in flat or [None]:
                search = kind(self._claim, scope, name, self._device, self._deadline, self._bits)
                if len(cases) <= 1 and not nested:
                    return search.attack() if attacks_only else search.branch_and_bound()
                if not attacks_only and (node := search.without_splits()):
                    return node
        name = [*boxes, *nested, *cases][0]
        rest = Conjunction(
            scope.constraints, {n: d for n, d in scope.disjunctions.items() if n != name}
        )
        children = [self.tree(rest.extended(case), attacks_only) for case in cases[name]]
        return Node(b"", {"cases": name}, children)

    def run(self) -> bytes:
        formula = self._claim.query.formula
        if not self._tiny and len(formula.disjunctions) <= 2:
            self.tree(formula, attacks_only=True)  # an easy box must not wait for a hard one
        return self.tree(formula).serialised()


def attempts(claim: QueryClaim, device: str, deadline: float = math.inf) -> Iterator[Attempt]:
    """If the checker's rounding undoes a tree, it gets more bits, and then the search does."""
    point = _region_point(claim, deadline)
    try:
        tree = _Search(claim, device, deadline, USUAL_BITS).run()
        yield Attempt(point, tree)
        yield Attempt(point, tree, MORE_BITS)
        yield Attempt(point, _Search(claim, device, deadline, MORE_BITS).run(), MORE_BITS)
    except Found as found:
        yield Attempt(found.point)
