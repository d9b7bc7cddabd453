"""Evidence for image robustness: an attack first, then ever dearer bounds."""

from __future__ import annotations

import time
from collections.abc import Iterator

from nncert.claims.image_attempts import Attempt
from nncert.models.torch_network import TorchNetwork
from nncert.search.attack import attack, inside, placed
from nncert.search.bounds import BoundSearch
from nncheck.claims.image_robustness import ImageRobustness

_SPARE = 1e-3
"""The margin at which learning stops, so that the checker's rounding cannot undo the proof."""
_PATIENCE = 12


class ImageSearch:
    def __init__(self, claim: ImageRobustness, network: TorchNetwork, deadline: float) -> None:
        self._claim, self._network, self._deadline = claim, network.load(claim.network), deadline
        ends = zip(*claim.region.network_box(), strict=True)
        self._lower, self._upper = (network.tensor(list(map(float, end))) for end in ends)

    def attempts(self) -> Iterator[Attempt]:
        region = self._claim.region
        centre = self._network.tensor([list(map(float, region.normalised(region.image)))])
        if not self._network(centre).min() > _SPARE:
            pixels = region.image
            if self._claim.network.float32:
                pixels = [inside(*ends, x) for ends, x in zip(region.box, pixels, strict=True)]
            yield Attempt("the image itself", pixels)
        yield from self._attack(restarts=1, steps=16, seed=0)
        bounds = BoundSearch(self._network, self._lower, self._upper)
        for method, find in (("intervals", bounds.intervals), ("DeepPoly", bounds.deep_poly)):
            if self._in_time() and find() > 0:
                yield self._proof(method, bounds)
        last = len(self._network.layers) - 1
        yield from self._learn(bounds, last, 8)
        yield from self._attack(restarts=4, steps=40, seed=1)
        yield from self._learn(bounds, 1, 200)
        for seed in range(2, 6):
            yield from self._attack(restarts=12, steps=100, seed=seed)

    def _in_time(self) -> bool:
        return time.monotonic() < self._deadline

    @staticmethod
    def _proof(method: str, bounds: BoundSearch) -> Attempt:
        return Attempt(method, steps=bounds.records())

    def _learn(self, bounds: BoundSearch, first: int, rounds: int) -> Iterator[Attempt]:
        history, spare, best = [-float("inf")] * _PATIENCE, _SPARE, None
        for margin in bounds.learn(first, rounds if self._in_time() else 0):
            if margin > spare:
                yield self._proof("learned slopes", bounds)
                spare = 2 * margin
            elif margin > max(history[-1], 0):
                best = self._proof("learned slopes", bounds)
            history.append(max(margin, history[-1]))
            gain = history[-1] - history[-_PATIENCE - 1]
            if not self._in_time() or not gain > abs(history[-1]) / 8:  # it will not get there
                break
        if best:
            yield best

    def _attack(self, restarts: int, steps: int, seed: int) -> Iterator[Attempt]:
        if not self._in_time():
            return
        point, margin = attack(self._network, self._lower, self._upper, restarts, steps, seed)
        if margin <= 0:
            yield Attempt("PGD", placed(point, self._lower, self._upper, self._claim.region.box))
