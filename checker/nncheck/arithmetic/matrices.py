"""Affine maps with exact dyadic coefficients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from operator import mul

from nncheck.arithmetic.lanes import Lanes, lanes_for
from nncheck.arithmetic.vectors import Precision, Vector, ceil_div

_PACKED_BITS = 128
"""Above this precision the lanes are mostly padding, and plain dot products are faster."""


class Matrix:
    """x -> (rows · x + bias) / 2^shift."""

    def __init__(self, rows: Sequence[Sequence[int]], bias: Sequence[int], shift: int) -> None:
        self.rows, self.bias, self.shift = rows, bias, shift
        self.width = len(rows[0])
        if len(bias) != len(rows) or any(len(row) != self.width for row in rows):
            raise ValueError("a matrix must be rectangular")
        self.norm = max(sum(map(abs, row)) for row in rows)
        self._maps: dict[Precision, Callable[[Vector], Vector]] = {}

    @staticmethod
    def stacked(parts: Sequence[Matrix]) -> Matrix:
        """One map that gives the results of several, one after another."""
        shift = max(part.shift for part in parts)
        rows = [[w << shift - part.shift for w in row] for part in parts for row in part.rows]
        return Matrix(rows, [b << shift - part.shift for part in parts for b in part.bias], shift)

    def at(self, precision: Precision) -> Callable[[Vector], Vector]:
        """The map on enclosures. The radius grows by the largest absolute row sum."""
        if precision not in self._maps:
            packs = precision.bits is not None and precision.bits <= _PACKED_BITS
            plain = partial(self._apply_plainly, precision)
            self._maps[precision] = _PackedMatrix(self, precision).apply if packs else plain
        return self._maps[precision]

    def _apply_plainly(self, precision: Precision, x: Vector) -> Vector:
        if len(x.values) != self.width:
            raise ValueError("a matrix was applied to a vector of another length")
        values = [
            sum(map(mul, row, x.values)) + bias * x.denominator
            for row, bias in zip(self.rows, self.bias, strict=True)
        ]
        return precision.settle(values, x.denominator << self.shift, self.norm * x.radius)


class _PackedMatrix:
    """A matrix with each column in one integer, for vectors over the denominator 2^bits.

    A few tiny weights would widen every lane, so coefficients are cut to `bits` + 8 binary places.
    What is cut off is counted in the radius.
    """

    def __init__(self, matrix: Matrix, precision: Precision) -> None:
        self._precision, bits = precision, precision.bits or 0
        self._bytes = ceil_div(min(matrix.shift, bits + 8), 8)
        self._places = places = 8 * self._bytes
        self._rows = [[(w << places) >> matrix.shift for w in row] for row in matrix.rows]
        self._bias = [(b << places + bits) >> matrix.shift for b in matrix.bias]
        self._cut = matrix.width if places < matrix.shift else 0
        self._norm = max(sum(map(abs, row)) for row in self._rows)
        self._largest_bias = max(map(abs, self._bias))
        self._columns: dict[Lanes, list[int]] = {}
        self._by_size: dict[int, tuple[Lanes, list[int], int]] = {}

    def _pack(self, size: int) -> tuple[Lanes, list[int], int]:
        """For inputs below 2^size, in lanes that they cannot overflow."""
        lanes = lanes_for(len(self._rows), (self._norm << size) + self._largest_bias, self._bytes)
        if lanes not in self._columns:
            self._columns[lanes] = [lanes.pack(column) for column in zip(*self._rows, strict=True)]
        self._by_size[size] = lanes, self._columns[lanes], lanes.pack(self._bias)
        return self._by_size[size]

    def apply(self, x: Vector) -> Vector:
        values, unit, radius = x if x[1] == self._precision.unit else self._precision.settle(*x)
        size = max(map(int.bit_length, values))
        lanes, columns, bias = self._by_size.get(size) or self._pack(size)
        if len(values) != len(columns):
            raise ValueError("a matrix was applied to a vector of another length")
        if 0 in values:
            total = sum(map(mul, compress(columns, values), filter(None, values)), bias)
        else:
            total = sum(map(mul, columns, values), bias)
        # Before the final shift, the input's radius costs norm * radius, each cut weight less
        # than |x|, and the cut bias less than 1. Then both this error and the sum are rounded.
        error = self._norm * radius + self._cut * ((1 << size) + radius)
        return Vector(lanes.unpack(total), unit, (error >> self._places) + 2)
