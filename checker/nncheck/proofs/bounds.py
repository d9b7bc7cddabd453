"""Bounds on every neuron of a network over a box, by intervals and by back-substitution.

To bound a neuron from below, keep a linear form in earlier layers and a constant whose sum is at
most the neuron. Layer by layer the form is traded for one further back, and whatever the trade
leaves over is bounded with the bounds already proved. Hints only choose the new form, so no hint
can make a bound wrong.

Values are integers over 2^bits, coefficients over 2^(bits - 4), and constants over their product.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from operator import add, mul, sub
from typing import NamedTuple

from nncheck.arithmetic.curves import ABOVE, BELOW, HINT_STEPS
from nncheck.arithmetic.linear_maps import Forms, products
from nncheck.arithmetic.vectors import Interval, ceil_div
from nncheck.errors import Imprecise
from nncheck.models.network import Affine, Network, Rectifier, Smooth

PRECISIONS = (32, 40, 64, 128, 256, 1024)
_VALUE_BITS = 4096


class Range(NamedTuple):
    lower: list[int]
    upper: list[int]


class Hints(NamedTuple):
    """For each form, a number from 0 to HINT_STEPS for each of some neurons of an activation.

    It picks a slope between those of a rectifier's two pieces, or the place of a curve's tangent.
    """

    neurons: Sequence[int]
    rows: Sequence[bytes]


@lru_cache(maxsize=64)
def _hinted_slopes(p: int, q: int, bits: int) -> list[int]:
    return [(p * HINT_STEPS + (q - p) * k << bits) // (q * HINT_STEPS) for k in range(256)]


def _taken(values: Sequence[int], places: Sequence[int]) -> list[int]:
    return list(map(values.__getitem__, places))


def _least_values(forms: Forms, box: Range) -> list[int]:
    """Each form at the box's centre, less its size times the half-widths, rounded down."""
    lower, upper = _taken(box.lower, forms.support), _taken(box.upper, forms.support)
    middle, width = list(map(add, lower, upper)), list(map(sub, upper, lower))
    return [sum(map(mul, a, middle)) - sum(map(mul, map(abs, a), width)) >> 1 for a in forms.rows]


def _summed(first: Forms | None, second: Forms) -> Forms:
    if first is None:
        return second
    support, rows = list(dict.fromkeys([*first.support, *second.support])), []
    for a, b in zip(first.rows, second.rows, strict=True):
        totals = dict.fromkeys(support, 0) | dict(zip(first.support, a, strict=True))
        for index, coefficient in zip(second.support, b, strict=True):
            totals[index] += coefficient
        rows.append(list(totals.values()))
    return Forms(support, rows)


