"""Boxes of residuals on which one candidate is proved to win."""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple

from nncheck import limits
from nncheck.arithmetic.vectors import Interval, Vector
from nncheck.errors import Rejected
from nncheck.formats.fields import Field
from nncheck.proofs.read_out import ReadOut
from nncheck.proofs.tree import check_infeasible
from nncheck.specs.domain import parse_token
from nncheck.specs.task import Task


class _Region(NamedTuple):
    decision: int
    box: list[Interval]
    proof: Field

    def holds(self, centre: Vector, radius: Fraction) -> bool:
        """Whether the box holds the closed ball around every point of the enclosure."""
        for value, (lower, upper) in zip(centre.values, self.box, strict=True):
            enclosure = centre.around(value, centre.radius)
            if enclosure.lower - radius < lower or enclosure.upper + radius > upper:
                return False
        return True


class Regions:
    def __init__(self, field: Field | None, task: Task, read_out: ReadOut) -> None:
        self._task, self._read_out = task, read_out
        self._regions: list[_Region] = []
        for entry in field.items(most=limits.REGIONS) if field else []:
            record = entry.record("decision", "lower", "upper", "proof")
            lower, upper = (record[end].rationals(read_out.width) for end in ("lower", "upper"))
            box = list(map(Interval, lower, upper))
            self._regions.append(_Region(parse_token(record["decision"]), box, record["proof"]))
        self._recent = list(self._regions)

    def __len__(self) -> int:
        return len(self._regions)

    def check_proofs(self) -> int:
        """Show that no rival reaches a region's decision anywhere in its box. Count the leaves."""
        leaves = 0
        for number, (decision, box, proof) in enumerate(self._regions, 1):
            try:
                if decision not in self._task.index:
                    raise Rejected(f"its decision {decision} is not a candidate")
                if any(lower > upper for lower, upper in box):
                    raise Rejected("its bounds are reversed")
                system = self._read_out.losing_points(box, self._task.index[decision])
                leaves += check_infeasible(system, proof)
            except Rejected as problem:
                raise Rejected(f"region {number}, {problem}") from None
        return leaves

    def cover(self, centre: Vector, radius: Fraction, decision: int) -> bool:
        for place, region in enumerate(self._recent):
            if region.decision == decision and region.holds(centre, radius):
                self._recent.insert(0, self._recent.pop(place))
                return True
        return False
