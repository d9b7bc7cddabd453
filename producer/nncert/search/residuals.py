"""The distinct final residuals of a domain, and the nearest counterexample known for them."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import torch
from torch import Tensor

from nncert.models.bridge import leads
from nncert.search.residual_attack import Lead, attack, pull_in
from nncert.search.survey import Survey
from nncheck.arithmetic.vectors import Vector, subtract
from nncheck.claims.robustness import wins_at
from nncheck.errors import Imprecise
from nncheck.specs.domain import Tokens

_ATTACKED_ROWS = 512
_STARTS = 16


class Residual(NamedTuple):
    tokens: Tokens
    """The first input that has it."""
    decision: int
    enclosure: Vector
    radius: Fraction
    """What holds without a region."""


class Counterexample(NamedTuple):
    tokens: Tokens
    point: Sequence[Fraction]
    distance: Fraction
    """An upper bound."""

    def as_json(self) -> dict[str, object]:
        return {"input": list(self.tokens), "residual": list(map(str, self.point))}


class Residuals:
    def __init__(self, survey: Survey, residuals: Sequence[Residual]) -> None:
        self._subject, self.all = survey.subject, residuals
        self._module, self._device = survey.module(torch.float64), survey.device
        self.centres = self._tensor(
            [[v / r.enclosure.denominator for v in r.enclosure.values] for r in residuals]
        )
        index = self._subject.task.index
        self._indices = torch.tensor([index[r.decision] for r in residuals], device=self._device)
        self.nearest: Counterexample | None = None
        self.estimates = torch.full([len(residuals)], torch.inf, dtype=torch.float64)
        """How far from each residual a counterexample was seen."""

    def _tensor(self, rows: Sequence[Sequence[float]]) -> Tensor:
        return torch.tensor(rows, dtype=torch.float64, device=self._device)

    def _lead(self, rows: Tensor) -> Lead:
        indices = self._indices[rows]
        return lambda points: leads(
            self._module.read_out(points, self._subject.task.candidates), indices
        )

    def attack_all(self) -> None:
        """One start from every residual, then many from the most promising."""
        generator = torch.Generator().manual_seed(0)
        rows = torch.arange(len(self.all))
        for starts in (1, _STARTS):
            rows = rows.repeat(starts)
            noise = torch.rand(len(rows), self.centres.shape[1], generator=generator) * 2 - 1
            directions = noise.to(self.centres) * (starts > 1)
            self._attack(rows, directions, self._first_radii(rows))
            rows = self.estimates.argsort(stable=True)[: _ATTACKED_ROWS // _STARTS]

    def _first_radii(self, rows: Tensor) -> Tensor:
        guesses = self.centres[rows].abs().amax(1).clamp(min=1e-3) / 8
        known = self.estimates[rows].to(guesses)
        return torch.where(known.isfinite(), known, guesses)

    def _attack(self, rows: Tensor, directions: Tensor, radii: Tensor) -> None:
        self._keep(rows, *attack(self._lead(rows), self.centres[rows], directions, radii))

    def _keep(self, rows: Tensor, points: Tensor, distances: Tensor) -> None:
        self.estimates.scatter_reduce_(0, rows, distances.cpu(), "amin")
        for place in distances.argsort(stable=True)[:_STARTS].tolist():
            point = list(map(Fraction, points[place].tolist()))
            if distances[place].isfinite() and self.offer(int(rows[place]), point):
                return

    def loses(self, decision: int, point: Sequence[Fraction]) -> bool:
        try:
            return not wins_at(self._subject, Vector.of(point), decision)
        except Imprecise:
            return False

    def offer(self, row: int, point: Sequence[Fraction]) -> bool:
        """Keep the point if it is a counterexample for this residual, and the nearest so far."""
        tokens, decision, enclosure, _ = self.all[row]
        distance = subtract(Vector.of(point), enclosure).size().upper
        if (self.nearest and distance >= self.nearest.distance) or not self.loses(decision, point):
            return False
        self.nearest = Counterexample(tokens, point, distance)
        return True

    def improve(self, rows: Sequence[int], point: Sequence[Fraction]) -> None:
        """Start from a point at which the decision of these residuals loses."""
        start = self._tensor([list(map(float, point))])
        distances = (self.centres[list(rows)] - start).abs().amax(1)
        row, distance = rows[int(distances.argmin())], distances.amin(0, keepdim=True)
        if self.offer(row, point) and distance > 0:
            single = torch.tensor([row])
            self._keep(single, *pull_in(self._lead(single), self.centres[single], start, distance))
            self._attack(single, (start - self.centres[single]) / distance, distance)
