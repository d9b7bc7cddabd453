"""Affine maps with exact dyadic coefficients."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from operator import mul

from nncheck.arithmetic.lanes import Lanes, lanes_for
from nncheck.arithmetic.vectors import Precision, Vector, ceil_div

_PACKED_BITS = 128
"""Above this precision the lanes are mostly padding, and plain dot products are faster."""
_PACKED_WEIGHTS = 2**17
"""Above this size packing the columns costs more than it saves, and `each` packs the inputs."""
_LONG_ROW = 256


def scaled_row(row: Sequence[int], places: int) -> Sequence[int]:
    """Times 2^places. A long row is kept in machine words if it fits, at a fifth of the memory."""
    values = [value << places for value in row] if places else row
    if len(values) < _LONG_ROW or isinstance(values, array):
        return values
    try:
        return array("q", values)
    except OverflowError:
        return values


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
        if len(parts) == 1:
            return parts[0]
        shift = max(part.shift for part in parts)
        rows = [scaled_row(row, shift - part.shift) for part in parts for row in part.rows]
        return Matrix(rows, [b << shift - part.shift for part in parts for b in part.bias], shift)

    def at(self, precision: Precision) -> Callable[[Vector], Vector]:
        """The map on enclosures. The radius grows by the largest absolute row sum."""
        if precision not in self._maps:
            packs = precision.bits is not None and precision.bits <= _PACKED_BITS
            packs = packs and self.width * len(self.rows) <= _PACKED_WEIGHTS
            plain = partial(self._apply_plainly, precision)
            self._maps[precision] = _PackedMatrix(self, precision).apply if packs else plain
        return self._maps[precision]

    def each(self, vectors: Sequence[Vector], precision: Precision) -> list[Vector]:
        """The map on many enclosures, with a lane for each, so that a weight is read once."""
        unit, settled = precision.unit, [precision.settle(*x) for x in vectors]
        lane = {
            values: k for k, values in enumerate(dict.fromkeys(tuple(x.values) for x in settled))
        }
        if precision.bits is None or any(len(values) != self.width for values in lane):
            raise ValueError("lanes need vectors of the matrix's width, over one denominator")
        largest = max(max(map(abs, values)) for values in lane)
        lanes = lanes_for(len(lane), max(self.norm, 1) * largest, 0)
        packed = [lanes.pack(column) for column in zip(*lane, strict=True)]
        products = list(
            zip(*(lanes.unpack(sum(map(mul, packed, r))) for r in self.rows), strict=True)
        )
        bias = [b * unit for b in self.bias]
        # Rounding down moves a value by less than one unit.
        rounded = [[p + b >> self.shift for p, b in zip(ps, bias, strict=True)] for ps in products]
        return [
            Vector(rounded[lane[tuple(x.values)]], unit, (self.norm * x.radius >> self.shift) + 2)
            for x in settled
        ]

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
