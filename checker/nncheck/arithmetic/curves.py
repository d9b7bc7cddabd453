"""The smooth activations, which both rise, and lines on either side of them, in fixed point.

Ranges, slopes and offsets are integers over 2^bits. A hint from 0 to HINT_STEPS places a tangent.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from nncheck.arithmetic.functions import LOGISTIC_ERROR, SOFTPLUS_ERROR, logistic, softplus

HINT_STEPS = 128
BELOW, ABOVE = 1, -1


class Line(NamedTuple):
    """side * (f(z) - slope * z - offset) is at least 0, or above 0 if it is strict."""

    side: int
    slope: int
    offset: int
    strict: bool = False


class Curve(ABC):
    name: str
    error: int

    @abstractmethod
    def values(self, points: Sequence[int], bits: int) -> list[int]:
        """Each within `error` units."""

    @abstractmethod
    def line(self, side: int, lower: int, upper: int, hint: int, bits: int) -> tuple[int, int]:
        """The slope and the offset of a line that is on that side throughout the range."""

    @abstractmethod
    def _own_lines(self, lower: int | None, upper: int | None, bits: int) -> dict[str, Line]:
        """What holds without rounding, or on a range without an end."""

    def lines(self, lower: int | None, upper: int | None, bits: int) -> dict[str, Line]:
        """Named lines that hold throughout a range, whose ends may be missing."""
        lines = self._own_lines(lower, upper, bits)
        if lower is not None:
            lines["floor"] = Line(BELOW, 0, self.values([lower], bits)[0] - self.error)
        if upper is not None:
            lines["ceiling"] = Line(ABOVE, 0, self.values([upper], bits)[0] + self.error)
        if lower is not None and upper is not None:
            for word, side in (("below", BELOW), ("above", ABOVE)):
                hints = {self.line(side, lower, upper, k, bits): k for k in (HINT_STEPS, 64, 0)}
                lines |= {f"{word} {k}": Line(side, *line) for line, k in hints.items()}
        return lines


@lru_cache(maxsize=2**17)
def _below_sigmoid(lower: int, upper: int, hint: int, bits: int) -> tuple[int, int]:
    """Left of zero it is convex, so it lies above each tangent. Right of zero it is concave, so it
    lies above any line that it is above at both ends. The slope may be any number."""
    unit, bend = 1 << bits, min(upper, 0)
    touch = lower + (bend - lower) * min(hint, HINT_STEPS) // HINT_STEPS if lower < 0 else lower
    value, last = logistic([touch, upper], bits)
    derivative = value * (unit - value) >> bits  # within one unit more than the value is
    slope = (last - value << bits) // (upper - touch) if upper > touch else derivative
    # Points that the line must not be above, with their heights over 2^(2 bits).
    points = [(upper, last - LOGISTIC_ERROR << bits)]
    if lower >= 0:
        points.append((lower, value - LOGISTIC_ERROR << bits))
    else:
        slope = min(slope, derivative)
        for z in (lower, bend):
            doubt = (LOGISTIC_ERROR << bits) + (LOGISTIC_ERROR + 1) * abs(z - touch)
            points.append((z, (value << bits) + derivative * (z - touch) - doubt))
    return slope, min(height - slope * z for z, height in points) >> bits


class _Sigmoid(Curve):
    """1 / (1 + exp(-z)). What is above it mirrors what is below, since f(z) = 1 - f(-z)."""

    name, error = "sigmoid", LOGISTIC_ERROR

    def values(self, points: Sequence[int], bits: int) -> list[int]:
        return logistic(points, bits)

    def line(self, side: int, lower: int, upper: int, hint: int, bits: int) -> tuple[int, int]:
        if side == BELOW:
            return _below_sigmoid(lower, upper, hint, bits)
        slope, offset = _below_sigmoid(-upper, -lower, hint, bits)
        return slope, (1 << bits) - offset

    def _own_lines(self, lower: int | None, upper: int | None, bits: int) -> dict[str, Line]:
        """On one side of zero it lies between its tangent at (0, 1/2) and any chord from there."""
        half = 1 << bits - 1
        lines = {"positive": Line(BELOW, 0, 0, True), "below one": Line(ABOVE, 0, 2 * half, True)}
        for side, near, far in ((BELOW, lower, upper), (ABOVE, upper, lower)):
            if near is not None and side * near >= 0:
                rise = logistic([abs(far)], bits)[0] - LOGISTIC_ERROR - half if far else 0
                lines[f"tangent {side:+}"] = Line(-side, half // 2, half)
                lines[f"chord {side:+}"] = Line(side, max(rise << bits, 0) // abs(far or 1), half)
        return lines


class _Softplus(Curve):
    """log(1 + exp(z)). It is convex, and its derivative is the sigmoid."""

    name, error = "softplus", SOFTPLUS_ERROR

    def values(self, points: Sequence[int], bits: int) -> list[int]:
        return softplus(points, bits)

    def line(self, side: int, lower: int, upper: int, hint: int, bits: int) -> tuple[int, int]:
        """It is above each tangent, and below any line that it is below at both ends."""
        if side == BELOW:
            touch = lower + (upper - lower) * min(hint, HINT_STEPS) // HINT_STEPS
            (value,), (slope,) = softplus([touch], bits), logistic([touch], bits)
            doubt = (self.error << bits) + LOGISTIC_ERROR * (upper - lower)
            return slope, (value << bits) - slope * touch - doubt >> bits
        first, last = softplus([lower, upper], bits)
        slope = (last - first << bits) // max(upper - lower, 1)
        offset = max((first << bits) - slope * lower, (last << bits) - slope * upper)
        return slope, (offset >> bits) + 1 + self.error

    def _own_lines(self, lower: int | None, upper: int | None, bits: int) -> dict[str, Line]:
        """f(z) - z is f(-z), which is positive and falls."""
        unit = 1 << bits
        lines = {"positive": Line(BELOW, 0, 0, True), "over z": Line(BELOW, unit, 0, True)}
        if lower is not None:
            lines["near z"] = Line(ABOVE, unit, softplus([-lower], bits)[0] + self.error)
        return lines


SIGMOID: Curve = _Sigmoid()
SOFTPLUS: Curve = _Softplus()
