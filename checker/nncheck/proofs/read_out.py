"""How the margins between candidates depend on the final residual."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import lru_cache
from operator import mul, sub
from typing import NamedTuple

from nncheck.arithmetic.matrices import Matrix
from nncheck.arithmetic.vectors import Interval
from nncheck.errors import Imprecise
from nncheck.models.bandnorm_cases import band_norm_output, band_norm_system
from nncheck.models.evaluator import Output
from nncheck.models.hidden_layer import HiddenLayer
from nncheck.models.model import Model
from nncheck.models.network_cases import network_system
from nncheck.models.norms import deviation, normalise
from nncheck.proofs.bounds import Bounds
from nncheck.specs.constraints import Conjunction, Constraint, System

_KEPT_CANDIDATES = 256
_RANGE_BITS = 32


class Margin(NamedTuple):
    """A logit minus a rival's: weights · (the last layer's input) + offset, times a unit."""

    weights: list[int]
    offset: int


def _network_output(weights: Sequence[Fraction]) -> dict[str, Fraction]:
    return {f"Y_{j}": weight for j, weight in enumerate(weights)}


def _least_ratio(pairs: Iterable[tuple[int, int]]) -> Fraction:
    """Of fractions with positive denominators."""
    top, bottom = 1, 0
    for numerator, denominator in pairs:
        if numerator * bottom < top * denominator or not bottom:
            top, bottom = numerator, denominator
    return Fraction(top, bottom)


class ReadOut:
    """The norm's gain and bias are folded into the linear map that follows them."""

    def __init__(self, model: Model, candidates: Sequence[int]) -> None:
        architecture = model.architecture
        self._model, self._candidates = model, candidates
        self._norm, self.width = architecture.read_out_norm, architecture.width
        self.jumps = self._norm.kind == "bandnorm"
        self.is_linear = self._norm.kind == "none" and not architecture.hidden
        self._last, self._hidden = model.matrix("unembedding", rows=candidates), None
        if architecture.hidden:
            first = self._with_gain(model.matrix("hidden"))
            self._hidden = HiddenLayer(first, architecture.hidden_activation)
        else:
            self._last = self._with_gain(self._last)
        pieces = self._hidden is not None and self._hidden.slope is not None
        self.has_cases = self.jumps or (pieces and self._norm.kind == "none")
        """Whether it is piecewise linear, so that a tree of cases can prove any true radius."""
        self._slopes = lru_cache(_KEPT_CANDIDATES)(self._lipschitz_constants)

    def _with_gain(self, matrix: Matrix) -> Matrix:
        if self._norm.kind == "none":
            return matrix
        gain, bias = self._model.exact("final_norm.weight"), self._model.exact("final_norm.bias")
        gains = [value << bias.shift for value in gain.values]
        offsets = [
            sum(map(mul, row, bias.values), offset << bias.shift) << gain.shift
            for row, offset in zip(matrix.rows, matrix.bias, strict=True)
        ]
        rows = [list(map(mul, row, gains)) for row in matrix.rows]
        return Matrix(rows, offsets, matrix.shift + gain.shift + bias.shift)

    def _margins(self, index: int) -> dict[int, Margin]:
        """The margins of one candidate over each rival, by the rival's index."""
        rows, bias = self._last.rows, self._last.bias
        return {
            rival: Margin(list(map(sub, rows[index], row)), bias[index] - bias[rival])
            for rival, row in enumerate(rows)
            if rival != index
        }

    def losing_points(self, box: Sequence[Interval], index: int) -> System:
        """The residuals in the box at which this candidate is not ahead, if `has_cases`."""
        output: Callable[[Sequence[Fraction]], dict[str, Fraction]]
        if self._hidden and self._hidden.slope is not None:
            network = self._hidden.network(self._hidden.slope)
            system = network_system(network, Bounds(network, box, _RANGE_BITS), _RANGE_BITS)
            output = _network_output
        else:
            system, output = band_norm_system(box, **self._norm.constants), band_norm_output
        unit, rivals = 1 << self._last.shift, {}
        for rival, (weights, offset) in self._margins(index).items():
            terms = output([Fraction(weight, unit) for weight in weights])
            lost = Constraint(terms, "<=", Fraction(-offset, unit))
            rivals[str(self._candidates[rival])] = Conjunction({"margin": lost})
        formula = system.formula.extended(Conjunction({}, {"rival": lambda: rivals}))
        return System(system.variables, formula)

    def _lipschitz_constants(self, index: int) -> dict[int, int]:
        """For each rival whose margin is not constant, a slope in L∞ times width * 2^shift.

        Through a norm that divides by s, the slope is that of s * margin = w·x + offset * s, with
        w centred for LayerNorm. It has the margin's sign, and s is 1-Lipschitz.
        """
        slopes = {}
        for rival, (weights, offset) in self._margins(index).items():
            total = sum(weights) if self._norm.kind == "layernorm" and not self._hidden else 0
            if slope := sum(abs(self.width * weight - total) for weight in weights):
                slopes[rival] = slope + (0 if self.is_linear else self.width * abs(offset))
        return slopes

    def is_constant(self, index: int) -> bool:
        if self._hidden:
            return all(self._hidden.is_constant(m.weights) for m in self._margins(index).values())
        return not self._slopes(index)

    def radius(self, output: Output, index: int) -> Interval:
        """Encloses a number below which no change of the residual can undo this decision.

        A positive m with the slope L stays positive under changes below m / L. If it is linear,
        the change -sign(weights) * m / L brings it to exactly zero.
        """
        logits = output.logits
        leads = [logits.values[index] - value for value in logits.values]
        if min(leads[:index] + leads[index + 1 :]) <= 2 * logits.radius:
            raise Imprecise("an enclosure holds a tie")
        if self._hidden:
            return self._radius_through(self._hidden, output, index, leads)
        slopes = self._slopes(index)
        factor = Fraction(self.width << self._last.shift, logits.denominator)
        lower, upper = (
            factor * _least_ratio((leads[rival] + doubt, slope) for rival, slope in slopes.items())
            for doubt in (-2 * logits.radius, 2 * logits.radius)
        )
        if self.is_linear:
            return Interval(lower, upper)
        least, most = self._divisor(output)
        return Interval(lower * least, upper * most)

    def _divisor(self, output: Output) -> Interval:
        root = deviation(output.residual, self._norm, output.precision)
        lower, upper = root.around(root.values[0], root.radius)
        return Interval(max(lower, Fraction(0)), upper)

    def _radius_through(
        self, hidden: HiddenLayer, output: Output, index: int, leads: Sequence[int]
    ) -> Interval:
        """A change d moves a normed coordinate by at most (2 + sqrt(width)) d / (s - d).

        That is below the hidden layer's radius R for d < R s / (2 + sqrt(width) + R).
        """
        residual, logits, precision = output
        normed = self._norm.kind != "none"
        x = normalise(residual, self._norm, precision) if normed else residual
        z, unit = hidden.matrix.at(precision)(x), 1 << self._last.shift
        radii = []
        for rival, (weights, _) in self._margins(index).items():
            if not hidden.is_constant(weights):
                lower, upper = logits.around(leads[rival], 2 * logits.radius)
                radii.append(hidden.radius(z, weights, Interval(lower * unit, upper * unit)))
        radius = Interval(*map(min, zip(*radii, strict=True)))
        if not normed:
            return radius
        pairs = zip(radius, self._divisor(output), strict=True)
        return Interval(*(r * s / (3 + math.isqrt(self.width) + r) for r, s in pairs))
