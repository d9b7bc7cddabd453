"""Branch and bound on the inputs, for networks that have few."""

from __future__ import annotations

from fractions import Fraction

import torch
from torch import Tensor

from nncert.search.adam import Adam, Parameter
from nncert.search.back_substitution import Range, Ranges, Substitution
from nncert.search.branching import BoxSearch, Open, row_of, stacked
from nncert.search.goals import Leaves

_ROUNDS = 6
_BATCH = 128
_DEEPEST = 20
"""Halvings for each input, after which a box goes to the exact search."""


class InputSearch(BoxSearch):
    _ROOT_ROUNDS = 1

    def _branch(self, top: Open, ranges: Ranges, leaves: Leaves, margins: Tensor) -> None:
        state: dict[object, Tensor] = {i: torch.stack(ranges[i]) for i in [0, *self._layers]}
        state["weights"] = leaves.weights[0]
        self._drain([top._replace(state=state)], _BATCH, self._split)

    def _split(self, batch: list[Open]) -> list[Open]:
        """Each box gets new bounds for its unstable neurons, and learns all slopes together."""
        state, count = stacked(batch), len(batch)
        box = state[0].clone().requires_grad_()
        weights = (state["weights"] + self._goal.worst(self._network(state[0].mean(1)))) / 2
        leaves = Leaves(self._goal, weights, {}, learning=True)
        steps: dict[int, Substitution] = {}
        closed, optimizer = torch.zeros(count, dtype=torch.bool, device=box.device), None

        def steps_of(rows: list[int]) -> dict[int, bytes]:
            found = dict.fromkeys(rows, b"")
            for step in steps.values():
                for row, record in step.records(ranges, rows):
                    found[row] += record
            return found

        for left in reversed(range(_ROUNDS)):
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
        inherited["weights"] = leaves.shares().detach()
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
            states = [row_of(inherited, row) for _ in range(2)]
            for half, end in zip(states, (1, 0), strict=True):
                half[0] = half[0].clone()
                half[0][end, axis] = middle
            children += entry.children(
                {"split": [0, axis], "at": str(Fraction(float(middle)))}, states
            )
        return children
