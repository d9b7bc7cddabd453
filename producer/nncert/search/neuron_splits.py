"""Branch and bound on the signs of neurons, with a multiplier for each split (β-CROWN)."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor

from nncert.models.torch_network import Range, Ranges
from nncert.search.adam import Adam
from nncert.search.branching import BoxSearch, Open, row_of, stacked
from nncert.search.goals import Leaves
from nncheck.models.network import Rectifier

_ROUNDS = 8
_TRIED_NEURONS = 3


class NeuronSearch(BoxSearch):
    _ROOT_ROUNDS = 40

    def _branch(self, top: Open, ranges: Ranges, leaves: Leaves, margins: Tensor) -> None:
        """Each case gets its own tree, the hardest first."""
        self.attack(restarts=12, steps=100, seed=1)
        self._ranges, (closing,) = ranges, leaves.records(ranges, [0])
        roots = top.children({"cases": self._name}, [{} for _ in closing]) if self._name else [top]
        neurons = sum(self._network.layers[index].size for index in self._layers)
        for case in margins.argsort().tolist():
            if margins[case] > self._spare:
                roots[case].node.records += closing[case]
                continue
            self._case = case
            state: dict[object, Tensor] = {"weights": leaves.weights[0, case, None]}
            for index, slopes in leaves.substitution.slopes.items():
                state["slopes", index] = slopes[0, case, None]
            for index in self._layers:
                zeros = torch.zeros_like(ranges[index][0])
                state["signs", index], state["multipliers", index] = zeros, zeros[None]
            size = min(max(2**19 // (neurons + 1), 16), 256)
            self._drain([roots[case]._replace(state=state)], size, self._split)

    def _leaves_of(self, state: Mapping[object, Tensor]) -> tuple[Leaves, dict[int, Range]]:
        signs = {index: state["signs", index] for index in self._layers}
        ranges = {0: self._ranges[0]}
        for index, sign in signs.items():
            lower, upper = self._ranges[index]
            ranges[index] = torch.where(sign > 0, 0, lower), torch.where(sign < 0, 0, upper)
        leaves = Leaves(self._goal, state["weights"], signs, case=self._case)
        leaves.multipliers = {index: state["multipliers", index] for index in signs}
        leaves.substitution.slopes = {
            k[1]: v for k, v in state.items() if isinstance(k, tuple) and k[0] == "slopes"
        }
        return leaves, ranges

    def _split(self, batch: list[Open]) -> list[Open]:
        """The root's bounds stay, and each node learns slopes and a multiplier for each split."""
        batch = [entry for entry in batch if not entry.parent or entry.parent.node.children]
        if not batch:
            return []
        state, count = stacked(batch), len(batch)
        leaves, ranges = self._leaves_of(state)
        with torch.no_grad():
            leaves.margins(ranges)
        typical = max(
            (float(leaves.seen[index].abs().amax(2).mean()) for index in self._layers), default=0
        )
        optimizer = Adam(leaves.parameters(typical * 0.2), 0.9)
        best = {key: values.detach().clone() for key, values in state.items()}
        margins = torch.full([count], -torch.inf).to(self._lower)
        for left in reversed(range(_ROUNDS)):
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
        self._trim([batch[row] for row in rows], {key: v[rows] for key, v in best.items()})
        ranked = margins.argsort(descending=True)[len(rows) :].tolist()
        order = [row for row in ranked if not (up := batch[row].parent) or up.node.children]
        if not order:
            return []
        best, children = {key: values[order] for key, values in best.items()}, []
        least = margins.tolist()
        for place, (row, choice) in enumerate(zip(order, self._choose_neurons(best), strict=True)):
            if self._closed_at_zero(batch[row], least[row]):
                continue
            if choice is None:
                self._close_exactly(batch[row])
                continue
            states = [row_of(best, place) for _ in range(2)]
            for half, sign in zip(states, (-1, 1), strict=True):
                half["signs", choice[0]] = half["signs", choice[0]].clone()
                half["signs", choice[0]][choice[1]] = sign
            children += batch[row].children({"split": list(choice), "at": "0"}, states)
        return children

    def _trim(self, closed: list[Open], state: dict[object, Tensor]) -> None:
        """A leaf that does not need its last split takes the place of its parent."""
        splits = [
            (entry.parent.node.split or {}).get("split") if entry.parent else None
            for entry in closed
        ]
        for row, split in enumerate(splits):
            if split:
                state["signs", split[0]][row, split[1]] = 0
        if any(splits):
            leaves, ranges = self._leaves_of(state)
            rows = (leaves.margins(ranges)[:, 0] > self._spare).nonzero()[:, 0].tolist()
            for row, (record,) in zip(rows, leaves.records(ranges, rows), strict=True):
                parent = closed[row].parent
                if splits[row] and parent and parent.node.children:
                    parent.node.records += record
                    parent.node.split, parent.node.children = None, []

    def _choose_neurons(self, state: dict[object, Tensor]) -> list[tuple[int, int] | None]:
        """Try the neurons whose chords cost the most, and take the one with the best children."""
        leaves, ranges = self._leaves_of(state)
        before = leaves.margins(ranges)[:, 0]
        self._try_points(torch.where(leaves.seen[0][:, 0] > 0, self._lower, self._upper))
        costs = {index: torch.zeros_like(state["signs", index]) for index in self._layers}
        for index, layer in enumerate(self._network.layers):
            if isinstance(layer, Rectifier):
                lower, upper = ranges[layer.source]
                form = leaves.seen[index][:, 0] * float(1 - layer.slope)
                height = (-lower).relu() * upper.relu() / (upper - lower).clamp(min=1e-30)
                costs[layer.source] += height * ((-form).relu() + 0.01 * form.abs() + 1e-20)
        if not costs:
            return [None] * len(before)
        scores = torch.cat(list(costs.values()), 1)
        sizes = [cost.shape[1] for cost in costs.values()]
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
            gains.append(halves[0] + halves[1])
        ranked = torch.where(top.values > 0, torch.stack(gains, 1) + 0.5 * top.values, -1)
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
