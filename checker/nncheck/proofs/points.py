"""What a network gives at one input."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction

from nncheck import limits
from nncheck.arithmetic.float32 import is_float32
from nncheck.arithmetic.vectors import Interval, Vector
from nncheck.errors import Imprecise, Rejected
from nncheck.models.network import Affine, Network, Rectifier
from nncheck.proofs.bounds import PRECISIONS, Bounds

_FIRST, *_FINER = PRECISIONS[2:]
_LEAST_NEURONS = 16


def require_input(network: Network, point: Sequence[Fraction], what: str) -> None:
    for index, number in enumerate(point if network.float32 else ()):
        if not is_float32(number):
            raise Rejected(f"{what}: its input {index} is not a float32 number")


def _substituted(network: Network, box: Sequence[Interval]) -> list[Interval]:
    """Intervals let rounding errors pile up from layer to layer, and back-substitution does not.

    Each neuron can cost a pass through the network, so only so many are bounded that way.
    """
    layers, bounds = network.layers, Bounds(network, box, _FIRST)
    last, most = len(layers) - 1, max(limits.STEP_NUMBERS // max(x.size for x in layers) // 2, 1)
    size = sum(
        x.connections() + limits.ELEMENT_COST * x.size for x in layers if isinstance(x, Affine)
    )
    left = allowed = max(limits.POINT_WORK // max(size, 1), _LEAST_NEURONS)
    for index in sorted({x.source for x in layers if isinstance(x, Rectifier)} | {last}):
        ranges = enumerate(bounds.intervals(index))
        neurons = [j for j, (lower, upper) in ranges if index == last or lower < 0 < upper]
        neurons = neurons[: allowed if index == last else left]
        left -= len(neurons)
        for at in range(0, len(neurons), most):
            bounds.tighten(index, neurons[at : at + most], neurons[at : at + most], {})
    return bounds.intervals(last)


def enclosures(network: Network, box: Sequence[Interval]) -> Iterator[list[Interval]]:
    """Of the last layer on a point or a tiny box, ever tighter. They hold for every evaluation."""
    last, (point, upper) = len(network.layers) - 1, zip(*box, strict=True)
    yield Bounds(network, box, _FIRST).intervals(last)
    if network.is_rational() and point == upper:
        with suppress(Imprecise):
            exact = network.exact(Vector.of(point))
            yield [exact.around(value, 0) for value in exact.values]
            return
    if network.float32:
        yield _substituted(network, box)
    else:
        yield from (Bounds(network, box, bits).intervals(last) for bits in _FINER)


def in_doubt(network: Network, what: str) -> Imprecise:
    limit = "within the errors of float32" if network.float32 else "at the precision limit"
    return Imprecise(f"an enclosure holds {what} {limit}")
