"""A feed-forward network: a graph of affine layers and activations on flat vectors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

from nncheck.arithmetic.curves import Curve
from nncheck.arithmetic.float32 import Rounding
from nncheck.arithmetic.linear_maps import LinearMap
from nncheck.arithmetic.vectors import EXACT, Vector, add
from nncheck.models.activations import leaky_relu


class Input(NamedTuple):
    size: int


class Affine(NamedTuple):
    """The bias, plus a linear map of each of some earlier layers."""

    size: int
    terms: Sequence[tuple[int, LinearMap]]
    bias: Vector
    rounding: Rounding | None = None
    """If it is worked out in float32, what bounds its distance from that."""

    def connections(self) -> int:
        return sum(len(indices) for _, linear in self.terms for indices, _ in linear.rows)

    def exact(self, values: Sequence[Vector]) -> Vector:
        """From the exact values of the layers before it."""
        pairs = [(linear, values[source]) for source, linear in self.terms]
        real = EXACT.settle(*reduce(add, (linear.exact(x) for linear, x in pairs), self.bias))
        if self.rounding is None:
            return real
        self.rounding.reach(max(math.ceil(x.size().upper) for _, x in pairs))
        sizes = (linear.term_sizes(x) for linear, x in pairs)
        return self.rounding.result(real, reduce(add, sizes, self.rounding.constants))

    def row(self, j: int) -> dict[tuple[int, int], Fraction]:
        """The weights of one neuron by (layer, neuron), if they are rational."""
        weights: dict[tuple[int, int], Fraction] = {}
        for source, linear in self.terms:
            scale = Fraction(linear.factors[j].ratio if linear.factors else 1, linear.denominator)
            for i, weight in zip(*linear.rows[j], strict=True):
                weights[source, i] = weights.get((source, i), 0) + scale * weight
        return weights


class Rectifier(NamedTuple):
    """z above zero, and slope * z below."""

    size: int
    source: int
    slope: Fraction


class Smooth(NamedTuple):
    size: int
    source: int
    curve: Curve


Activation = Rectifier | Smooth
Layer = Input | Affine | Activation


def sources(layer: Layer) -> list[int]:
    if isinstance(layer, Affine):
        return [source for source, _ in layer.terms]
    return [layer.source] if isinstance(layer, Activation) else []


class Network(NamedTuple):
    """Layer 0 is the input, and the last layer is the output."""

    input_shape: tuple[int, ...]
    layers: Sequence[Layer]
    output_shape: tuple[int, ...] = ()
    """As a file gives it."""
    softmax: bool = False
    """Whether the output is instead the softmax of the last layer."""
    float32: bool = False
    """Whether its inputs are float32 numbers, and its layers have their rounding."""

    def with_margins(self, label: int) -> Network:
        """One more layer: the label's output minus each other one. A softmax keeps their signs."""
        size = self.layers[-1].size
        rows = [((label, rival), (1, -1)) for rival in range(size) if rival != label]
        terms = [(len(self.layers) - 1, LinearMap(rows, size))]
        margins = Affine(len(rows), terms, Vector([0] * len(rows), 1, 0))
        return Network(self.input_shape, [*self.layers, margins], float32=self.float32)

    def is_rational(self) -> bool:
        """Whether the last layer is a piecewise-linear function with rational coefficients."""
        return self.has_rational_weights() and not any(isinstance(x, Smooth) for x in self.layers)

    def has_rational_weights(self) -> bool:
        affine = [layer for layer in self.layers if isinstance(layer, Affine)]
        return all(linear.is_rational for layer in affine for _, linear in layer.terms)

    def exact(self, x: Vector) -> Vector:
        """The last layer of a rational network at an exact point, if it has one value there."""
        values = [x]
        for layer in self.layers[1:]:
            if isinstance(layer, Affine):
                values.append(layer.exact(values))
            elif isinstance(layer, Rectifier):
                values.append(leaky_relu(values[layer.source], layer.slope))
        return values[-1]


def leading_to(layers: Sequence[Layer], last: int) -> list[Layer]:
    """The input, and just the layers that one layer needs, numbered anew."""
    needed = {0, last}
    for index in range(last, 0, -1):
        if index in needed:
            needed.update(sources(layers[index]))
    numbers = {index: number for number, index in enumerate(sorted(needed))}
    kept = []
    for layer in map(layers.__getitem__, numbers):
        if isinstance(layer, Affine):
            layer = layer._replace(terms=[(numbers[s], linear) for s, linear in layer.terms])
        elif isinstance(layer, Activation):
            layer = layer._replace(source=numbers[layer.source])
        kept.append(layer)
    return kept
