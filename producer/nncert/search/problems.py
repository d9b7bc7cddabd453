"""The search for an input that meets a formula, or for a tree that shows there is none."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction

import msgpack

from nncert.search.branch_trees import Found, Node, exact_leaf
from nncert.search.cases import Exhausted
from nncert.search.exact import Offer, Tree, exact_tree
from nncert.search.first_try import is_small, tree_without_splits
from nncert.search.float32_points import float32_points, real_problems
from nncheck.claims.problems import Problem
from nncheck.errors import Imprecise
from nncheck.models.network import Affine, Network
from nncheck.proofs.branches import Branch, narrows_box
from nncheck.specs.constraints import Conjunction
from nncheck.specs.formulas import input_box

_TINY_WEIGHTS = 400
_TINY_CASES = 400
"""Up to here an exact search is done before torch could be imported."""


def is_tiny(network: Network) -> bool:
    weights = sum(layer.connections() for layer in network.layers if isinstance(layer, Affine))
    return weights <= _TINY_WEIGHTS and network.has_rational_weights()


def box_centre(formula: Conjunction, size: int) -> list[Fraction]:
    ends = zip(*input_box(formula.constraints, size), strict=True)
    return [
        (a + b) / 2 if a is not None and b is not None else a or b or Fraction(0) for a, b in ends
    ]


def hull(formula: Conjunction, size: int) -> tuple[list[Fraction | None], list[Fraction | None]]:
    """A box around all the boxes that splitting its disjunctions leads to. None is unbounded."""
    box = input_box(formula.constraints, size)
    for cases in formula.disjunctions.values():
        boxes = [hull(case, size) for case in cases().values()]
        for side, (outer, inner) in enumerate(((min, max), (max, min))):
            for i, ends in enumerate(zip(*(other[side] for other in boxes), strict=True)):
                if None not in ends:
                    box[side][i] = inner(
                        end for end in (outer(ends), box[side][i]) if end is not None
                    )
    return box


class Search:
    """Splits the formula's disjunctions until a box with few alternatives is left."""

    def __init__(
        self, problem: Problem, device: str, deadline: float, bits: int, offer: Offer | None = None
    ) -> None:
        self._problem, self._device, self._deadline, self._bits = problem, device, deadline, bits
        self._network, self._size = problem.network, problem.network.layers[0].size
        self._offer = offer or self._offer_by_enclosures

    def _offer_by_enclosures(self, point: Sequence[Fraction]) -> None:
        float32 = self._network.float32
        for near in float32_points(point, self._problem.formula) if float32 else [point]:
            with suppress(Imprecise):
                if self._problem.met_at(near):
                    raise Found(near)

    def _exact(self, scope: Conjunction, cases: float = math.inf) -> Tree:
        if not (self._network.is_rational() or is_tiny(self._network)):
            raise Exhausted
        try:
            system = Branch(self._network, self._bits, scope).system()
        except Imprecise:  # float32 may overflow
            raise Exhausted from None
        return exact_tree(self._network, system, self._offer, self._deadline, cases)

    def _tree(self, scope: Conjunction, attacks_only: bool = False) -> Node:
        if time.monotonic() > self._deadline:
            raise Exhausted
        lower, upper = input_box(scope.constraints, self._size)
        for index, (a, b) in enumerate(zip(lower, upper, strict=True)):
            if a is not None and b is not None and a > b:
                return Node(msgpack.packb({"empty": index}))
        bounded = None not in (*lower, *upper)
        cases = {name: list(labelled().values()) for name, labelled in scope.disjunctions.items()}
        boxes = [name for name in cases if any(map(narrows_box, cases[name]))]
        if not (bounded or cases):
            return Node() if attacks_only else Node(exact_leaf(self._exact(scope)))
        nested = [name for name in cases if any(case.disjunctions for case in cases[name])]
        if bounded and not boxes:
            from nncert.search.branching import FEW_INPUTS
            from nncert.search.input_splits import InputSearch
            from nncert.search.neuron_splits import NeuronSearch

            kind = InputSearch if self._size <= FEW_INPUTS else NeuronSearch
            flat: list[str | None] = [name for name in cases if name not in nested]
            for name in flat or [None]:
                part = Problem(self._network, scope)
                search = kind(part, name, self._offer, self._device, self._deadline, self._bits)
                if len(cases) <= 1 and not nested:
                    return search.attack() if attacks_only else search.branch_and_bound()
                if not attacks_only and (node := search.without_splits()):
                    return node
        name = [*boxes, *nested, *cases][0]
        rest = Conjunction(
            scope.constraints, {n: d for n, d in scope.disjunctions.items() if n != name}
        )
        children = [self._tree(rest.extended(case), attacks_only) for case in cases[name]]
        return Node(b"", {"cases": name}, children)

    def run(self) -> Tree | bytes:
        """One exact tree, or branches for a bulk file. Raises Found or Exhausted."""
        formula = self._problem.formula
        if time.monotonic() > self._deadline:
            raise Exhausted
        if is_tiny(self._network):
            unbounded = any(None in ends for ends in hull(formula, self._size))
            with suppress(Exhausted):
                return self._exact(formula, math.inf if unbounded else _TINY_CASES)
            for real in real_problems(self._problem) if self._network.float32 else ():
                search = Search(real, self._device, self._deadline, self._bits, self._offer)
                with suppress(Exhausted):
                    search._exact(real.formula, _TINY_CASES)
            if unbounded:
                raise Exhausted
        if is_small(self._network):
            self._offer(box_centre(formula, self._size))
            root = Branch(self._network, self._bits, formula)
            if tree := tree_without_splits(self._network, root):
                return tree
        if len(formula.disjunctions) <= 2:
            self._tree(formula, attacks_only=True)  # an easy box must not wait for a hard one
        return self._tree(formula).serialised()
