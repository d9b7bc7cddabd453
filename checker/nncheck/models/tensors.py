"""Tensors that are constants or layers of a network under construction, and what combines them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from itertools import zip_longest
from typing import NamedTuple, NoReturn

from nncheck import limits
from nncheck.arithmetic.curves import SIGMOID, Curve
from nncheck.arithmetic.linear_maps import Factor, LinearMap, Row
from nncheck.arithmetic.vectors import Vector, add, concatenate
from nncheck.errors import BadInput
from nncheck.formats.onnx import Constant, Shape, require_size
from nncheck.models.network import (
    Activation,
    Affine,
    Input,
    Layer,
    Network,
    Rectifier,
    Smooth,
    leading_to,
)

NOWHERE = -1
"""In a list of places, a zero that is read from no element."""
_ONE = (1,)


class Variable(NamedTuple):
    """A layer's values in row-major order."""

    shape: Shape
    kind: int
    layer: int


Tensor = Constant | Variable


def strides(shape: Shape) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


class Builder:
    """In real arithmetic. Operators also say what a machine would round, which is ignored here."""

    float32 = False

    def __init__(self, shape: Shape, kind: int) -> None:
        self.input = Variable(shape, kind, 0)
        self.place = ""
        """The node that is being read, for messages."""
        self.ends_in_softmax = False
        self._layers: list[Layer] = [Input(math.prod(shape))]
        self._work = 0

    def fail(self, cause: str) -> NoReturn:
        raise BadInput(f"{self.place}: {cause}")

    def spend(self, shape: Shape, each: int = 0) -> None:
        """Count a tensor that is about to be made, with this many weights for each element.

        An empty one still costs what its other axes do.
        """
        require_size(shape, self.place)
        self._work += math.prod(filter(None, shape)) * (each + limits.ELEMENT_COST)
        if self._work > limits.CONNECTIONS:
            self.fail(f"the network is over the limit of {limits.CONNECTIONS} connections")

    def _append(self, shape: Shape, kind: int, layer: Layer) -> Variable:
        if not layer.size:
            self.fail("its result is empty")
        self._layers.append(layer)
        return Variable(shape, kind, len(self._layers) - 1)

    def linear(
        self,
        x: Tensor,
        shape: Shape,
        rows: Sequence[Row],
        denominator: int = 1,
        factors: Sequence[Factor] | None = None,
    ) -> Tensor:
        if len(rows) != math.prod(shape):
            raise ValueError("a map needs one row for each element")
        linear = LinearMap(rows, math.prod(x.shape), denominator, factors)
        if isinstance(x, Variable):
            return self._append(
                shape, x.kind, Affine(len(rows), [(x.layer, linear)], _zeros(len(rows)))
            )
        if not linear.is_rational:
            self.fail("its input is a constant")
        self.require_short({factor.ratio.denominator for factor in factors or []})
        return self.constant(shape, x.kind, linear.exact(x.values))

    def require_short(self, denominators: Iterable[int]) -> None:
        common = 1
        for denominator in denominators:
            if (common := math.lcm(common, denominator)).bit_length() > limits.CONSTANT_BITS:
                self.fail(f"a constant is over the limit of {limits.CONSTANT_BITS} bits")

    def constant(self, shape: Shape, kind: int, values: Vector) -> Constant:
        largest = max(max(map(abs, values.values), default=0), values.denominator)
        if largest.bit_length() > limits.CONSTANT_BITS:
            self.fail(f"a constant is over the limit of {limits.CONSTANT_BITS} bits")
        return Constant(shape, kind, values)

    def rectified(self, x: Tensor, slope: Fraction) -> Variable:
        return self._activated(x, lambda size, source: Rectifier(size, source, slope))

    def curved(self, x: Tensor, curve: Curve) -> Variable:
        return self._activated(x, lambda size, source: Smooth(size, source, curve))

    def tanh(self, x: Tensor) -> Tensor:
        """2 * sigmoid(2x) - 1."""
        doubled = self.times(self.curved(self.times(x, Fraction(2)), SIGMOID), Fraction(2))
        return self.shifted(doubled, Fraction(-1))

    def shifted(self, x: Tensor, number: Fraction) -> Tensor:
        return self.added(x, Constant((), x.kind, Vector.of([number])))

    def _activated(self, x: Tensor, activation: Callable[[int, int], Activation]) -> Variable:
        if not isinstance(x, Variable):
            self.fail("its input is a constant")
        self.spend(x.shape)
        return self._append(x.shape, x.kind, activation(math.prod(x.shape), x.layer))

    def reshaped(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        if require_size(tuple(shape), self.place) != math.prod(x.shape):
            self.fail(f"the shape {list(x.shape)} cannot become {list(shape)}")
        return x._replace(shape=tuple(shape))

    def selected(self, x: Tensor, axes: Sequence[Sequence[int]]) -> Tensor:
        """Element (i, j, ...) is the one at the place axes[0][i] + axes[1][j] + ..., or zero."""
        shape = tuple(map(len, axes))
        self.spend(shape)
        places = [0]
        for axis in axes:
            places = [NOWHERE if NOWHERE in (a, b) else a + b for a in places for b in axis]
        if places == list(range(math.prod(x.shape))):
            return x._replace(shape=shape)
        if isinstance(x, Constant):
            values = [*x.values.values, 0]
            return Constant(shape, x.kind, x.values._replace(values=[values[p] for p in places]))
        return self.linear(x, shape, [((), ()) if p == NOWHERE else ((p,), _ONE) for p in places])

    def indexed(self, x: Tensor, choices: Sequence[Sequence[int]]) -> Tensor:
        """For each axis, the indices along it to take."""
        self.spend(tuple(map(len, choices)))
        pairs = zip(choices, strides(x.shape), strict=True)
        return self.selected(x, [[i if i == NOWHERE else i * s for i in c] for c, s in pairs])

    def transposed(self, x: Tensor, order: Sequence[int]) -> Tensor:
        if sorted(order) != list(range(len(x.shape))):
            self.fail(f"{list(order)[:9]} is no order of {len(x.shape)} axes")
        self.spend((max(x.shape, default=1),))
        steps = strides(x.shape)
        return self.selected(x, [[i * steps[a] for i in range(x.shape[a])] for a in order])

    def common_shape(self, a: Shape, b: Shape) -> Shape:
        pairs = list(zip_longest(a[::-1], b[::-1], fillvalue=1))[::-1]
        if any(m != n and 1 not in (m, n) for m, n in pairs):
            self.fail(f"the shapes {list(a)} and {list(b)} do not broadcast")
        return tuple(n if m == 1 else m for m, n in pairs)

    def broadcast(self, x: Tensor, shape: Shape) -> Tensor:
        if self.common_shape(x.shape, shape) != shape:
            self.fail(f"the shape {list(x.shape)} does not broadcast to {list(shape)}")
        if x.shape == shape:
            return x
        self.spend(shape)
        x = x._replace(shape=(1,) * (len(shape) - len(x.shape)) + x.shape)
        pairs = zip(x.shape, shape, strict=True)
        return self.indexed(x, [range(n) if m == n else [0] * n for m, n in pairs])

    def folded(self, x: Tensor) -> Tensor:
        """If it is a constant, it is the result of one rounded operation for each element."""
        return x

    def rounded(
        self, x: Tensor, products: int, constants: Sequence[Fraction] = (), hidden: int = 1
    ) -> Tensor:
        """Its layer is a sum of terms that take this many rounded operations each.

        `constants` and `hidden` are for terms and factors that the layer does not show.
        """
        return x

    def summed(self, a: Tensor, b: Tensor) -> Tensor:
        """An addition that a machine carries out. `added` is one that only builds a meaning."""
        return self.added(a, b)

    def leaky(self, x: Tensor, slope: Fraction) -> Tensor:
        return self.rectified(x, slope)

    def added(self, a: Tensor, b: Tensor, joins_rounded: bool = False) -> Tensor:
        shape = self.common_shape(a.shape, b.shape)
        self.spend(shape)
        a, b, size = self.broadcast(a, shape), self.broadcast(b, shape), math.prod(shape)
        if isinstance(a, Constant) and isinstance(b, Constant):
            return self.constant(shape, a.kind, add(a.values, b.values))
        layers = [x.layer for x in (a, b) if isinstance(x, Variable)]
        bias = next((x.values for x in (a, b) if isinstance(x, Constant)), _zeros(size))
        first = self._layers[layers[0]]
        if len(layers) == 1 and isinstance(first, Affine) and (joins_rounded or not first.rounding):
            bias = self.constant(shape, a.kind, add(first.bias, bias)).values
            return self._append(shape, a.kind, first._replace(bias=bias))
        identity = LinearMap([((j,), _ONE) for j in range(size)], size)
        return self._append(
            shape, a.kind, Affine(size, [(layer, identity) for layer in layers], bias)
        )

    def scaled(self, x: Tensor, factors: Sequence[Factor]) -> Tensor:
        """Each element times its own factor."""
        self.spend(x.shape)
        return self.linear(x, x.shape, [((j,), _ONE) for j in range(len(factors))], 1, factors)

    def times(self, x: Tensor, number: Fraction) -> Tensor:
        return x if number == 1 else self.scaled(x, [Factor(number)] * math.prod(x.shape))

    def weighted(self, parts: Sequence[tuple[Tensor, Fraction]]) -> Tensor:
        """A sum of multiples of layers that have one shape, as one layer."""
        shape, kind, terms = parts[0][0].shape, parts[0][0].kind, []
        for x, number in parts:
            if not isinstance(x, Variable):
                self.fail("its input is a constant")
            self.spend(shape)
            rows = [((j,), (number.numerator,)) for j in range(math.prod(shape))]
            terms.append((x.layer, LinearMap(rows, len(rows), number.denominator)))
        return self._append(shape, kind, Affine(len(rows), terms, _zeros(len(rows))))

    def joined(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        """The sum of the parts, each padded with zeros to the whole."""
        rest = {(len(p.shape), p.shape[:axis], p.shape[axis + 1 :]) for p in parts}
        if len(rest) != 1:
            self.fail("the shapes of its inputs do not fit together")
        total, start = sum(part.shape[axis] for part in parts), 0
        if axis == 0 and all(isinstance(part, Constant) for part in parts):
            self.spend(shape := (total, *parts[0].shape[1:]))
            values = concatenate([part.values for part in parts if isinstance(part, Constant)])
            return self.constant(shape, parts[0].kind, values)
        result = None
        for part in parts:
            size = part.shape[axis]
            choices: list[Sequence[int]] = list(map(range, part.shape))
            choices[axis] = [*[NOWHERE] * start, *range(size), *[NOWHERE] * (total - start - size)]
            padded, start = self.indexed(part, choices), start + size
            result = padded if result is None else self.added(result, padded)
        return result or parts[0]

    def finished(self, output: Variable) -> Network:
        layers, self._work = leading_to(self._layers, output.layer), 0
        for layer in layers:  # they may share a map, and each of them costs
            if isinstance(layer, Affine):
                self._work += layer.connections()
                self.spend(())
        return Network(self.input.shape, layers, output.shape, self.ends_in_softmax, self.float32)


def _zeros(size: int) -> Vector:
    return Vector([0] * size, 1, 0)
