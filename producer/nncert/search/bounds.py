"""Lower bounds on a network's last layer: intervals, then DeepPoly, then learned slopes."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from nncert.models.torch_network import Range, TorchNetwork
from nncert.search.adam import Adam, Parameter
from nncert.search.back_substitution import Substitution


class BoundSearch:
    """It mirrors the checker's bounds in floats, so that what it sees is what a check will find."""

    def __init__(
        self,
        network: TorchNetwork,
        lower: Tensor,
        upper: Tensor,
        margins: Callable[[Tensor], Tensor] = lambda x: x,
    ) -> None:
        """`margins` turns lower bounds on the last layer into numbers that must all be positive."""
        self._network, self._last, self._margins = network, len(network.layers) - 1, margins
        self.ranges: dict[int, Range] = {0: (lower, upper)}
        self.steps: dict[int, Substitution] = {}

    def _propagate(self, first: int = 1) -> Tensor:
        for index in range(first, self._last + 1):
            self.ranges[index] = self._network.interval(index, self.ranges)
            if index in self.steps:
                self.ranges[index] = self.steps[index].tightened(self.ranges)
        return self._margins(self.ranges[self._last][0])

    def intervals(self) -> float:
        return float(self._propagate().min())

    def deep_poly(self) -> float:
        """Choose the bounds that matter, layer by layer, and find them with the usual slopes.

        Intervals are exact right after the input. A stable neuron needs only the side that says so.
        """
        feeding = self._network.activated_layers()
        exact = {0: 0}  # layers on which intervals are exact, with how many maps have mixed inputs
        for index in range(1, self._last + 1):
            lower, upper = self.ranges[index] = self._network.interval(index, self.ranges)
            terms = self._network.terms.get(index, [])
            if len(terms) == 1 and terms[0][0] in exact:
                mixing = exact[terms[0][0]] + any(
                    len(row[0]) > 1 for row in terms[0][1].linear.rows
                )
                if mixing <= 1:
                    exact[index] = mixing
            if index == self._last:
                self._choose(
                    index, torch.stack([torch.ones_like(lower), torch.zeros_like(lower)]) > 0
                )
            elif index in feeding and index not in exact:
                unstable = self._network.unstable(index, lower, upper)
                self._choose(index, unstable.expand(2, -1))
                if self._network.curved(index):
                    continue
                found, self.ranges[index] = self.ranges[index], (lower, upper)
                self._choose(index, torch.stack([found[1] > 0, found[0] < 0]) & unstable)
        return float(self._margins(self.ranges[self._last][0]).min())

    def _choose(self, index: int, wanted: Tensor) -> None:
        self.steps.pop(index, None)
        if wanted.any():
            self.steps[index] = Substitution(self._network, index, wanted)
            self.ranges[index] = self.steps[index].tightened(self.ranges)

    def learn(self, first: int, rounds: int) -> Iterator[float]:
        """Adam on the slopes of the bounds from the layer `first` on. Yields the least margin."""
        chosen = [s for i, step in self.steps.items() if i >= first for s in step.slopes.values()]
        if not chosen:
            return
        self.ranges = {
            i: (lower.detach(), upper.detach()) for i, (lower, upper) in self.ranges.items()
        }
        optimizer = Adam(list(map(Parameter, chosen)))
        for left in reversed(range(rounds)):
            margins = self._propagate(first)
            least = float(margins.detach().min())
            yield least
            if left:
                warmth = max(abs(least) * 0.3, 1e-6)
                optimizer.descend(torch.logsumexp(-margins / warmth, 0) * warmth)

    def records(self, last: bool = True) -> bytes:
        """The steps for the bounds as they were last found, with or without the last layer's."""
        steps = [step for index, step in self.steps.items() if last or index < self._last]
        return b"".join(record for step in steps for _, record in step.records(self.ranges))
