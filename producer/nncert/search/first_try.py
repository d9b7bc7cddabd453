"""DeepPoly with the checker's own bounds. On a small network it is done before torch could load."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgpack

from nncert.search.branch_trees import Node
from nncheck import limits
from nncheck.arithmetic.curves import HINT_STEPS
from nncheck.errors import Imprecise, Rejected
from nncheck.formats.fields import Field
from nncheck.models.network import Affine, Network, Rectifier, Smooth
from nncheck.proofs.bound_steps import Steps
from nncheck.proofs.bounds import Bounds
from nncheck.proofs.branches import MULTIPLIER_UNIT, Branch, narrows_box
from nncheck.specs.formulas import reads_output

_CONNECTIONS = 300_000
_WORK = 10**8
"""Bounds times the connections below them, which is about a third of a second."""
_COMPARISONS = 32


class TooHard(Exception):
    """It is a job for the search in torch."""


def _size(layers: Sequence[object]) -> int:
    return sum(
        x.connections() + limits.ELEMENT_COST * x.size for x in layers if isinstance(x, Affine)
    )


def is_small(network: Network) -> bool:
    layers = network.layers
    return _size(layers) <= _CONNECTIONS and not any(isinstance(x, Smooth) for x in layers)


class DeepPoly:
    """It bounds every neuron whose sign is open. `records` has the steps that do so."""

    def __init__(self, network: Network, bounds: Bounds) -> None:
        self._layers, self._bounds, self._steps = network.layers, bounds, Steps(network)
        self._slopes: dict[int, tuple[list[int], bytes]] = {}
        self._work, self.records = 0, b""
        for index, layer in enumerate(self._layers):
            if isinstance(layer, Rectifier):
                unstable = self._unstable(layer.source)
                if unstable and self._slopes:  # before any relaxation, intervals lose little
                    self.tighten(layer.source, list(unstable), list(unstable))
                if unstable := self._unstable(layer.source):
                    self._slopes[index] = list(unstable), bytes(unstable.values())

    def _unstable(self, index: int) -> dict[int, int]:
        """With the slope that leaves the least area."""
        ranges = enumerate(self._bounds.intervals(index))
        return {
            j: HINT_STEPS * (upper > -lower) for j, (lower, upper) in ranges if lower < 0 < upper
        }

    def hints(self, target: int, forms: int) -> list[dict[str, Any]]:
        self._work += forms * _size(self._layers[: target + 1])
        if self._work > _WORK or forms * max(x.size for x in self._layers) > limits.STEP_NUMBERS:
            raise TooHard
        return [
            {"layer": index, "neurons": neurons, "slopes": slopes * forms}
            for index, (neurons, slopes) in self._slopes.items()
            if index <= target
        ]

    def tighten(self, index: int, lower: list[int], upper: list[int]) -> None:
        hints = self.hints(index, len(lower) + len(upper))
        step = {"layer": index, "lower": lower, "upper": upper, "hints": hints}
        self._steps.replay(self._bounds, Field(step, "step"))
        self.records += msgpack.packb(step)


def positive_outputs(network: Network, bounds: Bounds) -> bytes | None:
    """The steps that show the last layer to be positive."""
    last = len(network.layers) - 1
    with suppress(TooHard, Imprecise):
        search = DeepPoly(network, bounds)
        search.tighten(last, list(range(network.layers[last].size)), [])
        if min(lower for lower, _ in bounds.intervals(last)) > 0:
            return search.records
    return None


def _leaf(search: DeepPoly, branch: Branch, last: int) -> Node:
    """One comparison that cannot hold."""
    names = [name for name, row in branch.scope.constraints.items() if reads_output(row)]
    for name in names[:_COMPARISONS]:
        leaf = {
            "constraints": {name: MULTIPLIER_UNIT},
            "neurons": [],
            "hints": search.hints(last, 1),
        }
        with suppress(Rejected):
            branch.require_contradiction(Field(leaf, "leaf").entries())
            return Node(msgpack.packb(leaf))
    raise TooHard


def tree_without_splits(network: Network, root: Branch) -> bytes | None:
    """For a formula with one box, and at most one disjunction."""
    disjunctions, last = root.scope.disjunctions, len(network.layers) - 1
    cases = [case for labelled in disjunctions.values() for case in labelled().values()]
    if len(disjunctions) > 1 or len(cases) > _COMPARISONS or any(map(narrows_box, cases)):
        return None
    with suppress(TooHard, Imprecise, Rejected):
        search = DeepPoly(network, root.bounds())
        for name in disjunctions:
            leaves = [_leaf(search, later(), last) for later in root.cases(name)]
            return Node(search.records, {"cases": name}, leaves).serialised()
        return search.records + _leaf(search, root, last).records
    return None
