"""A feed-forward network: a graph of affine layers and activations on flat vectors."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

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


class Rectifier(NamedTuple):
    """z above zero, and slope * z below."""

    size: int
    source: int
    slope: Fraction


class Sigmoid(NamedTuple):
    """1 / (1 + exp(-z))."""

    size: int
    source: int


Activation = Rectifier | Sigmoid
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

    def with_margins(self, label: int) -> Network:
        """One more layer: the label's output minus each other one, in order."""
        size = self.layers[-1].size
        rows = [((label, rival), (1, -1)) for rival in range(size) if rival != label]
        terms = [(len(self.layers) - 1, LinearMap(rows, size))]
        margins = Affine(len(rows), terms, Vector([0] * len(rows), 1, 0))
        return Network(self.input_shape, [*self.layers, margins])

    def is_rational(self) -> bool:
        if any(isinstance(layer, Sigmoid) for layer in self.layers):
            return False
        affine = [layer for layer in self.layers if isinstance(layer, Affine)]
        return all(linear.is_rational for layer in affine for _, linear in layer.terms)

    def exact(self, x: Vector) -> Vector:
        """The output of a rational network at an exact point."""
        values = [x]
        for layer in self.layers[1:]:
            if isinstance(layer, Affine):
                parts = (linear.exact(values[source]) for source, linear in layer.terms)
                values.append(EXACT.settle(*reduce(add, parts, layer.bias)))
            elif isinstance(layer, Rectifier):
                values.append(leaky_relu(values[layer.source], layer.slope))
        return values[-1]
