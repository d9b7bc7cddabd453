"""Projected gradient descent on the margins of a network over a box."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np
import torch
from torch import Tensor

from nncheck.arithmetic.vectors import Interval

_TARGETS = 9
_AFTER_SUCCESS = 4
"""More steps, so that the counterexample is clear of rounding."""


def attack(
    network: Callable[[Tensor], Tensor],
    lower: Tensor,
    upper: Tensor,
    restarts: int,
    steps: int,
    seed: int,
) -> tuple[Tensor, float]:
    """The point with the least margin that was seen, and that margin.

    Each row goes for one of the nearest rivals. The first rows start at the box's centre.
    """
    middle, half = (lower + upper) / 2, (upper - lower) / 2
    rivals = network(middle[None])[0].argsort()[:_TARGETS]
    noise = torch.rand(
        len(rivals) * restarts, len(lower), generator=torch.Generator().manual_seed(seed)
    )
    position = noise.to(middle) * 2 - 1
    position[: len(rivals) * (seed == 0)] = 0
    targets, momentum = rivals.repeat(restarts)[:, None], torch.zeros_like(position)
    best, least, last = middle, float("inf"), steps
    for step in range(steps + 1):
        points = (middle + half * position).clamp(lower, upper).requires_grad_()
        margins = network(points)
        value, row = margins.detach().amin(1).nan_to_num(float("inf")).min(0)
        if value < least:
            best, least = points[row].detach(), float(value)
        if least < 0:
            last = min(last, step + _AFTER_SUCCESS)
        if step >= last:
            break
        (gradient,) = torch.autograd.grad(margins.gather(1, targets).sum(), points)
        momentum = 0.5 * momentum + gradient / gradient.abs().mean(1, keepdim=True).clamp(min=1e-30)
        position = (position - (0.02 + 0.8 * (1 - step / steps) ** 2) * momentum.sign()).clamp(
            -1, 1
        )
    return best, least


def placed(point: Tensor, lower: Tensor, upper: Tensor, box: Sequence[Interval]) -> list[Fraction]:
    """The exact point that lies in `box` as `point` lies between `lower` and `upper`."""
    shares = ((point - lower).double() / (upper - lower)).nan_to_num(0).tolist()
    return [
        inside(a, b, float(a) + share * float(b - a))
        for (a, b), share in zip(box, shares, strict=True)
    ]


def inside(lower: Fraction, upper: Fraction, near: Fraction | float) -> Fraction:
    """A point of the range near this one: a float32 value, if the range holds one."""
    wanted = np.float32(float(near))
    for value in (wanted, *np.nextafter(wanted, np.array([-np.inf, np.inf], np.float32))):
        if lower <= (exact := Fraction(float(value))) <= upper:
            return exact
    return upper if near > (lower + upper) / 2 else lower
