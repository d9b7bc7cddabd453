"""A float LP that runs ahead of Z3. It is a hundred times faster, and it is only a guess."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

import highspy
import numpy as np

from nncheck.specs.constraints import Constraint

_STRICT = 1e-8
"""A strict inequality is kept by this much."""
_SUPPORT = 1e-10
_OPTIONS: dict[str, bool | str | float] = {
    "output_flag": False,
    "presolve": "off",
    "threads": 1,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
}


class Guess(NamedTuple):
    """A solution, or the constraints that seem to contradict each other, or neither."""

    point: dict[str, float] | None = None
    core: list[str] | None = None
    room: float = 0
    """By how much the solution satisfies the goal."""


class Scout:
    def __init__(self, variables: Collection[str], goals: Collection[str]) -> None:
        """Of all solutions, it finds the one that satisfies the constraints `goals` by the most."""
        self._columns = {name: column for column, name in enumerate(variables)}
        self._goals = goals
        self._rows: dict[str, Constraint] = {}
        self._lp = highspy.Highs()  # type: ignore[no-untyped-call]
        for option, value in _OPTIONS.items():
            self._lp.setOptionValue(option, value)
        for _ in variables:
            self._lp.addVar(-np.inf, np.inf)
        self._lp.addVar(-1e6, np.inf)  # by how much the goal is missed
        self._lp.changeColCost(len(variables), 1)

    def _load(self, constraints: Mapping[str, Constraint]) -> None:
        """Change only the rows that differ, so that the last basis is a warm start.

        Rows are scaled to one size, so that their duals can be compared.
        """
        stale = [constraints.get(name) is not row for name, row in self._rows.items()]
        self._lp.deleteRows(sum(stale), np.flatnonzero(stale).astype(np.int32))
        self._rows = {name: row for name, row in self._rows.items() if constraints.get(name) is row}
        for name, row in constraints.items():
            if name not in self._rows:
                self._rows[name] = row
                size = max([max(c, -c) for c in row.terms.values()], default=0) or 1
                entries = {self._columns[v]: float(c / size) for v, c in row.terms.items() if c}
                if name in self._goals:
                    entries[len(self._columns)] = -1
                upper = float(row.bound / size) - _STRICT * (row.relation == "<")
                lower = upper if row.relation == "==" else -np.inf
                columns, values = np.fromiter(entries, np.int32), np.array([*entries.values()])
                self._lp.addRow(lower, upper, len(entries), columns, values)

    def guess(self, constraints: Mapping[str, Constraint]) -> Guess:
        self._load(constraints)
        self._lp.run()
        status = self._lp.getModelStatus()
        if status == highspy.HighsModelStatus.kOptimal:
            solution = self._lp.getSolution()
            *values, missed = solution.col_value
            if missed <= 0:
                return Guess(point=dict(zip(self._columns, values, strict=True)), room=-missed)
            duals = np.abs(solution.row_dual)
        elif status == highspy.HighsModelStatus.kInfeasible:
            duals = np.abs(self._lp.getDualRay()[2])  # type: ignore[attr-defined]
        else:
            return Guess()
        used = duals > _SUPPORT * duals.max(initial=0)
        return Guess(core=[name for name, keep in zip(self._rows, used, strict=True) if keep])
