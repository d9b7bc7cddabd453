"""Affine maps with exact dyadic coefficients."""

from __future__ import annotations

from collections.abc import Sequence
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
        self._packed: dict[int, _PackedMatrix] = {}

    def apply(self, x: Vector, precision: Precision) -> Vector:
        """The radius grows by the operator norm in L∞, the largest absolute row sum."""
        if len(x.values) != self.width:
            raise ValueError("a matrix was applied to a vector of another length")
        bits = precision.bits
        if bits is not None and bits <= _PACKED_BITS and x.denominator == precision.unit:
            if bits not in self._packed:
                self._packed[bits] = _PackedMatrix(self, bits)
            return self._packed[bits].apply(x)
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

    def __init__(self, matrix: Matrix, bits: int) -> None:
        self._bytes = ceil_div(min(matrix.shift, bits + 8), 8)
        self._places = places = 8 * self._bytes
        self._rows = [[(w << places) >> matrix.shift for w in row] for row in matrix.rows]
        self._bias = [(b << places + bits) >> matrix.shift for b in matrix.bias]
        self._cut = matrix.width if places < matrix.shift else 0
        self._norm = max(sum(map(abs, row)) for row in self._rows)
        self._largest_bias = max(map(abs, self._bias))
        self._columns: dict[Lanes, tuple[list[int], int]] = {}

    def apply(self, x: Vector) -> Vector:
        values, unit, radius = x
        largest = max(max(values), -min(values), 1)
        lanes = lanes_for(len(self._rows), self._norm * largest + self._largest_bias, self._bytes)
        if lanes not in self._columns:
            packed = [lanes.pack(column) for column in zip(*self._rows, strict=True)]
            self._columns[lanes] = packed, lanes.pack(self._bias)
        columns, bias = self._columns[lanes]
        total = sum(map(mul, compress(columns, values), filter(None, values)), bias)
        # Before the final shift, the input's radius costs norm * radius, each cut weight less
        # than |x|, and the cut bias less than 1. Then both this error and the sum are rounded.
        error = self._norm * radius + self._cut * (largest + radius)
        return Vector(lanes.unpack(total), unit, (error >> self._places) + 2)
