"""The smooth activations in torch, with the lines that the checker derives for them."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from nncheck.arithmetic.curves import SIGMOID, Curve

_NARROW = 1e-3
"""On a shorter range a secant's slope would be mostly rounding."""


def curve_values(curve: Curve, z: Tensor) -> Tensor:
    return z.sigmoid() if curve is SIGMOID else functional.softplus(z, threshold=40)


def _below_sigmoid(lower: Tensor, upper: Tensor, hints: Tensor) -> tuple[Tensor, Tensor]:
    bend, convex = upper.clamp(max=0), lower < 0
    touch = lower + (bend - lower).relu() * hints
    value, last = touch.sigmoid(), upper.sigmoid()
    derivative, wide = value * (1 - value), upper - touch > _NARROW
    secant = torch.where(wide, (last - value) / (upper - touch).clamp(min=_NARROW), derivative)
    slope = torch.where(convex, secant.minimum(derivative), secant)
    farthest = torch.where(slope < derivative, lower, touch)
    start = value + derivative * (farthest - touch) - slope * farthest
    return slope, start.minimum(last - slope * upper)


def line(
    curve: Curve, below: Tensor, lower: Tensor, upper: Tensor, hints: Tensor
) -> tuple[Tensor, Tensor]:
    """The slope and the offset of a line that is below the curve, or else above it."""
    if curve is SIGMOID:
        ends = torch.where(below, lower, -upper), torch.where(below, upper, -lower)
        slope, offset = _below_sigmoid(*ends, hints)
        return slope, torch.where(below, offset, 1 - offset)
    touch, width = lower + (upper - lower) * hints, upper - lower
    value, first, last = (curve_values(curve, z) for z in (touch, lower, upper))
    secant = (last - first) / width.clamp(min=_NARROW)
    secant = torch.where(width > _NARROW, secant, (lower + width / 2).sigmoid())
    slope = torch.where(below, touch.sigmoid(), secant)
    chord = (first - slope * lower).maximum(last - slope * upper)
    return slope, torch.where(below, value - slope * touch, chord)


def best_hint(curve: Curve, below: bool, lower: Tensor, upper: Tensor) -> Tensor:
    """The one whose line is nearest to the curve at the middle of the range."""
    hints, side = torch.linspace(0, 1, 33).to(lower), torch.tensor(below, device=lower.device)
    slope, offset = line(curve, side, lower[..., None], upper[..., None], hints)
    heights = slope * (lower + upper)[..., None] / 2 + offset
    return hints[(heights if below else -heights).argmax(-1)]
