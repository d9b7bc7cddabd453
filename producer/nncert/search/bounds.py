"""Lower bounds on a network's last layer: intervals, then DeepPoly, then learned slopes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from nncert.models.torch_network import TorchNetwork
from nncert.search.back_substitution import Range, Substitution
from nncheck.models.network import Rectifier

_RATE = 0.25
_DECAY = 0.97


class BoundSearch:
    """It mirrors the checker's bounds in floats, so that what it sees is what a check will find."""

    def __init__(self, network: TorchNetwork, lower: Tensor, upper: Tensor) -> None:
        self._network, self._last = network, len(network.layers) - 1
        self._ranges: list[Range] = [(lower, upper)]
        self._steps: dict[int, Substitution] = {}
        self._wanted: dict[int, Tensor] = {}

    def _interval(self, index: int) -> Range:
        layer = self._network.layers[index]
        if isinstance(layer, Rectifier):
            lower, upper = self._ranges[layer.source]
            ends = torch.stack([lower, upper, lower.clamp(min=0).minimum(upper)])
            values = functional.leaky_relu(ends, float(layer.slope))
            return values.amin(0), values.amax(0)
        middle = self._network.biases[index]
        half = torch.zeros_like(middle)
        for source, linear in self._network.terms[index]:
            lower, upper = self._ranges[source]
            middle = middle + linear.forward((lower + upper)[None] / 2)[0]
            half = half + linear.spread((upper - lower)[None] / 2)[0]
        return middle - half, middle + half

    def _propagate(self, first: int = 1) -> Tensor:
        del self._ranges[first:]
        for index in range(first, self._last + 1):
            self._ranges.append(self._interval(index))
            if index in self._steps:
                self._ranges[index] = self._steps[index].tightened(self._ranges)
        return self._ranges[-1][0]

    def intervals(self) -> float:
        return float(self._propagate().min())

    def deep_poly(self) -> float:
        """Choose the bounds that matter, layer by layer, and find them with the usual slopes.

        Intervals are exact right after the input. A stable neuron needs only the side that says so.
        """
        layers = self._network.layers
        feeding = {layer.source for layer in layers if isinstance(layer, Rectifier)}
        exact = {0: 0}  # layers on which intervals are exact, with how many maps have mixed inputs
        del self._ranges[1:]
        for index in range(1, self._last + 1):
            self._ranges.append(self._interval(index))
            terms = self._network.terms.get(index, [])
            if len(terms) == 1 and terms[0][0] in exact:
                mixing = exact[terms[0][0]] + any(
                    len(row[0]) > 1 for row in terms[0][1].linear.rows
                )
                if mixing <= 1:
                    exact[index] = mixing
            lower, upper = self._ranges[index]
            if index == self._last:
                self._choose(index, torch.stack([torch.ones_like(lower), lower * 0]) > 0)
            elif index in feeding and index not in exact:
                unstable = (lower < 0) & (upper > 0)
                self._choose(index, unstable.expand(2, -1))
                found = self._ranges[index]
                self._ranges[index] = lower, upper
                self._choose(index, torch.stack([found[1] > 0, found[0] < 0]) & unstable)
        return float(self._ranges[-1][0].min())

    def _choose(self, index: int, wanted: Tensor) -> None:
        self._steps.pop(index, None)
        if wanted.any():
            self._steps[index], self._wanted[index] = (
                Substitution(self._network, index, wanted),
                wanted,
            )
            self._ranges[index] = self._steps[index].tightened(self._ranges)

    def learn(self, first: int, rounds: int) -> Iterator[float]:
        """Adam on the slopes of the bounds from the layer `first` on. Yields the least margin."""
        first = min(first, self._last)
        chosen = [s for i, step in self._steps.items() if i >= first for s in step.slopes.values()]
        if not chosen:
            return
        self._ranges = [(lower.detach(), upper.detach()) for lower, upper in self._ranges]
        means, squares = ([torch.zeros_like(slopes) for slopes in chosen] for _ in range(2))
        for slopes in chosen:
            slopes.requires_grad_()
        for step in range(1, rounds + 1):
            margins = self._propagate(first)
            least = float(margins.detach().min())
            yield least
            warmth = max(abs(least) * 0.3, 1e-6)
            loss = torch.logsumexp(-margins / warmth, 0) * warmth
            gradients = torch.autograd.grad(loss, chosen, allow_unused=True, materialize_grads=True)
            # Written out, since importing torch.optim costs more than most searches do.
            with torch.no_grad():
                rate = _RATE * _DECAY**step * (1 - 0.99**step) ** 0.5 / (1 - 0.7**step)
                for slopes, gradient, mean, square in zip(
                    chosen, gradients, means, squares, strict=True
                ):
                    mean.lerp_(gradient.nan_to_num_(0), 0.3)
                    square.mul_(0.99).addcmul_(gradient, gradient, value=0.01)
                    slopes.addcdiv_(mean, square.sqrt().add_(1e-12), value=-rate).clamp_(0, 1)

    def records(self) -> Iterator[dict[str, Any]]:
        """The steps for the bounds as they were last found."""
        for index, step in self._steps.items():
            yield from step.records(self._ranges, self._wanted[index])
