"""The largest radius that split trees can prove, to within 1%."""

from __future__ import annotations

import time
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from nncert.search.cases import Exhausted, Point, Solution, Strategy, TreeSearch
from nncert.search.residuals import Residuals
from nncert.search.solver import Solver
from nncheck.arithmetic.decimals import exactly, round_up
from nncheck.arithmetic.vectors import Interval
from nncheck.claims.subject import Subject
from nncheck.proofs.read_out import ReadOut

_TOLERANCE = Fraction(9902, 10000)
_SMALLEST = Fraction(1, 2**64)
"""A counterexample this near to a residual, or to the ball at epsilon, is taken to touch it."""
_GROUP_CASES = 60


class _Region(NamedTuple):
    decision: int
    box: list[Interval]
    search: TreeSearch
    proof: dict[str, Any]
    radius: Fraction
    rows: Sequence[int]

    def as_json(self) -> dict[str, Any]:
        lower, upper = ([exactly(end) for end in ends] for ends in zip(*self.box, strict=True))
        return {"decision": self.decision, "lower": lower, "upper": upper, "proof": self.proof}


class RadiusSearch:
    """Raises a proved radius while solutions lower the nearest counterexample, until they meet."""

    def __init__(self, subject: Subject, residuals: Residuals, epsilon: Fraction) -> None:
        self._index, self._residuals, self._epsilon = subject.task.index, residuals, epsilon
        self._read_out = ReadOut(subject.model, subject.task.candidates)
        self._solver = Solver()
        self._regions: list[_Region] = []
        self._radius, self._exact = Fraction(0), False
        self._covering: list[_Region] = []
        # If no counterexample turns up, a radius far beyond the residuals is enough.
        size = max(residual.enclosure.size().upper for residual in residuals.all)
        self._largest = max(
            round_up(size + subject.model.architecture.read_out_norm.constants.get("high", 1), 2)
            * 2,
            epsilon,
        )

    def _goal(self) -> Fraction:
        nearest = self._residuals.nearest
        if nearest is None:
            return self._largest
        if nearest.distance < _SMALLEST:
            return Fraction(0)
        goal = round_up(nearest.distance * _TOLERANCE, 4)
        return max(goal, self._epsilon) if self._epsilon + _SMALLEST < nearest.distance else goal

    def run(self, seconds: float) -> dict[str, Any]:
        """The evidence. Epsilon comes first, so that the verdict does not wait for the radius."""
        deadline = time.monotonic() + seconds
        while True:
            self._raise_radius(deadline)
            try:
                regions = [self._certified(region).as_json() for region in self._covering]
            except Solution:  # floats were too coarse for this problem
                self._exact, self._radius, self._regions, self._covering = True, Fraction(0), [], []
            else:
                return {"radius": exactly(self._radius), "regions": regions}

    @staticmethod
    def _certified(region: _Region) -> _Region:
        return region._replace(proof=region.search.certify(region.proof))

    def _raise_radius(self, deadline: float) -> None:
        too_slow, setbacks = None, 0
        while self._radius < (goal := self._goal()) and time.monotonic() < deadline:
            # A solution is found much faster than a proof, so steps down start small and double.
            halfway = (self._radius + min(goal, too_slow or goal)) / 2
            stepped = 0 if too_slow else goal * (1 - Fraction(2**setbacks // 2, 100))
            radius = min(round_up(max(halfway, Fraction(stepped)), 4), goal)
            until = (time.monotonic() + deadline) / 2
            if self._radius < self._epsilon <= goal and not too_slow:
                radius, until = self._epsilon, deadline
            try:
                self._covering, self._radius = self._cover(radius, until), radius
                setbacks = 0
            except Solution:
                setbacks += 1
            except Exhausted:
                too_slow = radius
            if too_slow and self._radius > too_slow * _TOLERANCE:
                too_slow = None  # with the time that is left, try for the goal once more

    def _cover(self, radius: Fraction, deadline: float) -> list[_Region]:
        """Regions for all residuals. The weakest goes first and alone; the others try groups."""
        residuals = self._residuals
        kept = [region for region in self._regions if region.radius >= radius]
        done = {row for region in kept for row in region.rows}
        done |= {row for row, residual in enumerate(residuals.all) if residual.radius > radius}
        rows = [row for row in residuals.estimates.argsort(stable=True).tolist() if row not in done]
        groups: dict[int, list[int]] = {}
        for row in rows:
            groups.setdefault(residuals.all[row].decision, []).append(row)
        pending = list(reversed(groups.values()))
        self._regions = kept
        while pending:
            group = pending.pop()
            box = self._box(group, radius)
            try:
                kept.append(self._prove(group, box, radius, deadline))
            except (Solution, Exhausted) as stop:
                if isinstance(stop, Solution):
                    residuals.improve(group, _coordinates(stop.point, box))
                if len(group) == 1 or time.monotonic() > deadline:
                    raise
                if residuals.nearest and residuals.nearest.distance <= radius:
                    raise Solution({}) from None
                pending += self._halves(group)
        return list(kept)

    def _halves(self, rows: list[int]) -> list[list[int]]:
        """Cut across the widest coordinate. The half with the weakest residual comes last."""
        centres = self._residuals.centres[rows]
        values = centres[:, int((centres.amax(0) - centres.amin(0)).argmax())]
        sides = (values > (values.max() + values.min()) / 2).tolist()
        near = [row for row, side in zip(rows, sides, strict=True) if side == sides[0]]
        far = [row for row, side in zip(rows, sides, strict=True) if side != sides[0]]
        return [far, near] if far else [rows[1:], rows[:1]]

    def _box(self, rows: Sequence[int], radius: Fraction) -> list[Interval]:
        """Rounded outward to short decimals, by far less than the way to a counterexample."""
        nearest = self._residuals.nearest
        room = min(radius / 2000, (nearest.distance - radius) / 8 if nearest else radius)
        step = Fraction(1)
        while step > room:
            step /= 10
        enclosures = [self._residuals.all[row].enclosure for row in rows]
        box = []
        for i in range(self._read_out.width):
            ends = [end for e in enclosures for end in e.around(e.values[i], e.radius)]
            lower, upper = min(ends) - radius, max(ends) + radius
            box.append(Interval(lower // step * step, -(-upper // step) * step))
        return box

    def _prove(
        self, rows: Sequence[int], box: list[Interval], radius: Fraction, deadline: float
    ) -> _Region:
        decision = self._residuals.all[rows[0]].decision
        search = TreeSearch(
            self._solver,
            self._read_out.losing_points(box, self._index[decision]),
            Strategy(
                goals=("margin",),
                first=("rival", "regime"),
                always_try=("cut+", "cut-"),
                solves=lambda point: self._residuals.loses(decision, _coordinates(point, box)),
            ),
            deadline,
            _GROUP_CASES if len(rows) > 1 else float("inf"),
        )
        region = _Region(decision, box, search, search.draft(), radius, rows)
        return self._certified(region) if self._exact else region


def _coordinates(point: Point, box: Sequence[Interval]) -> list[Fraction]:
    """The residual is a system's first variables. Floats may have left the box by a little."""
    return [min(max(Fraction(point[x]), a), b) for x, (a, b) in zip(point, box, strict=False)]
