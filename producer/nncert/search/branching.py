"""Branch and bound on one box: what splitting inputs and splitting neurons share."""

from __future__ import annotations

import io
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from nncert.models.bridge import choose_device, threads
from nncert.models.torch_network import Ranges, TorchNetwork
from nncert.search.attack import attack, placed
from nncert.search.bounds import BoundSearch
from nncert.search.branch_trees import USUAL_BITS, Node, exact_leaf
from nncert.search.cases import Exhausted
from nncert.search.exact import TAIL_ACTIVATIONS, Offer, exact_tree, tail
from nncert.search.goals import Goal, Leaves
from nncheck.arithmetic.vectors import Interval
from nncheck.claims.problems import Problem
from nncheck.formats.fields import Field
from nncheck.formats.msgpack import read_records
from nncheck.models.network import Activation
from nncheck.proofs.bound_steps import Steps
from nncheck.proofs.branches import Branch
from nncheck.specs.constraints import System
from nncheck.specs.formulas import input_box

FEW_INPUTS = 16
_OPEN_NUMBERS = 2**27
_SMALL_BATCH = 8
_TRIED_CASES = 32
_TRIED_ACTIVATIONS = 400
"""In a larger network a bound is at zero by chance, and one LP can take minutes."""


class _Closed(Exception):
    """The root needs no tree after all."""


class Open(NamedTuple):
    """A node that is still to be closed, with what it inherits."""

    node: Node
    parent: Open | None
    side: int
    depth: int
    state: dict[object, Tensor]

    def children(
        self, split: dict[str, object], states: Sequence[dict[object, Tensor]]
    ) -> list[Open]:
        self.node.split, self.node.children = split, [Node() for _ in states]
        me = self._replace(state={})
        return [
            Open(self.node.children[k], me, k, self.depth + 1, state)
            for k, state in enumerate(states)
        ]


def stacked(batch: Sequence[Open]) -> dict[object, Tensor]:
    return {key: torch.stack([entry.state[key] for entry in batch]) for key in batch[0].state}


def row_of(state: Mapping[object, Tensor], row: int) -> dict[object, Tensor]:
    return {key: values[row] for key, values in state.items()}


