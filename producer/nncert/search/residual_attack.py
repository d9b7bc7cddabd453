"""A gradient attack on the read-out: the nearest residual at which a decision does not win."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Tensor

_STEPS = 120
_BISECTIONS = 40

Lead = Callable[[Tensor], Tensor]
"""From residuals [rows, width] to the lead of each row's decision."""


def attack(lead: Lead, centres: Tensor, directions: Tensor, radii: Tensor) -> tuple[Tensor, Tensor]:
    """For each row the nearest losing point found, and its L∞ distance (infinite if none).

    The direction descends inside the unit cube, while the radius grows as long as the decision
    wins and shrinks once it loses.
    """
    best, distances = centres.clone(), torch.full_like(radii, math.inf)
    for step in range(_STEPS):
        rate = (1 - step / _STEPS) ** 2
        points = (centres + radii[:, None] * directions).requires_grad_()
        leads = lead(points)
        (gradient,) = torch.autograd.grad(leads.sum(), points)
        lost, reach = leads.detach() < 0, (points.detach() - centres).abs().amax(1)
        better = lost & (reach < distances)
        best[better], distances[better] = points.detach()[better], reach[better]
        directions = (directions - 0.5 * rate * gradient.sign()).clamp(-1, 1)
        radii = torch.where(lost, radii * (1 - 0.2 * rate), radii * (1 + 0.3 * rate))
        radii = radii.minimum(distances)
    return pull_in(lead, centres, best, distances)


def pull_in(
    lead: Lead, centres: Tensor, points: Tensor, distances: Tensor
) -> tuple[Tensor, Tensor]:
    """Clamp losing points into ever smaller balls, for as long as they still lose."""
    lower, upper = torch.zeros_like(distances), distances.nan_to_num(posinf=0)
    change = points - centres

    def clamped(radii: Tensor) -> Tensor:
        return centres + change.clamp(-radii[:, None], radii[:, None])

    for _ in range(_BISECTIONS):
        middle = (lower + upper) / 2
        lost = lead(clamped(middle)) < 0
        lower, upper = torch.where(lost, lower, middle), torch.where(lost, middle, upper)
    upper = (upper * (1 + 1e-6)).minimum(distances.nan_to_num(posinf=0))  # clear of the boundary
    return clamped(upper), torch.where(distances.isfinite(), upper, distances)
