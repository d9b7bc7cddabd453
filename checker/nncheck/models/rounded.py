"""Builds a network in which each operation that float32 rounds leaves its layer an error."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

from nncheck.arithmetic.float32 import SIGNIFICANT_BITS, Rounding, nearest
from nncheck.arithmetic.linear_maps import LinearMap
from nncheck.arithmetic.vectors import Vector, absolute, add, negated, subtract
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

    def _affine(self, x: Tensor) -> Affine:
        layer = self._layers[x.layer] if isinstance(x, Variable) else None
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
        """One operand may join the sum that makes the other, since runtimes fuse the two."""
        if isinstance(a, Variable) and isinstance(b, Variable):
            return self._joined(a, b)
        total = self.added(a, b, joins_rounded=True)
        if isinstance(total, Constant):
            return self.folded(total)
        layer = self._affine(total)
        parts = [self.broadcast(x, total.shape) for x in (a, b)]
        (new,) = (x.values for x in parts if isinstance(x, Constant))
        rounding = layer.rounding or self._sum_of_products(
            total, 0, absolute(subtract(layer.bias, new))
        )._replace(depth=0)
        return self._marked(total, rounding.plus(Rounding(1, 0, absolute(new), _largest(new))))

    def _joined(self, a: Tensor, b: Tensor) -> Tensor:
        """One sum of both. An operand that is a sum of products brings its own terms to it."""
        total = self.added(a, b)
        plain = self._affine(total)
        terms: list[tuple[int, LinearMap]] = []
        bias, rounding = plain.bias, Rounding(1, 0, plain.bias, 0)
        for source, identity in plain.terms:
            host = self._layers[source]
            own = host.rounding if isinstance(host, Affine) and len(host.terms) == 1 else None
            if not (isinstance(host, Affine) and own and own.products):
                host = plain._replace(terms=[(source, identity)])
                own = Rounding(0, 0, plain.bias, 1)
            terms += host.terms
            bias, rounding = add(bias, host.bias), rounding.plus(own)
        return self._marked(
            self._append(total.shape, total.kind, Affine(plain.size, terms, bias)), rounding
        )

    def times(self, x: Tensor, number: Fraction) -> Tensor:
        """Rounding is symmetric, so a negated sum is the sum of the negated terms."""
        layer = self._layers[x.layer] if isinstance(x, Variable) else None
        if not (number == -1 and isinstance(layer, Affine) and layer.rounding):
            return super().times(x, number)
        self.spend(x.shape, layer.connections() // layer.size)
        terms = [(source, linear.negated()) for source, linear in layer.terms]
        return self._append(x.shape, x.kind, layer._replace(terms=terms, bias=negated(layer.bias)))

    def leaky(self, x: Tensor, slope: Fraction) -> Tensor:
        y = self.rectified(x, slope)
        if slope in (0, 1):
            return y
        return self.rounded(self.weighted([(y, Fraction(1))]), 1)
