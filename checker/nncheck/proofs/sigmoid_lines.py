"""Lines below the logistic function on a range, in fixed point.

The function is convex left of zero, so there it lies above each tangent. It is concave right of
zero, so there it lies above any line that it is above at both ends. The slope may be any number.
"""

from __future__ import annotations

from functools import lru_cache

from nncheck.arithmetic.functions import LOGISTIC_ERROR, logistic


@lru_cache(maxsize=2**17)
def line_below(lower: int, upper: int, hint: int, steps: int, bits: int) -> tuple[int, int]:
    """A slope and an offset, all over 2^bits. `hint / steps` places a tangent left of zero."""
    unit, bend = 1 << bits, min(upper, 0)
    touch = lower + (bend - lower) * min(hint, steps) // steps if lower < 0 else lower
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
