"""Branch and bound on one box, in batches: on inputs if there are few, and else on neurons."""

from __future__ import annotations

import io
import os
import time
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import torch
from torch import Tensor

from nncert.models.bridge import choose_device, threads
from nncert.models.torch_network import TorchNetwork
from nncert.search.adam import Adam, Parameter
from nncert.search.attack import attack, placed
from nncert.search.back_substitution import Range, Substitution
from nncert.search.bounds import BoundSearch
from nncert.search.branch_trees import USUAL_BITS, Found, Node, exact_leaf
from nncert.search.cases import Exhausted
from nncert.search.goals import Goal, Leaves
from nncheck.arithmetic.vectors import Interval
from nncheck.claims.query import QueryClaim
from nncheck.errors import Imprecise
from nncheck.formats.fields import Field
from nncheck.formats.msgpack import read_records
from nncheck.models.network import Rectifier
from nncheck.proofs.bound_steps import Steps
from nncheck.proofs.branches import Branch
from nncheck.specs.constraints import Conjunction
from nncheck.specs.vnnlib import input_box

_FEW_INPUTS = 16
_INPUT_ROUNDS = int(os.environ.get("IR", 5))
_NEURON_ROUNDS = int(os.environ.get("NR", 12))
_TRIED_NEURONS = int(os.environ.get("TN", 3))
_DEEPEST = 20
"""Halvings for each input, after which floats can tell no more."""


class _Open(NamedTuple):
    """A node that is still to be closed, with what it inherits."""

    node: Node
    parent: _Open | None
    side: int
    depth: int
    state: dict[object, Tensor]

    def children(
        self, split: dict[str, object], states: Sequence[dict[object, Tensor]]
    ) -> list[_Open]:
        self.node.split, self.node.children = split, [Node() for _ in states]
        me = self._replace(state={})
        return [
            _Open(self.node.children[k], me, k, self.depth + 1, state)
            for k, state in enumerate(states)
        ]


def _stacked(batch: Sequence[_Open]) -> dict[object, Tensor]:
    return {key: torch.stack([entry.state[key] for entry in batch]) for key in batch[0].state}


def _rows(state: Mapping[object, Tensor], row: int) -> dict[object, Tensor]:
    return {key: values[row] for key, values in state.items()}


