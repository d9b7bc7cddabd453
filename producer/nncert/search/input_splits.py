"""Branch and bound on the inputs, for networks that have few."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

import torch
from torch import Tensor

from nncert.models.torch_network import Range, Ranges
from nncert.search.adam import Adam, Parameter
from nncert.search.back_substitution import Substitution
from nncert.search.branching import BoxSearch, Open, row_of, stacked
from nncert.search.goals import Leaves

_ROUNDS = 6
_BATCH = 128
_DEEPEST = 20
"""Halvings for each input, after which a box goes to the exact search."""

Steps = dict[int, Substitution]


def _records(steps: Steps, ranges: Ranges, rows: Sequence[int]) -> dict[int, bytes]:
    found = dict.fromkeys(rows, b"")
    for step in steps.values():
        for row, record in step.records(ranges, rows):
            found[row] += record
    return found


class InputSearch(BoxSearch):
    _ROOT_ROUNDS = 1

    def _branch(self, top: Open, ranges: Ranges, leaves: Leaves, margins: Tensor) -> None:
        state: dict[object, Tensor] = {i: torch.stack(ranges[i]) for i in [0, *self._layers]}
        state["weights"] = leaves.weights[0]
        self._drain([top._replace(state=state)], _BATCH, self._split)

    def _tightened(self, inherited: Ranges, steps: Steps, choose: bool) -> dict[int, Range]:
        """If `choose`, there is first a step for each layer's neurons that are still unstable."""
        ranges = dict(inherited)
        for index in filter(None, self._layers):
            if choose and (unstable := self._network.unstable(index, *ranges[index])).any():
                wanted = unstable[:, None].expand(-1, 2, -1)
                steps[index] = Substitution(self._network, index, wanted, learning=True)
            if index in steps:
                ranges[index] = steps[index].tightened(ranges)
        return ranges

    @torch.no_grad()
    def _close(
        self,
        batch: list[Open],
        waiting: Tensor,
        leaves: Leaves,
        steps: Steps,
        inherited: Ranges,
        ranges: Ranges,
    ) -> None:
        """Write leaves for these boxes, if it can without the last steps, which cost the most."""
        for count in range(len(steps) + 1):
            kept = dict(list(steps.items())[:count])
            trimmed = {**inherited, **{index: ranges[index] for index in kept}}
            closing = (
                waiting & (leaves.margins(trimmed).amin(1) > self._spare)
                if count < len(steps)
                else waiting
            )
            waiting, rows = waiting & ~closing, closing.nonzero()[:, 0].tolist()
            if rows:
                ends = leaves.records(trimmed, rows)
                for (row, data), end in zip(
                    _records(kept, trimmed, rows).items(), ends, strict=True
                ):
                    node, done = batch[row].node, self._leaf_node(data, end)
                    node.records += done.records
                    node.split, node.children = done.split, done.children

    def _split(self, batch: list[Open]) -> list[Open]:
        """Each box gets new bounds for its unstable neurons, and learns all slopes together."""
        state = stacked(batch)
        box = state[0] = state[0].clone().requires_grad_()
        weights = (state["weights"] + self._goal.worst(self._network(box.detach().mean(1)))) / 2
        leaves, steps, optimizer = Leaves(self._goal, weights, {}, learning=True), Steps(), None
        closed = torch.zeros(len(batch), dtype=torch.bool, device=box.device)
        for left in reversed(range(_ROUNDS)):
            inherited = {i: (state[i][:, 0], state[i][:, 1]) for i in [0, *self._layers]}
            choose = optimizer is None and batch[0].parent is not None  # the root has its steps
            ranges = self._tightened(inherited, steps, choose)
            margins = leaves.margins(ranges)
            worst = leaves.seen[0][torch.arange(len(batch)), margins.argmin(1)]
            closing = (margins.amin(1) > self._spare) & ~closed
            if closing.any():
                self._close(batch, closing, leaves, steps, inherited, ranges)
            if (closed := closed | closing).all():
                return []
            loss = -margins.clamp(max=self._spare * 2).sum()
            if left:
                slopes = [Parameter(s) for step in steps.values() for s in step.slopes.values()]
                doubled = [p._replace(rate=p.rate * 2) for p in slopes + leaves.parameters(0)]
                optimizer = optimizer or Adam(doubled, 0.8)
                optimizer.descend(loss)

        (gradient,) = torch.autograd.grad(loss, box)
        lower, upper = box.detach().unbind(1)
        self._try_points(torch.cat([(lower + upper) / 2, torch.where(worst > 0, lower, upper)]))
        axes = ((gradient.abs().sum(1) + 1e-12) * (upper - lower)).argmax(1).tolist()
        state = {index: torch.stack(ends, 1).detach() for index, ends in ranges.items()}
        state["weights"] = leaves.shares().detach()
        order = [
            row for row in margins.amin(1).argsort(descending=True).tolist() if not closed[row]
        ]
        children, least = [], margins.amin(1).tolist()
        for row, data in _records(steps, ranges, order).items():
            batch[row].node.records += data
            if not self._closed_at_zero(batch[row], least[row]):
                children += self._halves(batch[row], row_of(state, row), axes[row])
        return children

    def _halves(self, entry: Open, state: dict[object, Tensor], axis: int) -> list[Open]:
        lower, upper = state[0][:, axis].tolist()
        middle = (lower + upper) / 2
        if entry.depth >= _DEEPEST * len(self._box) or not lower < middle < upper:
            self._close_exactly(entry)
            return []
        halves = [state | {0: state[0].clone()} for _ in range(2)]
        halves[0][0][1, axis] = halves[1][0][0, axis] = middle
        return entry.children({"split": [0, axis], "at": str(Fraction(middle))}, halves)
