"""How the margins between candidates depend on the final residual."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from nncheck.arithmetic.vectors import Interval
from nncheck.models.bandnorm_cases import band_norm_system
from nncheck.models.evaluator import Output
from nncheck.models.model import Model
from nncheck.specs.constraints import System


class Margin(NamedTuple):
    """A logit minus a rival's, as weights · (the norm's result before gain and bias) + offset."""

    weights: list[Fraction]
    offset: Fraction


class ReadOut:
    def __init__(self, model: Model, candidates: Sequence[int]) -> None:
        self._model, self._candidates = model, candidates
        self._norm = model.architecture.norm
        self.width = model.architecture.width
        self.jumps = self._norm.kind == "bandnorm"
        self.is_linear = self._norm.kind == "none"
        self.margins = cache(self._margins)
        self._slopes = cache(self._lipschitz_constants)

    def _margins(self, index: int) -> dict[int, Margin]:
        """The margins of one candidate over each rival, by the rival's index."""
        matrix = self._model.matrix("unembedding", rows=self._candidates)
        unit, margins = 1 << matrix.shift, {}
        for rival, row in enumerate(matrix.rows):
            if rival != index:
                weights = [
                    Fraction(a - b, unit) for a, b in zip(matrix.rows[index], row, strict=True)
                ]
                offset = Fraction(matrix.bias[index] - matrix.bias[rival], unit)
                margins[rival] = self._with_gain(Margin(weights, offset))
        return margins

    def _with_gain(self, margin: Margin) -> Margin:
        if self._norm.kind == "none":
            return margin
        gain, bias = (self._model.vector(f"final_norm.{part}") for part in ("weight", "bias"))
        rows = list(zip(margin.weights, gain.values, bias.values, strict=True))
        return Margin(
            [weight * g / gain.denominator for weight, g, _ in rows],
            margin.offset + sum(weight * b for weight, _, b in rows) / Fraction(bias.denominator),
        )

    def losing_points(self, box: Sequence[Interval], index: int) -> System:
        """The residuals in the box at which this candidate is not strictly ahead, with BandNorm."""
        margins = {self._candidates[rival]: m for rival, m in self.margins(index).items()}
        return band_norm_system(box, margins=margins, **self._norm.constants)

    def _lipschitz_constants(self, index: int) -> dict[int, Fraction]:
        """For each rival whose margin is not constant: its Lipschitz constant in L∞."""
        slopes = {r: Fraction(sum(map(abs, m.weights))) for r, m in self.margins(index).items()}
        return {rival: slope for rival, slope in slopes.items() if slope}

    def is_constant(self, index: int) -> bool:
        return not self._slopes(index)

    def radius(self, output: Output, index: int) -> Interval:
        """A margin m with the Lipschitz constant L stays positive under changes below m / L.

        If it is linear, the change -sign(weights) * m / L brings it to exactly zero.
        """
        logits = output.logits
        ratios = [
            (logits.around(logits.values[index] - logits.values[rival], 2 * logits.radius), slope)
            for rival, slope in self._slopes(index).items()
        ]
        return Interval(
            min(m.lower / slope for m, slope in ratios), min(m.upper / slope for m, slope in ratios)
        )
