"""Bounds on some neurons of one layer by back-substitution, differentiable in their slopes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import msgpack
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from nncert.models.torch_curves import best_hint, line
from nncert.models.torch_network import Range, Ranges, TorchMap, TorchNetwork
from nncheck import limits
from nncheck.arithmetic.curves import HINT_STEPS, Curve
from nncheck.models.network import Activation, Affine, Rectifier, Smooth, sources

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
    """The forms are [group, lane, support].

    On one box, a group holds only the neurons that its lanes reach, so convolutions stay sparse.
    On a batch of boxes, whose ranges are [box, neuron], each box is a group that holds everything.
    """

    def __init__(
        self, network: TorchNetwork, index: int, wanted: Tensor, learning: bool = False
    ) -> None:
        """`wanted` is [2, neuron] or [box, 2, neuron], and marks the lower and upper bounds."""
        self._network, self._index, self._learning = network, index, learning
        self._supports: dict[int, Tensor | None] = defaultdict(lambda: None)
        self._local: dict[tuple[int, int], Tensor] = {}
        size = network.layers[index].size
        if wanted.dim() == 3:
            flat = wanted.flatten(1)
            self._lanes = (~flat).byte().argsort(dim=1, stable=True)[:, : int(flat.sum(1).max())]
            self._valid = flat.gather(1, self._lanes)
            self._places = (
                self._lanes + 2 * size * torch.arange(len(flat), device=flat.device)[:, None]
            )
        else:
            keys, groups = _patches(network, index), defaultdict(list)
            for lane in wanted.flatten().nonzero()[:, 0].tolist():
                groups[keys[lane % size]].append(lane)
            lanes = pad_sequence(list(map(torch.tensor, groups.values())), True, -1).to(
                network.device
            )
            self._valid = lanes >= 0
            self._lanes = self._places = torch.where(lanes >= 0, lanes, lanes[:, :1])
            self._find_supports(size)
        signs = torch.where(self._lanes < size, 1, -1) * self._valid
        chosen = self._support(index)[:, None, :] == (self._lanes % size)[:, :, None]
        self._start = (chosen * signs[:, :, None]).to(network.dtype)
        self.slopes: dict[int, Tensor] = {}
        """For each activation and form, its hints as numbers from 0 to 1."""

    def _find_supports(self, size: int) -> None:
        network, count = self._network, len(self._lanes)
        reached = torch.zeros(count, size, dtype=torch.bool, device=network.device)
        masks = {self._index: reached.scatter(1, self._lanes % size, True)}
        while masks:
            index = max(masks)
            mask, layer = masks.pop(index), network.layers[index]
            counts = torch.count_nonzero(mask, 1)[:, None]
            width = max(int(counts.max()), 1)
            whole = count == 1 and (index != self._index or width == layer.size)
            if whole or width == layer.size:
                self._supports[index] = None
            else:  # each group is filled up with neurons that it does not need
                filled, spare = mask.clone(), ~mask[:, :width]
                filled[:, :width] |= spare & (spare.cumsum(1) <= width - counts)
                self._supports[index] = filled.nonzero()[:, 1].view(count, width)
            earlier = [
                (source, linear.reads(mask)) for source, linear in network.terms.get(index, [])
            ]
            for source, more in (
                [(layer.source, mask)] if isinstance(layer, Activation) else earlier
            ):
                masks[source] = masks[source] | more if source in masks else more

    def _support(self, index: int) -> Tensor:
        support, size = self._supports[index], self._network.layers[index].size
        if support is None:
            return torch.arange(size, device=self._network.device).expand(len(self._lanes), -1)
        return support

    def _at(self, index: int, values: Tensor) -> Tensor:
        """A value for each neuron of the support, as [group, 1, support]."""
        support = self._supports[index]
        if support is None:
            return values.reshape(-1, 1, values.shape[-1])
        return values[support][:, None]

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

    def _hinted(self, index: int, forms: Tensor, first: Callable[[], Tensor]) -> Tensor:
        """On the grid of the hints, with the gradient of the unrounded value."""
        if index not in self.slopes:
            self.slopes[index] = first().detach().to(forms).expand_as(forms).clone()
            self.slopes[index].requires_grad_(self._learning)
        free = self.slopes[index]
        if not free.requires_grad and isinstance(self._network.layers[index], Rectifier):
            return free
        return free + ((free * HINT_STEPS).round() / HINT_STEPS - free).detach()

    def _curved(self, index: int, curve: Curve, forms: Tensor, box: Range) -> tuple[Tensor, Tensor]:
        lower, upper = (self._at(index, end) for end in box)
        rising = forms >= 0

        def first() -> Tensor:
            below, above = (best_hint(curve, side, lower, upper) for side in (True, False))
            return torch.where(rising, below, above)

        slope, offset = line(curve, rising, lower, upper, self._hinted(index, forms, first))
        return forms * slope, (forms * offset).sum(-1)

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
        free = self._hinted(index, forms, lambda: self._at(index, upper > -lower))
        concave = forms.clamp(max=0) if slope < 1 else forms.clamp(min=0)
        chord = self._at(index, slope + (1 - slope) * share)
        change = (free - self._at(index, share)) * self._at(index, unstable * (1 - slope))
        constants = (concave @ self._at(index, height).mT)[..., 0]
        return torch.addcmul(forms * chord, forms - concave, change), constants

    def lowest(
        self, ranges: Ranges, forms: Mapping[int, Tensor], seen: dict[int, Tensor] | None = None
    ) -> Tensor:
        """Lower bounds [group, lane] on sums of forms in some layers. `seen` gets every layer's."""
        network, pending, totals = self._network, dict(forms), torch.zeros(())
        errors = network.float32_errors(ranges, max(pending))
        while pending:
            index = max(pending)
            form, layer = pending.pop(index), network.layers[index]
            if seen is not None:
                seen[index] = form.detach()
            if isinstance(layer, Rectifier):
                form, constants = self._relaxed(index, layer, form, ranges[layer.source])
                earlier = [(layer.source, self._moved(form, index, layer.source, None))]
            elif isinstance(layer, Smooth):
                form, constants = self._curved(index, layer.curve, form, ranges[layer.source])
                earlier = [(layer.source, self._moved(form, index, layer.source, None))]
            elif isinstance(layer, Affine):
                constants = (form @ self._at(index, network.biases[index]).mT)[..., 0]
                if index in errors:
                    constants = constants - (form.abs() @ self._at(index, errors[index]).mT)[..., 0]
                earlier = [(s, self._moved(form, index, s, m)) for s, m in network.terms[index]]
            else:
                lower, upper = (self._at(index, end).mT for end in ranges[index])
                constants = (form @ (lower + upper) - form.abs() @ (upper - lower))[..., 0] / 2
                earlier = []
            totals = totals + constants
            for source, moved in earlier:
                pending[source] = pending[source] + moved if source in pending else moved
        return totals

    def tightened(self, ranges: Ranges) -> Range:
        """The layer's range, given ranges up to and including its own."""
        lower, upper = ranges[self._index]
        ends, places = torch.cat([lower, -upper], -1), self._places[self._valid]
        found = self.lowest(ranges, {self._index: self._start})[self._valid]
        known = ends.flatten()[places]
        # A bound that is behind the known one keeps its gradient, or it could never catch up.
        better = torch.where(found > known, found, known + (found - found.detach()))
        lower, upper = ends.flatten().index_put([places], better).view_as(ends).chunk(2, -1)
        return lower, -upper

    def hints(self, ranges: Ranges) -> Callable[[int, Any], list[dict[str, Any]]]:
        """A function from a group and some of its lanes to their slopes as they now are."""
        parts: list[tuple[int, Any, Any, Any]] = []
        for index, slopes in sorted(self.slopes.items()):
            (source,) = sources(self._network.layers[index])
            unstable = self._at(index, self._network.unstable(source, *ranges[source]))[:, 0]
            support, grid = self._support(index), (slopes.detach() * HINT_STEPS).round().byte()
            marks = unstable.expand_as(support).cpu().numpy()
            parts.append((index, support.cpu().numpy(), marks, grid.cpu().numpy()))
        return lambda group, rows: [
            {
                "layer": index,
                "neurons": support[group][unstable[group]].tolist(),
                "slopes": grid[group][rows][:, unstable[group]].tobytes(),
            }
            for index, support, unstable, grid in parts
            if unstable[group].any()
        ]

    def records(
        self, ranges: Ranges, groups: Iterable[int] | None = None
    ) -> Iterator[tuple[int, bytes]]:
        """For some groups, or all, the steps with which the checker proves their bounds."""
        layers, hints = self._network.layers, self.hints(ranges)
        size = layers[self._index].size
        most = max(limits.STEP_NUMBERS // max(x.size for x in layers), 1)
        lanes, counts = self._lanes.tolist(), self._valid.sum(1).tolist()
        for group in range(len(lanes)) if groups is None else groups:
            for start in range(0, counts[group], most):
                rows = slice(start, min(start + most, counts[group]))
                step = {
                    "layer": self._index,
                    "lower": [lane for lane in lanes[group][rows] if lane < size],
                    "upper": [lane - size for lane in lanes[group][rows] if lane >= size],
                    "hints": hints(group, rows),
                }
                yield group, msgpack.packb(step)