class Bounds:
    """Layers get their interval bounds in order, each from the best bounds known before it.

    Float32 errors follow the sizes of values, so there they get them again after any change.
    """

    def __init__(self, network: Network, box: Sequence[Interval], bits: int) -> None:
        if len(box) != network.layers[0].size or bits % 8:
            raise ValueError("the box or the precision does not fit")
        self._layers, self._bits, unit = network.layers, bits, 1 << bits
        lower = [end * unit // 1 for end, _ in box]
        self._ranges = [Range(lower, [-(-end * unit // 1) for _, end in box])]
        self._offsets: dict[int, Range] = {}
        """For an affine layer, a range for its value minus that of its rounded maps."""
        self._float32, self._errors = network.float32, dict[int, list[int]]()
        self._next = 1
        """The first layer that is still to get interval bounds."""

    def copy(self) -> Bounds:
        """Offsets and errors stay true when ranges shrink."""
        self._range(len(self._layers) - 1)
        other = copy.copy(self)
        other._ranges = list(self._ranges)
        other._offsets, other._errors = dict(self._offsets), dict(self._errors)
        return other

    def _own(self, index: int) -> Range:
        """A range to change. Copies may still hold the old one."""
        lower, upper = self._range(index)
        self._ranges[index] = Range(list(lower), list(upper))
        self._next = index + 1 if self._float32 else self._next
        return self._ranges[index]

    def assuming(self, index: int, neuron: int, at: Fraction, above: bool) -> Bounds:
        """The bounds where a neuron is at least, or at most, some number. It is rounded outward."""
        other, scaled = self.copy(), at * (1 << self._bits)
        lower, upper = other._own(index)
        if above:
            lower[neuron] = max(lower[neuron], math.floor(scaled))
        else:
            upper[neuron] = min(upper[neuron], math.ceil(scaled))
        return other

    def interval(self, index: int, neuron: int) -> Interval:
        return Interval(*(Fraction(end[neuron], 1 << self._bits) for end in self._range(index)))

    def least(
        self, form: Mapping[tuple[int, int], Fraction], hints: Mapping[int, Hints]
    ) -> Fraction:
        """A lower bound on a linear form, given by a coefficient for each (layer, neuron)."""
        layers: dict[int, dict[int, int]] = {}
        for (index, neuron), coefficient in form.items():
            layers.setdefault(index, {})[neuron] = math.floor(coefficient * (1 << self._bits - 4))
        self._range(max(layers, default=0))
        loss = sum(self._rounding_loss(index, list(row)) for index, row in layers.items())
        pending = {index: Forms(list(row), [list(row.values())]) for index, row in layers.items()}
        return Fraction(self._lowest(pending, 1, hints)[0] + loss, 1 << 2 * self._bits - 4)

    def intervals(self, index: int) -> list[Interval]:
        return [self.interval(index, neuron) for neuron in range(self._layers[index].size)]

    def float32_error(self, index: int, neuron: int) -> Fraction:
        self._range(index)
        return Fraction(self._errors[index][neuron], 1 << self._bits)

    def _range(self, index: int) -> Range:
        for at in range(self._next, index + 1):
            lower, upper = self._by_intervals(at)
            if max(max(upper), -min(lower)).bit_length() > _VALUE_BITS:
                raise Imprecise(f"a bound is over the limit of {_VALUE_BITS} bits")
            for old in self._ranges[at : at + 1]:
                lower, upper = list(map(max, lower, old.lower)), list(map(min, upper, old.upper))
            self._ranges[at : at + 1], self._next = [Range(lower, upper)], at + 1
        return self._ranges[index]

    def _by_intervals(self, index: int) -> Range:
        layer = self._layers[index]
        if isinstance(layer, Affine):
            return self._affine_range(index, layer)
        if isinstance(layer, Rectifier):
            return self._rectifier_range(layer)
        if not isinstance(layer, Smooth):
            raise ValueError("only the first layer is an input")
        values, error = layer.curve.values, layer.curve.error  # it rises
        lower, upper = (values(ends, self._bits) for ends in self._ranges[layer.source])
        return Range([v - error for v in lower], [v + error for v in upper])

    def _affine_range(self, index: int, layer: Affine) -> Range:
        bits, (bias, denominator, _) = self._bits, layer.bias
        middle = width = doubt = total = [0] * layer.size
        largest = 0
        for source, linear in layer.terms:
            (lower, upper), fixed = self._ranges[source], linear.fixed(bits)
            sizes = [max(-a, b) for a, b in zip(lower, upper, strict=True)]
            doubt = list(map(add, doubt, fixed.rounding_errors(sizes)))
            middle = list(map(add, middle, products(fixed.rows, list(map(add, lower, upper)))))
            spread = products(fixed.absolute_rows, list(map(sub, upper, lower)))
            width = list(map(add, width, spread))
            if layer.rounding:
                total = list(map(add, total, products(fixed.absolute_rows, sizes)))
                largest = max(largest, *sizes)
        if layer.rounding:  # the sizes of its terms are themselves only known within the doubt
            total = [ceil_div(t, 1 << bits) + d for t, d in zip(total, doubt, strict=True)]
            self._errors[index] = layer.rounding.errors(total, ceil_div(largest, 1 << bits), bits)
            doubt = list(map(add, doubt, self._errors[index]))
        rounded = [(value << bits) // denominator for value in bias]
        least = list(map(sub, rounded, doubt))
        most = [value + 1 + d for value, d in zip(rounded, doubt, strict=True)]
        self._offsets[index] = Range(least, most)
        return Range(
            [(m - w >> bits + 1) + c for m, w, c in zip(middle, width, least, strict=True)],
            [c - (-m - w >> bits + 1) for m, w, c in zip(middle, width, most, strict=True)],
        )

    def _rectifier_range(self, layer: Rectifier) -> Range:
        """Two linear pieces take their extremes at the ends of a range, or at zero within it."""
        p, q = layer.slope.numerator, layer.slope.denominator
        result = Range([], [])
        for lower, upper in zip(*self._ranges[layer.source], strict=True):
            values = [z * q if z > 0 else z * p for z in (lower, upper, min(max(lower, 0), upper))]
            result.lower.append(min(values) // q)
            result.upper.append(ceil_div(max(values), q))
        return result

    def tighten(
        self, index: int, lowers: Sequence[int], uppers: Sequence[int], hints: Mapping[int, Hints]
    ) -> None:
        """Bound some neurons of a layer from below, and some from above by their negatives."""
        known, places = self._own(index), self._bits - 4
        support = sorted({*lowers, *uppers})
        column, rows = {neuron: place for place, neuron in enumerate(support)}, []
        for neurons, sign in ((lowers, 1), (uppers, -1)):
            for neuron in neurons:
                rows.append([0] * len(support))
                rows[-1][column[neuron]] = sign << places
        found = [
            total >> places
            for total in self._lowest({index: Forms(support, rows)}, len(rows), hints)
        ]
        for neuron, bound in zip(lowers, found, strict=False):
            known.lower[neuron] = max(known.lower[neuron], bound)
        for neuron, bound in zip(uppers, found[len(lowers) :], strict=True):
            known.upper[neuron] = min(known.upper[neuron], -bound)

    def _lowest(
        self, pending: dict[int, Forms], count: int, hints: Mapping[int, Hints]
    ) -> list[int]:
        totals = [0] * count
        while pending:
            index = max(pending)
            layer, forms = self._layers[index], pending.pop(index)
            if not forms.support:
                continue
            earlier: list[tuple[int, Forms]] = []
            if isinstance(layer, Affine):
                constants = _least_values(forms, self._offsets[index])
                for source, linear in layer.terms:
                    earlier.append((source, linear.fixed(self._bits).pull_back(forms)))
                    loss = self._rounding_loss(source, earlier[-1][1].support)
                    constants = [constant + loss for constant in constants]
            elif isinstance(layer, Rectifier):
                traded, constants = self._relax(layer, forms, hints.get(index))
                earlier.append((layer.source, traded))
            elif isinstance(layer, Smooth):
                traded, constants = self._relax_smooth(layer, forms, hints.get(index))
                earlier.append((layer.source, traded))
            else:
                constants = _least_values(forms, self._ranges[index])
            totals = list(map(add, totals, constants))
            for source, traded in earlier:
                pending[source] = _summed(pending.get(source), traded)
        return totals

    def _rounding_loss(self, index: int, neurons: Sequence[int]) -> int:
        """Rounding a coefficient down leaves over less than one unit times its neuron."""
        return sum(lower for lower in _taken(self._ranges[index].lower, neurons) if lower < 0)

    def _relax(
        self, layer: Rectifier, forms: Forms, hints: Hints | None
    ) -> tuple[Forms, list[int]]:
        """Trade a * f(z) for b * z. The rest is linear on each side of zero, and 0 there.

        So for any b its least value is at an end of the range or at zero. Where a * f is convex
        the hint gives b, and elsewhere the chord does. A neuron on one piece takes that slope.
        """
        lower, upper = self._ranges[layer.source]
        p, q = layer.slope.numerator, layer.slope.denominator
        right, left, both = [], [], []
        for place, neuron in enumerate(forms.support):
            if lower[neuron] >= 0:
                right.append(place)
            elif upper[neuron] > 0:
                both.append(place)
            elif p:
                left.append(place)
        unstable = _taken(forms.support, both)
        lows, highs = _taken(lower, unstable), [q * u for u in _taken(upper, unstable)]
        places = self._bits
        chords = [(u - p * l_ << places) // (u - q * l_) for l_, u in zip(lows, highs, strict=True)]
        hinted = _hinted_slopes(p, q, places)
        column = {neuron: place for place, neuron in enumerate(hints.neurons)} if hints else {}
        columns = [column.get(neuron, -1) for neuron in unstable]
        loss = self._rounding_loss(layer.source, _taken(forms.support, left))
        convex, rows, constants = q > p, [], []
        for number, row in enumerate(forms.rows):
            old, hint = _taken(row, both), hints.rows[number] if hints else b""
            new = [
                a * (hinted[hint[at]] if at >= 0 and (a > 0) == convex else chord) >> places
                for a, at, chord in zip(old, columns, chords, strict=True)
            ]
            ends = zip(old, new, lows, highs, strict=True)
            rest = sum([min((a * p - b * q) * l_, (a - b) * u, 0) for a, b, l_, u in ends])
            constants.append(rest // q + loss)
            rows.append(_taken(row, right) + [row[place] * p // q for place in left] + new)
        return Forms(_taken(forms.support, right + left + both), rows), constants

    def _relax_smooth(
        self, layer: Smooth, forms: Forms, hints: Hints | None
    ) -> tuple[Forms, list[int]]:
        """A positive term takes a line below the curve, and a negative one a line above."""
        lower, upper = (_taken(ends, forms.support) for ends in self._ranges[layer.source])
        column = {neuron: place for place, neuron in enumerate(hints.neurons)} if hints else {}
        columns = [column.get(neuron, -1) for neuron in forms.support]
        bits, line, rows, constants = self._bits, layer.curve.line, [], []
        loss = self._rounding_loss(layer.source, forms.support)
        for number, row in enumerate(forms.rows):
            hint, new, constant = hints.rows[number] if hints else b"", [], loss
            for a, at, low, high in zip(row, columns, lower, upper, strict=True):
                side = BELOW if a >= 0 else ABOVE
                slope, offset = line(side, low, high, hint[at] if at >= 0 else 0, bits)
                constant += a * offset
                new.append(a * slope >> bits)
            rows.append(new)
            constants.append(constant)
        return Forms(forms.support, rows), constants
