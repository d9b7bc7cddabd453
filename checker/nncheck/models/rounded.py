"""Builds a network in which each operation that float32 rounds leaves its layer an error."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

from nncheck.arithmetic.float32 import SIGNIFICANT_BITS, Rounding, nearest
from nncheck.arithmetic.linear_maps import LinearMap
from nncheck.arithmetic.vectors import Vector, absolute, add, subtract
from nncheck.errors import Imprecise
from nncheck.formats.onnx import FLOATS, Constant
from nncheck.models.network import Affine
from nncheck.models.tensors import Builder, Tensor, Variable


def _largest(x: Vector) -> int:
    return math.ceil(x.size().upper)


def _span(linear: LinearMap) -> int:
    """Whichever of a term's constant factors are multiplied together, they stay below this."""
    weights = {id(row[1]): row[1] for row in linear.rows}.values()
    largest = max(max(map(abs, row), default=0) for row in weights) // linear.denominator + 1
    sizes = (
        max(abs(ratio), Fraction(1)) * max(root, 1 / root)
        for ratio, root in set(linear.factors or [])
    )
    return largest * math.ceil(max(sizes, default=1))


class Float32Builder(Builder):
    float32 = True

    def _affine(self, x: Variable) -> Affine:
        layer = self._layers[x.layer]
        if not isinstance(layer, Affine):
            raise ValueError("only a sum is rounded")
        return layer

    def _marked(self, x: Variable, rounding: Rounding) -> Variable:
        if rounding.depth >> SIGNIFICANT_BITS - 1:
            self.fail(f"a float32 sum is over the limit of 2^{SIGNIFICANT_BITS - 1} terms")
        return self._append(x.shape, x.kind, self._affine(x)._replace(rounding=rounding))

    def _sum_of_products(self, x: Variable, products: int, constants: Vector) -> Rounding:
        maps = [linear for _, linear in self._affine(x).terms]
        terms = sum(max(len(indices) for indices, _ in linear.rows) for linear in maps)
        span = terms * max(map(_span, maps)) + _largest(constants)
        return Rounding(max(terms, 1) - 1 + products, products, constants, span)

    def folded(self, x: Tensor) -> Tensor:
        if isinstance(x, Variable) or x.kind not in FLOATS:
            return x
        try:
            return x._replace(values=nearest(x.values))
        except Imprecise as problem:
            self.fail(str(problem))

    def rounded(
        self, x: Tensor, products: int, constants: Sequence[Fraction] = (), hidden: int = 1
    ) -> Tensor:
        if isinstance(x, Constant):
            self.fail("in float32, its result on constants has no single value")
        sizes = Vector.of(constants) if constants else absolute(self._affine(x).bias)
        rounding = self._sum_of_products(x, products, sizes)
        return self._marked(x, rounding._replace(span=rounding.span * hidden))

    def summed(self, a: Tensor, b: Tensor) -> Tensor:
        """A constant joins the sum before it as one more term, since runtimes fuse the two."""
        total = self.added(a, b, joins_rounded=True)
        if isinstance(total, Constant):
            return self.folded(total)
        layer = self._affine(total)
        parts = [self.broadcast(x, total.shape) for x in (a, b)]
        new = next((x.values for x in parts if isinstance(x, Constant)), layer.bias)
        rounding = layer.rounding or self._sum_of_products(
            total, 0, absolute(subtract(layer.bias, new))
        )._replace(depth=0)
        depth, products, constants, span = rounding
        constants = add(constants, absolute(new))
        return self._marked(total, Rounding(depth + 1, products, constants, span + _largest(new)))

    def leaky(self, x: Tensor, slope: Fraction) -> Tensor:
        y = self.rectified(x, slope)
        if slope in (0, 1):
            return y
        return self.rounded(self.weighted([(y, Fraction(1))]), 1)