class BoxSearch(ABC):
    _ROOT_ROUNDS: ClassVar[int]

    def __init__(
        self,
        problem: Problem,
        name: str | None,
        offer: Offer,
        device: str,
        deadline: float,
        bits: int,
    ) -> None:
        """The formula is to be ruled out with each case of its disjunction `name`."""
        network, scope = self._problem = problem
        self._name, self._offer_exactly = name, offer
        self._deadline, self._bits = deadline, bits
        coarse = bits == USUAL_BITS and network.layers[0].size > FEW_INPUTS
        empty = TorchNetwork(torch.float32 if coarse else torch.float64, choose_device(device))
        self._goal = Goal(network, scope, name, empty)
        self._network = self._goal.network
        ends = input_box(scope.constraints, network.layers[0].size)
        self._box = [
            Interval(a or Fraction(0), b or Fraction(0)) for a, b in zip(*ends, strict=True)
        ]
        self._lower, self._upper = (
            empty.tensor(list(map(float, end))) for end in zip(*self._box, strict=True)
        )
        self._layers = self._network.activated_layers()
        size = float(self._network(self._lower[None]).abs().max())
        self._zeros = self._zeros_to_skip = 0
        self._spare = max(size, 1) * (2e-5 if coarse else 5e-7)
        """The margin that a leaf keeps for the checker's rounding."""

    def _require_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise Exhausted

    def _offer(self, point: Tensor) -> None:
        self._offer_exactly(placed(point, self._lower, self._upper, self._box))

    def _try_points(self, points: Tensor) -> None:
        margins = self._goal(points).amin(1)
        if margins.min() <= 0:
            self._offer(points[margins.argmin()])

    def attack(self, restarts: int = 4, steps: int = 30, seed: int = 0) -> Node:
        """Raises Found if it succeeds. With few inputs, restarts are cheap and worth much."""
        self._require_time()
        restarts *= 32 if len(self._box) <= FEW_INPUTS else 1
        with threads(1):
            point, margin = attack(self._goal, self._lower, self._upper, restarts, steps, seed)
        if margin <= 0:
            self._offer(point)
        return Node()

    def _leaf_node(self, steps: bytes, leaves: Sequence[bytes]) -> Node:
        if self._name is None:
            return Node(steps + leaves[0])
        return Node(steps, {"cases": self._name}, [Node(leaf) for leaf in leaves])

    def _root(self, rounds: int) -> tuple[BoundSearch, Leaves, Tensor]:
        bounds = BoundSearch(self._network, self._lower, self._upper, self._goal.margins)
        if bounds.deep_poly() <= self._spare:
            history = [-float("inf")] * 4
            for margin in bounds.learn(1, rounds):
                self._require_time()
                history.append(max(margin, history[-1]))
                if margin > self._spare or history[-1] - history[-5] < abs(margin) / 50:
                    break
        bounds.ranges = {i: (a.detach(), b.detach()) for i, (a, b) in bounds.ranges.items()}
        weights = self._goal.worst(bounds.ranges[self._goal.last][0])
        best = weights.argmax(1)
        leaves = Leaves(self._goal, weights[None], {})
        leaves.substitution.slopes = {
            i: s.detach()[:, best] for i, s in bounds.steps[self._goal.last].slopes.items()
        }
        return bounds, leaves, leaves.margins(bounds.ranges)[0]

    def without_splits(self) -> Node | None:
        with threads(1):
            bounds, leaves, margins = self._root(0)
        if not margins.min() > self._spare:
            return None
        return self._leaf_node(bounds.records(last=False), leaves.records(bounds.ranges, [0])[0])

    def branch_and_bound(self) -> Node:
        """Raises Found or Exhausted if there is no tree."""
        with threads(1):
            bounds, leaves, margins = self._root(self._ROOT_ROUNDS)
            steps = bounds.records(last=False)
            if margins.min() > self._spare:
                return self._leaf_node(steps, leaves.records(bounds.ranges, [0])[0])
            top = self._top = Open(Node(steps), None, 0, 0, {})
            with suppress(_Closed):
                if not self._closed_at_zero(top, float(margins.min())):
                    self._branch(top, bounds.ranges, leaves, margins)
            return top.node

    @abstractmethod
    def _branch(self, top: Open, ranges: Ranges, leaves: Leaves, margins: Tensor) -> None:
        """Grow the tree below a root that its bounds did not close."""

    def _drain(
        self, pending: list[Open], size: int, step: Callable[[list[Open]], list[Open]]
    ) -> None:
        """Depth first. Each level keeps a batch open, so batches shrink when memory runs short."""
        each = sum(values.numel() for values in pending[0].state.values())
        while pending:
            self._require_time()
            size = size if len(pending) * each < _OPEN_NUMBERS else _SMALL_BATCH
            batch, pending[-size:] = pending[-size:], []
            pending += step(batch)

    def _closed_at_zero(self, entry: Open, margin: float) -> bool:
        """Where an output is level, as a saturated one is, no split gives bounds a margin.

        So a bound at zero gets a short exact search, and after each failure more are passed over.
        """
        network = self._problem.network
        if abs(margin) > self._spare / 16 or not network.has_rational_weights():
            return False
        self._zeros += 1
        if self._zeros <= self._zeros_to_skip:
            return False
        sizes = [layer.size for layer in network.layers if isinstance(layer, Activation)]
        if self._zeros == 1 and sizes and sizes[-1] <= TAIL_ACTIVATIONS:
            with suppress(Exhausted):
                self._close_by(self._top, tail(network, self._system(self._top)), 8 * _TRIED_CASES)
                raise _Closed
        if sum(sizes) > _TRIED_ACTIVATIONS:
            return False
        with suppress(Exhausted):
            self._close_by(entry, self._system(entry), _TRIED_CASES)
            return True
        self._zeros_to_skip = 16 * self._zeros
        return False

    def _close_exactly(self, entry: Open) -> None:
        if not self._problem.network.is_rational():
            raise Exhausted
        self._close_by(entry, self._system(entry), math.inf)

    def _close_by(self, entry: Open, system: System, cases: float) -> None:
        tree = exact_tree(self._problem.network, system, self._offer_exactly, self._deadline, cases)
        entry.node.records += exact_leaf(tree)
        entry.node.split, entry.node.children = None, []

    def _system(self, entry: Open) -> System:
        """Follow the checker down to this node, for the very system that it will build."""
        path, (network, scope) = [entry], self._problem
        while path[-1].parent:
            path.append(path[-1].parent)
        branch = Branch(network, self._bits, scope)
        for above, below in zip(path[::-1], [*path[-2::-1], None], strict=True):
            data, steps, split = above.node.records, Steps(network), above.node.split or {}
            for record in read_records(io.BytesIO(data), 0, len(data), "steps"):
                steps.replay(branch.bounds(), record)
            if below:
                halves = (
                    branch.cases(split["cases"])
                    if "cases" in split
                    else branch.halves(Field(split, "").entries())
                )
                branch = halves[below.side]()
        return branch.system()
