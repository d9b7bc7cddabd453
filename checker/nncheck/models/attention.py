"""One attention head on enclosures: scores, their weights, and the mixture of values."""

from __future__ import annotations

from collections.abc import Sequence
from operator import mul
from typing import NamedTuple

from nncheck.arithmetic.vectors import Precision, Vector, aligned, simplex_threshold
from nncheck.errors import BadInput
from nncheck.models.architecture import Scale


class Weights(NamedTuple):
    """Within `error` in L1 of the true weights, which are non-negative and sum to 1."""

    values: Sequence[int]
    denominator: int
    error: int


def dot_products(query: Vector, keys: Sequence[Vector]) -> Vector:
    """|q·k - q'·k'| <= |q|₁ r(k) + |k|₁ r(q) + width * r(q) r(k)."""
    keys = aligned(keys)
    values = [sum(map(mul, query.values, key.values)) for key in keys]
    key_radius = max(key.radius for key in keys)
    key_size = max(sum(map(abs, key.values)) for key in keys)
    query_size = sum(map(abs, query.values)) + len(query.values) * query.radius
    radius = query_size * key_radius + key_size * query.radius
    return Vector(values, query.denominator * keys[0].denominator, radius)


def scaled(x: Vector, scale: Scale, precision: Precision) -> Vector:
    if scale.root != 1:
        raise BadInput("the checker cannot evaluate an irrational scale")
    top, bottom = scale.factor.numerator, scale.factor.denominator
    return precision.settle([v * top for v in x.values], x.denominator * bottom, x.radius * top)


def sparsemax(scores: Vector) -> Weights:
    """The threshold is 1-Lipschitz in L∞, so a weight moves by at most twice the radius.

    A score that far below the threshold has the weight 0 on the whole enclosure. If that leaves
    one score, its weight is exactly 1.
    """
    threshold, count = simplex_threshold(scores.values, scores.denominator)
    gaps = [score * count - threshold for score in scores.values]
    move = 2 * scores.radius * count
    moving = sum(gap > -move for gap in gaps)
    error = moving * move if moving > 1 else 0
    return Weights([max(gap, 0) for gap in gaps], scores.denominator * count, error)


def mix(weights: Weights, rows: Sequence[Vector], precision: Precision) -> Vector:
    """The true weights average the rows' errors. Their own error costs at most the largest row."""
    rows = aligned(rows)
    columns = zip(*[row.values for row in rows], strict=True)
    values = [sum(map(mul, weights.values, column)) for column in columns]
    largest = max(max(map(abs, row.values)) for row in rows)
    radius = max(row.radius for row in rows) * weights.denominator + weights.error * largest
    return precision.settle(values, weights.denominator * rows[0].denominator, radius)
