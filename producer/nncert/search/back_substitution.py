"""Bounds on some neurons of one layer by back-substitution, differentiable in their slopes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from nncert.models.torch_network import TorchMap, TorchNetwork
from nncheck import limits
from nncheck.models.network import Affine, Rectifier, sources
from nncheck.proofs.bounds import HINT_STEPS

Range = tuple[Tensor, Tensor]
_LOCAL_NUMBERS = 2**25


def _patches(network: TorchNetwork, index: int) -> list[object]:
    """A key for each neuron. Neurons with one key depend on the same part of the input."""
    before, needed = network.layers[index], {index}
    for earlier in range(index, 0, -1):
        if earlier in needed:
            needed.update(sources(network.layers[earlier]))
    if any(linear.linear.is_dense for i in needed for _, linear in network.terms.get(i, [])):
        return [None] * before.size
    neurons = list(range(before.size))
    while sources(before):
        if isinstance(before, Affine):
            source, linear = before.terms[0]
            reads = [linear.rows[neuron][0] for neuron in neurons]
            if max(map(len, reads)) > 1:
                return [id(indices) for indices in reads]
            neurons = [indices[0] if indices else 0 for indices in reads]
        else:
            source = sources(before)[0]
        before = network.layers[source]
    return [neuron // 256 for neuron in neurons]


class Substitution:
    """The forms are [group, lane, support]. A group holds only the neurons that its lanes reach.

    That keeps convolutions sparse. Behind a dense map there is one group, and it holds everything.
    """

    def __init__(self, network: TorchNetwork, index: int, wanted: Tensor) -> None:
        """`wanted` [2, neuron] marks the lower and the upper bounds to find."""
        self._network, self._index = network, index
        keys, size = _patches(network, index), network.layers[index].size
        groups: dict[object, list[int]] = {}
        for lane in wanted.flatten().nonzero()[:, 0].tolist():
            groups.setdefault(keys[lane % size], []).append(lane)
        lanes = pad_sequence(list(map(torch.tensor, groups.values())), True, -1).to(network.device)
        self._valid, self._lanes = lanes >= 0, torch.where(lanes >= 0, lanes, lanes[:, :1])
        self._supports: dict[int, Tensor | None] = {}
        self._local: dict[tuple[int, int], Tensor] = {}
        self._find_supports(size)
        support = self._support(index)
        signs = torch.where(self._lanes < size, 1, -1) * self._valid
        chosen = support[:, None, :] == (self._lanes % size)[:, :, None]
        self._start = (chosen * signs[:, :, None]).to(network.dtype)
        self.slopes: dict[int, Tensor] = {}
        """For each rectifier and form, from 0 for the left piece's slope to 1 for the right's."""

    def _find_supports(self, size: int) -> None:
        network, count = self._network, len(self._lanes)
        reached = torch.zeros(count, size, dtype=torch.bool, device=network.device)
        masks = {self._index: reached.scatter(1, self._lanes % size, True)}
        while masks:
            index = max(masks)
            mask, layer = masks.pop(index), network.layers[index]
            width = max(int(mask.sum(1).max()), 1)
            whole = count == 1 and (index != self._index or width == layer.size)
            if whole or width == layer.size:
                self._supports[index] = None
            else:  # each group is filled up with neurons that it does not need
                self._supports[index] = (~mask).byte().argsort(dim=1, stable=True)[:, :width]
            earlier = [
                (source, linear.reads(mask)) for source, linear in network.terms.get(index, [])
            ]
            for source, more in [(layer.source, mask)] if isinstance(layer, Rectifier) else earlier:
                masks[source] = masks[source] | more if source in masks else more

    def _support(self, index: int) -> Tensor:
        support, size = self._supports[index], self._network.layers[index].size
        if support is None:
            return torch.arange(size, device=self._network.device).expand(len(self._lanes), -1)
        return support

    def _at(self, index: int, values: Tensor) -> Tensor:
        """A value for each neuron of the support, as [group, 1, support]."""
        support = self._supports[index]
        return values.expand(1, 1, -1) if support is None else values[support][:, None]

    def _moved(self, forms: Tensor, index: int, source: int, linear: TorchMap | None) -> Tensor:
        """Through a map, or through none, from the support of a layer to that of its source."""
        here, there = self._supports[index], self._supports[source]
        if linear is None and (
            here is there or (here is not None and there is not None and here.equal(there))
        ):
            return forms
        if linear is not None and here is not None:
            columns = self._support(source)
            if (
                max(here.numel() * columns.shape[1], linear.shape[0] * linear.shape[1])
                <= _LOCAL_NUMBERS
            ):
                if (index, id(linear)) not in self._local or len(self._network.terms[index]) > 1:
                    self._local[index, id(linear)] = linear.dense[
                        here[:, :, None], columns[:, None]
                    ]
                return forms @ self._local[index, id(linear)]
        if here is not None:
            whole = forms.new_zeros(*forms.shape[:2], self._network.layers[index].size)
            forms = whole.scatter(2, here[:, None].expand_as(forms), forms)
        forms = forms if linear is None else linear.backward(forms)
        return (
            forms
            if there is None
            else forms.gather(2, there[:, None].expand(-1, forms.shape[1], -1))
        )

    def _relaxed(
        self, index: int, layer: Rectifier, forms: Tensor, box: Range
    ) -> tuple[Tensor, Tensor]:
        """The chord where a form's term is concave, and a line through zero where it is convex."""
        slope, (lower, upper) = float(layer.slope), box
        unstable = (lower < 0) & (upper > 0)
        share = torch.where(
            unstable, upper / (upper - lower).clamp(min=1e-30), (lower >= 0).to(lower)
        )
        height = torch.where(unstable, -lower * share * (1 - slope), 0)
        if index not in self.slopes:
            self.slopes[index] = self._at(index, upper > -lower).to(forms).expand_as(forms).clone()
        free = self.slopes[index]
        if free.requires_grad:  # on the grid of the hints, with the gradient of the unrounded value
            free = free + ((free * HINT_STEPS).round() / HINT_STEPS - free).detach()
        concave = forms.clamp(max=0) if slope < 1 else forms.clamp(min=0)
        chord = self._at(index, slope + (1 - slope) * share)
        change = (free - self._at(index, share)) * self._at(index, unstable * (1 - slope))
        constants = (concave @ self._at(index, height).mT)[..., 0]
        return torch.addcmul(forms * chord, forms - concave, change), constants

    def tightened(self, ranges: Sequence[Range]) -> Range:
        """The layer's range, given ranges up to and including its own."""
        network, pending = self._network, {self._index: self._start}
        totals = torch.zeros_like(self._start[..., 0])
        while pending:
            index = max(pending)
            forms, layer = pending.pop(index), network.layers[index]
            if isinstance(layer, Rectifier):
                forms, constants = self._relaxed(index, layer, forms, ranges[layer.source])
                earlier = [(layer.source, self._moved(forms, index, layer.source, None))]
            elif isinstance(layer, Affine):
                constants = (forms @ self._at(index, network.biases[index]).mT)[..., 0]
                earlier = [(s, self._moved(forms, index, s, m)) for s, m in network.terms[index]]
            else:
                lower, upper = (self._at(index, end).mT for end in ranges[index])
                constants = (forms @ (lower + upper) - forms.abs() @ (upper - lower))[..., 0] / 2
                earlier = []
            totals = totals + constants
            for source, moved in earlier:
                pending[source] = pending[source] + moved if source in pending else moved
        lower, upper = ranges[self._index]
        ends = torch.cat([lower, -upper])
        lanes, found = self._lanes[self._valid], totals[self._valid]
        # A bound that is behind the interval keeps its gradient, or it could never catch up.
        better = torch.where(found > ends[lanes], found, ends[lanes] + (found - found.detach()))
        ends = ends.index_put([lanes], better)
        return ends[: len(lower)], -ends[len(lower) :]

    def records(self, ranges: Sequence[Range], wanted: Tensor) -> Iterator[dict[str, Any]]:
        """The steps with which the checker proves those of these bounds that are still wanted."""
        layers = self._network.layers
        size, most = (
            layers[self._index].size,
            max(limits.STEP_NUMBERS // max(x.size for x in layers), 1),
        )
        keep = (self._valid & wanted.flatten()[self._lanes]).cpu()
        parts = []
        for index, slopes in sorted(self.slopes.items()):
            lower, upper = ranges[sources(layers[index])[0]]
            support, order = self._support(index).sort(1)
            grid = (slopes.detach() * HINT_STEPS).round().byte()
            grid = grid.gather(2, order[:, None].expand_as(grid))
            parts.append(
                (index, support.cpu(), ((lower < 0) & (upper > 0))[support].cpu(), grid.cpu())
            )
        for group, lanes in enumerate(self._lanes.cpu()):
            for rows in torch.split(keep[group].nonzero()[:, 0], most) if keep[group].any() else []:
                chosen = lanes[rows].tolist()
                yield {
                    "layer": self._index,
                    "lower": [lane for lane in chosen if lane < size],
                    "upper": [lane - size for lane in chosen if lane >= size],
                    "hints": [
                        {
                            "layer": index,
                            "neurons": support[group][unstable[group]].tolist(),
                            "slopes": grid[group][rows][:, unstable[group]].numpy().tobytes(),
                        }
                        for index, support, unstable, grid in parts
                    ],
                }
