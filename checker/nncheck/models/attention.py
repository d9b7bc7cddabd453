"""From the dot products of a query with the keys to attention weights, on enclosures."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from nncheck.arithmetic.functions import EXP_ERROR, exp_negative
from nncheck.arithmetic.vectors import Precision, Vector, simplex_threshold
from nncheck.models.architecture import Scale

_SCALE_BITS = 12
_REMEMBERED = 2**15


class Weights(NamedTuple):
    """Not negative, and within `error` in L1 of the true weights, which sum to 1.

    They sum to at most 1 themselves, so the error never exceeds 2.
    """

    values: Sequence[int]
    denominator: int
    error: int


@cache
def _fixed_point(top: int, bottom: int, root: int, bits: int) -> int:
    """top / bottom / sqrt(root), rounded down."""
    return math.isqrt((top**2 << 2 * bits) // (bottom**2 * root))


def scaled(x: Vector, scale: Scale, precision: Precision) -> Vector:
    top, bottom = scale.factor.numerator, scale.factor.denominator
    if precision.bits is None and scale.root == 1:
        return precision.settle([v * top for v in x.values], x.denominator * bottom, x.radius * top)
    bits = precision.require_bits("an irrational scale") + _SCALE_BITS
    factor = _fixed_point(top, bottom, scale.root, bits)
    values, unit, radius = precision.settle(*x)
    # The true factor is less than one of its units larger. Then values and radius are rounded down.
    error = radius * (factor + 1) + max(map(abs, values))
    return Vector([v * factor >> bits for v in values], unit, (error >> bits) + 2)


def sparsemax(scores: Vector) -> Weights:
    """The threshold is 1-Lipschitz in L∞, so a weight moves by at most twice the radius.

    A score that far below the threshold has the weight 0 on the whole enclosure. If that leaves
    one score, its weight is exactly 1.
    """
    threshold, count = simplex_threshold(scores.values, scores.denominator)
    gaps = [score * count - threshold for score in scores.values]
    move = 2 * scores.radius * count
    moving = sum(gap > -move for gap in gaps)
    unit = scores.denominator * count
    error = min(moving * move, 2 * unit) if moving > 1 else 0
    return Weights([max(gap, 0) for gap in gaps], unit, error)


def softmax(
    scores: Vector,
    precision: Precision,
    exp: Callable[[Sequence[int], int], list[int]] = exp_negative,
) -> Weights:
    """Moving the scores by d moves the weights at the L1 speed sum w |d - mean d|.

    With |d| <= r that is at most r, and also at most 4 r times the weight outside the top score.
    For r <= 1/4 that weight cannot double on the way.

    The top term is exactly 1, so an L1 error in the terms costs the weights at most twice that.
    """
    bits = precision.require_bits("softmax")
    values, unit, radius = precision.settle(*scores)
    top = max(values)
    terms = exp([top - value for value in values], bits)
    inverse = (unit << bits) // sum(terms)
    rounding = (2 * EXP_ERROR + 2) * len(terms)
    if 4 * radius <= unit:
        radius = min(radius, (8 * radius * (unit - inverse + rounding) >> bits) + 1)
    return Weights(
        [term * inverse >> bits for term in terms], unit, min(radius + rounding, 2 * unit)
    )


def attend(products: Vector, kind: str, scale: Scale, precision: Precision) -> Weights:
    """Exactly equal scores get equal weights, whatever the kind and the scale."""
    values = products.values
    if len(values) == 1 or (not products.radius and min(values) == max(values)):
        return Weights([1] * len(values), len(values), 0)
    scores = scaled(products, scale, precision)
    return softmax(scores, precision) if kind == "softmax" else sparsemax(scores)


class RememberedSoftmax:
    """For a head in which each score depends only on two places, a token at a position each.

    It gives the same weights as `attend` would, under the largest radius of any score it holds.
    """

    def __init__(self, scale: Scale, precision: Precision) -> None:
        self._scale, self._precision = scale, precision
        self._scores: dict[int, dict[int, int]] = {}
        self._terms: dict[int, int] = {}
        self._radius = self._count = 0

    def recall(self, query: int, keys: Sequence[int]) -> Weights | None:
        try:
            scores = list(map(self._scores[query].__getitem__, keys))
        except KeyError:
            return None
        return softmax(
            Vector(scores, self._precision.unit, self._radius), self._precision, self._exp
        )

    def learn(self, query: int, keys: Sequence[int], products: Vector) -> Weights:
        scores = scaled(products, self._scale, self._precision)
        if self._count < _REMEMBERED:
            known = self._scores.setdefault(query, {})
            self._count -= len(known)
            known.update(zip(keys, scores.values, strict=True))
            self._count += len(known)
            self._radius = max(self._radius, scores.radius)
        return softmax(scores, self._precision)

    def _exp(self, sizes: Sequence[int], bits: int) -> list[int]:
        try:
            return list(map(self._terms.__getitem__, sizes))
        except KeyError:
            terms = exp_negative(sizes, bits)
        if len(self._terms) < _REMEMBERED:
            self._terms.update(zip(sizes, terms, strict=True))
        return terms
