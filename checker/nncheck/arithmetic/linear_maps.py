"""Linear maps between flat vectors: exactly as a file gives them, and in fixed point."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from itertools import compress
from operator import mul
from typing import NamedTuple

from nncheck.arithmetic.lanes import Lanes, lanes_for
from nncheck.arithmetic.vectors import Vector

Row = tuple[Sequence[int], Sequence[int]]
"""Indices and their weights. Rows of a convolution share these objects, and so the work on them."""


class Factor(NamedTuple):
    """ratio / sqrt(root)."""

    ratio: Fraction
    root: Fraction = Fraction(1)

    def times(self, weight: int, bits: int) -> int:
        """weight * factor * 2^bits, within 1."""
        product = self.ratio * (weight << bits)
        size = math.isqrt(product**2 // self.root)
        return size if product > 0 else -size


class LinearMap:
    """Output j is factors[j] * sum(weight * x[index]) / denominator, over its row."""

    def __init__(
        self,
        rows: Sequence[Row],
        width: int,
        denominator: int = 1,
        factors: Sequence[Factor] | None = None,
    ) -> None:
        self.rows, self.width, self.denominator, self.factors = rows, width, denominator, factors
        self.is_dense = all(indices == range(width) for indices, _ in rows)
        self.is_rational = all(factor.root == 1 for factor in factors or [])
        self._fixed: dict[int, FixedMap] = {}

    def exact(self, x: Vector) -> Vector:
        """For an exact vector and a rational map."""
        values, denominator = products(self.rows, x.values), x.denominator * self.denominator
        if self.factors is None:
            return Vector(values, denominator, 0)
        pairs = zip(values, self.factors, strict=True)
        return Vector.of([factor.ratio * value / denominator for value, factor in pairs])

    def negated(self) -> LinearMap:
        flipped = {id(weights): [-w for w in weights] for weights in _distinct(self.rows, 1)}
        rows = [(indices, flipped[id(weights)]) for indices, weights in self.rows]
        return LinearMap(rows, self.width, self.denominator, self.factors)

    def term_sizes(self, x: Vector) -> Vector:
        """The sizes of each row's terms, summed. Nothing cancels, not even in the denominator."""
        rows = [(indices, list(map(abs, weights))) for indices, weights in self.rows]
        factors, below, _ = Vector.of([f.ratio for f in self.factors or []])
        sums = products(rows, list(map(abs, x.values)))
        values = list(map(mul, sums, map(abs, factors))) if factors else sums
        return Vector(values, x.denominator * self.denominator * below, 0)

    def fixed(self, bits: int) -> FixedMap:
        if bits not in self._fixed:
            rounded: dict[object, list[int]] = {}
            rows = []
            for j, (indices, weights) in enumerate(self.rows):
                key = (id(weights), self.factors and self.factors[j])
                if key not in rounded:
                    rounded[key] = self._rounded(j, weights, bits)
                rows.append((indices, rounded[key]))
            self._fixed[bits] = FixedMap(rows, self.width, bits, self.is_dense)
        return self._fixed[bits]

    def _rounded(self, j: int, weights: Sequence[int], bits: int) -> list[int]:
        denominator = self.denominator
        if self.factors is None:
            return [(weight << bits) // denominator for weight in weights]
        factor = Factor(self.factors[j].ratio / denominator, self.factors[j].root)
        return [factor.times(weight, bits) for weight in weights]


def _gathered(rows: Sequence[Row], x: Sequence[int]) -> list[Sequence[int]]:
    """For each row, the coordinates that it reads."""
    parts = {id(indices): indices for indices, _ in rows}
    read = {key: list(map(x.__getitem__, indices)) for key, indices in parts.items()}
    return [read[id(indices)] for indices, _ in rows]


def products(rows: Sequence[Row], x: Sequence[int]) -> list[int]:
    return [sum(map(mul, row[1], part)) for row, part in zip(rows, _gathered(rows, x), strict=True)]


class Forms(NamedTuple):
    """Linear forms in one vector. Each has a coefficient for each index of the support."""

    support: Sequence[int]
    rows: Sequence[Sequence[int]]


class FixedMap:
    """Weights over 2^bits, each within one unit of the true one."""

    def __init__(self, rows: Sequence[Row], width: int, bits: int, is_dense: bool) -> None:
        self.rows, self._width, self._bits, self._is_dense = rows, width, bits, is_dense
        sizes = {id(weights): list(map(abs, weights)) for weights in _distinct(rows, 1)}
        self.absolute_rows = [(indices, sizes[id(weights)]) for indices, weights in rows]
        self._largest = max((max(row, default=0) for row in sizes.values()), default=0)
        self._longest = max(len(indices) for indices, _ in rows)
        self._packed: dict[Lanes, list[int]] = {}

    def rounding_errors(self, sizes: Sequence[int]) -> list[int]:
        """What the rounding of each row can cost, in the units of these bounds on |x|."""
        errors = {
            id(indices): (sum(map(sizes.__getitem__, indices)) >> self._bits) + 1
            for indices in _distinct(self.rows, 0)
        }
        return [errors[id(indices)] for indices, _ in self.rows]

    def pull_back(self, forms: Forms) -> Forms:
        """Forms in the output as forms in the input, with each coefficient rounded down."""
        # No lane can overflow: a coefficient is a sum with at most `repeats` terms from each row.
        reach = max(sum(map(abs, row)) for row in forms.rows) * self._largest * self._repeats
        if self._is_dense:
            return self._by_packed_weights(forms, reach)
        read = {id(self.rows[j][0]): self.rows[j][0] for j in forms.support}
        support = sorted(set().union(*read.values()))
        used = sum(len(row) - row.count(0) for row in forms.rows)
        if used <= 2 * len(forms.rows) or self._longest <= 1 or not support:
            return Forms(support, [self._one(forms.support, row, support) for row in forms.rows])
        return self._by_packed_forms(forms, support, reach)

    @cached_property
    def _repeats(self) -> int:
        """At least how often one row reads one index."""
        return max(len(indices) - len(set(indices)) for indices in _distinct(self.rows, 0)) + 1

    def _one(
        self, outputs: Sequence[int], form: Sequence[int], support: Sequence[int]
    ) -> list[int]:
        totals = dict.fromkeys(support, 0)
        for j, coefficient in compress(zip(outputs, form, strict=True), form):
            for index, weight in zip(*self.rows[j], strict=True):
                totals[index] += coefficient * weight
        return [total >> self._bits for total in totals.values()]

    def _by_packed_weights(self, forms: Forms, reach: int) -> Forms:
        """A lane for each input."""
        lanes = lanes_for(self._width, max(reach, self._largest), self._bits // 8)
        if lanes not in self._packed:
            self._packed[lanes] = [lanes.pack(weights) for _, weights in self.rows]
        packed = list(map(self._packed[lanes].__getitem__, forms.support))
        totals = (sum(map(mul, compress(packed, row), filter(None, row))) for row in forms.rows)
        return Forms(range(self._width), list(map(lanes.unpack, totals)))

    def _by_packed_forms(self, forms: Forms, support: Sequence[int], reach: int) -> Forms:
        """A lane for each form, so that only the weights that exist are multiplied."""
        largest = max(max(max(row), -min(row)) for row in forms.rows)
        lanes = lanes_for(len(forms.rows), max(reach, largest), self._bits // 8)
        packed = [0] * len(self.rows)
        for j, column in zip(forms.support, zip(*forms.rows, strict=True), strict=True):
            packed[j] = lanes.pack(column)
        totals = []
        for outputs, weights in map(self._columns.__getitem__, support):
            read = list(map(packed.__getitem__, outputs))
            totals.append(sum(map(mul, filter(None, read), compress(weights, read))))
        return Forms(support, list(zip(*map(lanes.unpack, totals), strict=True)))

    @cached_property
    def _columns(self) -> list[tuple[list[int], list[int]]]:
        columns: list[tuple[list[int], list[int]]] = [([], []) for _ in range(self._width)]
        for j, row in enumerate(self.rows):
            for index, weight in zip(*row, strict=True):
                outputs, weights = columns[index]
                outputs.append(j)
                weights.append(weight)
        return columns


def _distinct(rows: Sequence[Row], part: int) -> list[Sequence[int]]:
    return list({id(row[part]): row[part] for row in rows}.values())
