"""The keys or the values of a prefix: a matrix that grows by one enclosed row at a time."""

from __future__ import annotations

from collections.abc import Sequence
from operator import mul

from nncheck.arithmetic.lanes import Lanes, lanes_for
from nncheck.arithmetic.vectors import Precision, Vector, aligned


class Row:
    """A vector that remembers how it was packed."""

    __slots__ = ("_packed", "largest", "vector")

    def __init__(self, vector: Vector) -> None:
        self.vector = vector
        self.largest = max(map(abs, vector.values))
        self._packed: dict[Lanes, int] = {}

    def pack(self, lanes: Lanes) -> int:
        if lanes not in self._packed:
            self._packed[lanes] = lanes.pack(self.vector.values)
        return self._packed[lanes]


class Rows:
    """Rows over one denominator, within one radius. What was packed for `earlier` is used again."""

    __slots__ = ("_earlier", "_packed", "denominator", "largest", "radius", "rows")
    rows: list[Row]
    largest: int
    radius: int
    denominator: int

    def __init__(self, earlier: Rows | None, row: Row) -> None:
        self._packed: dict[object, list[int]] = {}
        _, self.denominator, radius = row.vector
        if earlier is not None and earlier.denominator == self.denominator:
            self._earlier = earlier._packed
            self.rows = [*earlier.rows, row]
            self.largest = max(earlier.largest, row.largest)
            self.radius = max(earlier.radius, radius)
            return
        self._earlier = {}
        self.rows = [row]
        if earlier is not None:
            self.rows = list(map(Row, aligned([r.vector for r in [*earlier.rows, row]])))
        self.denominator = self.rows[0].vector.denominator
        self.largest = max(r.largest for r in self.rows)
        self.radius = max(r.vector.radius for r in self.rows)

    def _dropped(self, denominator: int, precision: Precision) -> int:
        """The low bytes that a product of two numbers at this precision can shed."""
        return precision.bytes if denominator == self.denominator == precision.unit else 0

    def _result(self, values: Sequence[int], denominator: int, radius: int, dropped: int) -> Vector:
        """Shedding bytes rounds down both the values and the radius."""
        denominator *= self.denominator
        if not dropped:
            return Vector(values, denominator, radius)
        return Vector(values, denominator >> 8 * dropped, (radius >> 8 * dropped) + 2)

    def dot(self, x: Vector, precision: Precision) -> Vector:
        """Each row times x. |x·k - x'·k'| <= |x|₁ r(k) + width * r(x) * (|k|∞ + r(k))."""
        size, dropped = sum(map(abs, x.values)), self._dropped(x.denominator, precision)
        lanes = lanes_for(len(self.rows), (size or 1) * self.largest, dropped)
        if len(x.values) != len(self.rows[-1].vector.values):
            raise ValueError("cannot multiply vectors of different lengths")
        total = sum(map(mul, self._columns(lanes), x.values))
        radius = size * self.radius + len(x.values) * x.radius * (self.largest + self.radius)
        return self._result(lanes.unpack(total), x.denominator, radius, dropped)

    def _columns(self, lanes: Lanes) -> list[int]:
        """Each coordinate packed across the rows. A new row is one more lane."""
        columns = self._packed.get(lanes.size)
        if columns is None:
            if lanes.size in self._earlier:
                shift = 8 * lanes.size * (len(self.rows) - 1)
                pairs = zip(self._earlier[lanes.size], self.rows[-1].vector.values, strict=True)
                columns = [column + (value << shift) for column, value in pairs]
            else:
                matrix = zip(*[row.vector.values for row in self.rows], strict=True)
                columns = list(map(lanes.pack, matrix))
            self._packed[lanes.size] = columns
        return columns

    def average(
        self, weights: Sequence[int], denominator: int, error: int, precision: Precision
    ) -> Vector:
        """By non-negative weights that are within `error` in L1 of true ones, which sum to 1.

        The true weights average the rows' errors. Their own error costs at most the largest entry.
        """
        if len(weights) != len(self.rows):
            raise ValueError("each row needs one weight")
        dropped, width = self._dropped(denominator, precision), len(self.rows[0].vector.values)
        lanes = lanes_for(width, (sum(weights) or 1) * self.largest, dropped)
        packed = self._packed[lanes] = (
            [*self._earlier[lanes], self.rows[-1].pack(lanes)]
            if lanes in self._earlier
            else [row.pack(lanes) for row in self.rows]
        )
        total = sum(map(mul, packed, weights))
        radius = self.radius * denominator + error * self.largest
        result = self._result(lanes.unpack(total), denominator, radius, dropped)
        return result if dropped else precision.settle(*result)