class BoxSearch:
    def __init__(
        self,
        claim: QueryClaim,
        scope: Conjunction,
        name: str | None,
        device: str,
        deadline: float,
        bits: int,
    ) -> None:
        """The scope's constraints are to be ruled out together with each case of the disjunction `name`."""
        self._claim, self._scope, self._name, self._deadline, self._bits = (
            claim,
            scope,
            name,
            deadline,
            bits,
        )
        coarse = bits == USUAL_BITS
        empty = TorchNetwork(torch.float32 if coarse else torch.float64, choose_device(device))
        self._goal = Goal(claim.network, scope, name, empty)
        self._network = self._goal.network
        ends = input_box(scope.constraints, claim.network.layers[0].size)
        self._box = [
            Interval(a or Fraction(0), b or Fraction(0)) for a, b in zip(*ends, strict=True)
        ]
        self._lower, self._upper = (
            empty.tensor(list(map(float, end))) for end in zip(*self._box, strict=True)
        )
        self._layers = self._network.activated_layers()
        size = float(self._network(self._lower[None]).abs().max())
        self._spare = max(size, 1) * (2e-5 if coarse else 1e-6)
        """The margin that a leaf keeps for the checker's rounding."""

    def _require_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise Exhausted

    def _offer(self, point: Tensor) -> None:
        exact = placed(point, self._lower, self._upper, self._box)
        try:
            if self._claim.violation(exact):
                raise Found(exact)
        except Imprecise:
            return

    def _try_points(self, points: Tensor) -> None:
        margins = self._goal(points).amin(1)
        if margins.min() <= 0:
            self._offer(points[margins.argmin()])

    def attack(self, restarts: int = 4, steps: int = 30, seed: int = 0) -> Node:
        """Raises Found if it succeeds. With few inputs, restarts are cheap and worth much."""
        self._require_time()
        restarts *= 32 if len(self._box) <= _FEW_INPUTS else 1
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
        failures = torch.where(self._goal.members, bounds.ranges[self._goal.last][0], -torch.inf)
        best, members = failures.argmax(1), self._goal.members
        weights = (torch.zeros_like(failures).scatter(1, best[:, None], 1) + 1e-6) * members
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
        few = len(self._box) <= _FEW_INPUTS
        with threads(1):
            bounds, leaves, margins = self._root(1 if few else 40)
            steps, closing = bounds.records(last=False), leaves.records(bounds.ranges, [0])[0]
            top = _Open(Node(steps), None, 0, 0, {})
            if margins.min() > self._spare:
                return self._leaf_node(steps, closing)
            if few:
                state: dict[object, Tensor] = {
                    i: torch.stack(bounds.ranges[i]) for i in [0, *self._layers]
                }
                self._drain([top._replace(state=state)], 128, self._split_inputs)
                return top.node
            self.attack(restarts=12, steps=100, seed=1)
            self._ranges = bounds.ranges
            roots = (
                top.children({"cases": self._name}, [{} for _ in closing]) if self._name else [top]
            )
            neurons = sum(self._network.layers[index].size for index in self._layers)
            for case in margins.argsort().tolist():
                if margins[case] > self._spare:
                    roots[case].node.records += closing[case]
                    continue
                state = {"weights": leaves.weights[0, case, None]}
                state |= {
                    ("slopes", i): s[0, case, None] for i, s in leaves.substitution.slopes.items()
                }
                for index in self._layers:
                    zeros = torch.zeros_like(bounds.ranges[index][0])
                    state |= {("signs", index): zeros, ("multipliers", index): zeros[None]}
                size = min(max(2**19 // (neurons + 1), 16), 256)
                self._drain([roots[case]._replace(state=state)], size, self._split_neurons)
            return top.node

    def _drain(
        self, pending: list[_Open], size: int, step: Callable[[list[_Open]], list[_Open]]
    ) -> None:
        """Depth first, so that few nodes are open at once."""
        while pending:
            self._require_time()
            batch, pending[-size:] = pending[-size:], []
            pending += step(batch)

    def _close_exactly(self, entry: _Open) -> None:
        """Follow the checker down to this node, for the very system that it will build."""
        if not self._claim.network.is_rational():
            raise Exhausted
        path, network = [entry], self._claim.network
        while path[-1].parent:
            path.append(path[-1].parent)
        branch = Branch(network, self._bits, self._scope)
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
                branch = halves[below.side]
        entry.node.records += exact_leaf(branch.system(), len(self._box), self._deadline)

    def _split_inputs(self, batch: list[_Open]) -> list[_Open]:
        """Each box gets new bounds for its unstable neurons, and learns all slopes together."""
        state, count = _stacked(batch), len(batch)
        box = state[0].clone().requires_grad_()
        leaves = Leaves(
            self._goal, self._goal.members.to(box).expand(count, -1, -1).clone(), {}, learning=True
        )
        steps: dict[int, Substitution] = {}
        closed, optimizer = torch.zeros(count, dtype=torch.bool, device=box.device), None

        def steps_of(rows: list[int]) -> dict[int, bytes]:
            found = dict.fromkeys(rows, b"")
            for step in steps.values():
                for row, record in step.records(ranges, rows):
                    found[row] += record
            return found

        for left in reversed(range(_INPUT_ROUNDS)):
            ranges: dict[int, Range] = {0: (box[:, 0], box[:, 1])}
            for index in filter(None, self._layers):
                lower, upper = ranges[index] = state[index][:, 0], state[index][:, 1]
                unstable = self._network.unstable(index, lower, upper) & (
                    batch[0].parent is not None
                )
                if optimizer is None and unstable.any():
                    steps[index] = Substitution(
                        self._network, index, unstable[:, None].expand(-1, 2, -1), learning=True
                    )
                if index in steps:
                    ranges[index] = steps[index].tightened(ranges)
            margins = leaves.margins(ranges)
            rows = ((margins.amin(1) > self._spare) & ~closed).nonzero()[:, 0].tolist()
            if rows:
                closed[rows] = True
                for (row, data), ends in zip(
                    steps_of(rows).items(), leaves.records(ranges, rows), strict=True
                ):
                    node, done = batch[row].node, self._leaf_node(data, ends)
                    node.records, node.split, node.children = (
                        node.records + done.records,
                        done.split,
                        done.children,
                    )
            if closed.all():
                return []
            loss = -margins.clamp(max=self._spare * 2).sum()
            if not left:
                break
            if optimizer is None:
                slopes = [Parameter(s) for step in steps.values() for s in step.slopes.values()]
                optimizer = Adam(
                    [p._replace(rate=p.rate * 2) for p in slopes + leaves.parameters(0)], 0.8
                )
            optimizer.descend(loss)

        (gradient,) = torch.autograd.grad(loss, box)
        lower, upper = box.detach().unbind(1)
        worst = leaves.seen[0][torch.arange(count), margins.argmin(1)]
        self._try_points(torch.cat([(lower + upper) / 2, torch.where(worst > 0, lower, upper)]))
        scores = (gradient.abs().sum(1) + 1e-12) * (upper - lower)
        inherited: dict[object, Tensor] = {
            i: torch.stack(ends, 1).detach() for i, ends in ranges.items()
        }
        children, rows = [], (~closed).nonzero()[:, 0]
        for row, data in steps_of(
            rows[margins.amin(1)[rows].argsort(descending=True)].tolist()
        ).items():
            entry, axis = batch[row], int(scores[row].argmax())
            entry.node.records += data
            middle = (lower[row, axis] + upper[row, axis]) / 2
            if (
                entry.depth >= _DEEPEST * len(self._box)
                or not lower[row, axis] < middle < upper[row, axis]
            ):
                self._close_exactly(entry)
                continue
            states = [_rows(inherited, row) for _ in range(2)]
            for half, end in zip(states, (1, 0), strict=True):
                half[0] = half[0].clone()
                half[0][end, axis] = middle
            children += entry.children(
                {"split": [0, axis], "at": str(Fraction(float(middle)))}, states
            )
        return children

    def _leaves_of(self, state: Mapping[object, Tensor]) -> tuple[Leaves, dict[int, Range]]:
        signs = {index: state["signs", index] for index in self._layers}
        ranges = {0: self._ranges[0]}
        for index, sign in signs.items():
            lower, upper = self._ranges[index]
            ranges[index] = torch.where(sign > 0, 0, lower), torch.where(sign < 0, 0, upper)
        leaves = Leaves(self._goal, state["weights"], signs)
        leaves.multipliers = {index: state["multipliers", index] for index in signs}
        leaves.substitution.slopes = {
            k[1]: v for k, v in state.items() if isinstance(k, tuple) and k[0] == "slopes"
        }
        return leaves, ranges

    def _split_neurons(self, batch: list[_Open]) -> list[_Open]:
        """The root's bounds stay, and each node learns its slopes and a multiplier for each split."""
        state, count = _stacked(batch), len(batch)
        leaves, ranges = self._leaves_of(state)
        with torch.no_grad():
            leaves.margins(ranges)
        typical = max(
            (float(leaves.seen[index].abs().amax(2).mean()) for index in self._layers), default=0
        )
        optimizer = Adam(leaves.parameters(typical * float(os.environ.get("BR", 0.1))), 0.9)
        best = {key: values.detach().clone() for key, values in state.items()}
        margins = torch.full([count], -torch.inf).to(self._lower)
        for left in reversed(range(_NEURON_ROUNDS)):
            found = leaves.margins(ranges)[:, 0]
            better = found.detach() > margins
            margins = torch.where(better, found.detach(), margins)
            for key, values in state.items():
                if values.requires_grad:
                    best[key][better] = values.detach()[better]
            if not left or margins.min() > self._spare:
                break
            optimizer.descend(-found.sum())
        leaves, ranges = self._leaves_of(best)
        rows = (margins > self._spare).nonzero()[:, 0].tolist()
        for row, (record,) in zip(rows, leaves.records(ranges, rows), strict=True):
            batch[row].node.records += record
        order = margins.argsort(descending=True)[len(rows) :]
        if not len(order):
            return []
        best, children = {key: values[order] for key, values in best.items()}, []
        for place, (row, choice) in enumerate(
            zip(order.tolist(), self._choose_neurons(best), strict=True)
        ):
            if choice is None:
                self._close_exactly(batch[row])
                continue
            states = [_rows(best, place) for _ in range(2)]
            for half, sign in zip(states, (-1, 1), strict=True):
                half["signs", choice[0]] = half["signs", choice[0]].clone()
                half["signs", choice[0]][choice[1]] = sign
            children += batch[row].children({"split": list(choice), "at": "0"}, states)
        return children

    def _choose_neurons(self, state: dict[object, Tensor]) -> list[tuple[int, int] | None]:
        """Try the neurons whose chords cost the most, and take the one with the best children."""
        leaves, ranges = self._leaves_of(state)
        before = leaves.margins(ranges)[:, 0]
        self._try_points(torch.where(leaves.seen[0][:, 0] > 0, self._lower, self._upper))
        costs = {index: torch.zeros_like(state["signs", index]) for index in self._layers}
        for index, layer in enumerate(self._network.layers):
            if isinstance(layer, Rectifier):
                (lower, upper), form = (
                    ranges[layer.source],
                    leaves.seen[index][:, 0] * float(1 - layer.slope),
                )
                height = (-lower).relu() * upper.relu() / (upper - lower).clamp(min=1e-30)
                costs[layer.source] += height * ((-form).relu() + 0.01 * form.abs() + 1e-20)
        if not costs:
            return [None] * len(before)
        scores, sizes = (
            torch.cat(list(costs.values()), 1),
            [cost.shape[1] for cost in costs.values()],
        )
        top = scores.topk(min(_TRIED_NEURONS, scores.shape[1]))
        signs, gains = torch.cat([state["signs", index] for index in self._layers], 1), []
        for places in top.indices.T:
            halves = []
            for sign in (-1, 1):
                parts = signs.scatter(1, places[:, None], sign).split(sizes, 1)  # type: ignore[no-untyped-call]
                tried, narrowed = self._leaves_of(
                    state | {("signs", i): s for i, s in zip(self._layers, parts, strict=True)}
                )
                halves.append((tried.margins(narrowed)[:, 0] - before).clamp(min=0))
            gains.append(torch.minimum(*halves) + 0.2 * torch.maximum(*halves))
        ranked = torch.where(top.values > 0, torch.stack(gains, 1) + 0.05 * top.values, -1)
        chosen = top.indices.gather(1, ranked.argmax(1, keepdim=True))[:, 0].tolist()
        names = [
            (index, neuron)
            for index, size in zip(self._layers, sizes, strict=True)
            for neuron in range(size)
        ]
        return [
            names[p] if any_ else None
            for p, any_ in zip(chosen, (top.values[:, 0] > 0).tolist(), strict=True)
        ]
