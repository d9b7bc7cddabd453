"""How far the input of a hidden layer can move before a margin behind it is used up."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from operator import mul

from nncheck.arithmetic.linear_maps import LinearMap
from nncheck.arithmetic.matrices import Matrix
from nncheck.arithmetic.vectors import Interval, Vector
from nncheck.models.activations import negative_slope, steepest_slope
from nncheck.models.architecture import Operator
from nncheck.models.network import Affine, Input, Network, Rectifier


class HiddenLayer:
    """A margin is weights · activation(z) + offset, and a change d moves z[k] by |row k|₁ d."""

    def __init__(self, matrix: Matrix, activation: Operator) -> None:
        self.matrix, self._activation = matrix, activation
        self.slope = negative_slope(activation)
        self._reaches = [sum(map(abs, row)) for row in matrix.rows]
        self._columns = list(zip(*matrix.rows, strict=True))
        self._gradient_size = lru_cache(maxsize=4096)(self._size_through_rows)

    def network(self, slope: Fraction) -> Network:
        """The layer on its own, as rectifiers with this slope."""
        rows, width, unit = self.matrix.rows, self.matrix.width, 1 << self.matrix.shift
        linear = LinearMap([(range(width), row) for row in rows], width, unit)
        affine = Affine(len(rows), [(0, linear)], Vector(self.matrix.bias, unit, 0))
        return Network((width,), [Input(width), affine, Rectifier(len(rows), 1, slope)])

    def _worst_slope(self, weights: Sequence[int]) -> int:
        return sum(map(mul, map(abs, weights), self._reaches))

    def is_constant(self, weights: Sequence[int]) -> bool:
        return not self._worst_slope(weights)

    def _size_through_rows(self, factors: tuple[int, ...]) -> int:
        return sum(abs(sum(map(mul, factors, column))) for column in self._columns)

    def radius(self, z: Vector, weights: Sequence[int], margin: Interval) -> Interval:
        """The margin must be positive, and in the units of the weights.

        Near z, a unit of two linear pieces is its own piece, plus (1 - slope) times how far it has
        crossed to the other. So the margin falls by at most d times the size of its gradient, plus
        the crossings of the units whose weight makes that a loss.
        """
        unit, slope = 1 << self.matrix.shift, self.slope
        worst = steepest_slope(self._activation) * self._worst_slope(weights)
        plain = Interval(margin.lower * unit / worst, margin.upper * unit / worst)
        if slope is None:
            return plain
        below, above = slope.numerator, slope.denominator
        units = list(zip(weights, z.values, self._reaches, strict=True))
        gradient = self._gradient_size(tuple(w * (above if v > 0 else below) for w, v, _ in units))
        losses = [(w * (below - above), abs(v), r) for w, v, r in units if w * (below - above) > 0]
        # A unit may truly be on its other side, by the radius: that is in the margin, but no loss.
        doubt = z.radius * abs(below - above) * sum(map(abs, weights))
        ends = []
        for end, fallback, sign in zip(margin, plain, (-1, 1), strict=True):
            top = end * z.denominator * above + sign * doubt
            ends.append(
                max(
                    _first_zero(top, gradient, losses, sign * z.radius) * unit / z.denominator,
                    fallback,
                )
            )
        return Interval(*ends)


def _first_zero(
    start: Fraction, slope: int, losses: Sequence[tuple[int, int, int]], shift: int
) -> Fraction:
    """The t at which start - slope * t - sum(loss * max(reach * t - gap - shift, 0)) is zero.

    Counting any set of units as crossed gives a line above that function, whose zero is not too
    small. Dropping those not crossed there can only lower it, so the last line meets the function.
    Where a line is level, 0 is a safe answer.
    """
    crossed = losses
    while True:
        steepness = slope + sum(loss * reach for loss, _, reach in crossed)
        if not steepness:
            return Fraction(0)
        zero = (start + sum(loss * (gap + shift) for loss, gap, _ in crossed)) / steepness
        top, bottom = zero.numerator, zero.denominator
        fewer = [unit for unit in crossed if unit[2] * top > (unit[1] + shift) * bottom]
        if len(fewer) == len(crossed):
            return zero
        crossed = fewer
