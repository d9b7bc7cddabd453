"""Search for a split tree: Z3 tries each case, and its UNSAT cores become the leaves."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from nncert.search.multipliers import farkas_multipliers
from nncert.search.solver import Solver
from nncheck.specs.constraints import Conjunction, Constraint, System

Point = Mapping[str, Fraction]


class Solution(Exception):
    """The system has a solution, so there is no tree."""

    def __init__(self, point: Point) -> None:
        self.point = point


class Exhausted(Exception):
    """The search ran out of time or of solver calls."""


class _Subtree(NamedTuple):
    node: dict[str, Any]
    uses: frozenset[str]
    """The constraints and disjunctions that it takes from its scope."""


def _violation(case: Conjunction, point: Mapping[str, float]) -> float:
    total = 0.0
    for terms, relation, bound in case.constraints.values():
        excess = sum(float(c) * point[name] for name, c in terms.items()) - float(bound)
        total += abs(excess) if relation == "==" else max(excess, 0)
    return total


def _holds(case: Conjunction, point: Point) -> bool:
    for terms, relation, bound in case.constraints.values():
        total = sum(c * point[name] for name, c in terms.items())
        if not {"<": total < bound, "<=": total <= bound, "==": total == bound}[relation]:
            return False
    return True


class TreeSearch:
    def __init__(
        self,
        solver: Solver,
        system: System,
        solves: Callable[[Point], bool],
        deadline: float = math.inf,
        calls: float = math.inf,
    ) -> None:
        """`solves` recognises a point that settles the question, even if it is only relaxed."""
        self._solver, self._system, self._solves = solver, system, solves
        self._deadline, self._limit = deadline, calls
        self.calls = 0
        self._bounds = {}
        for name, (lower, upper, _) in system.variables.items():
            if lower is not None:
                self._bounds[f"{name} >= lower"] = Constraint({name: -1}, "<=", -lower)
            if upper is not None:
                self._bounds[f"{name} <= upper"] = Constraint({name: 1}, "<=", upper)

    def run(self) -> dict[str, Any]:
        """A tree that the checker accepts. Raises Solution or Exhausted if there is none."""
        with self._solver.frame():
            self._solver.declare(self._system.variables)
            root = Conjunction(self._bounds).extended(self._system.formula)
            return self._enter(root, Conjunction({}), {}).node

    def _enter(self, case: Conjunction, scope: Conjunction, literals: dict[str, str]) -> _Subtree:
        if self.calls >= self._limit or time.monotonic() > self._deadline:
            raise Exhausted
        self.calls += 1
        with self._solver.frame():
            literals = literals | self._solver.add(case.constraints)
            scope = scope.extended(case)
            core = self._solver.core(literals)
            if core is not None:
                return self._leaf(core, scope, literals)
            point = self._solver.point()
            if self._solves(point):
                raise Solution(point)
            return self._split(point, scope, literals)

    def _choose(self, point: Point, scope: Conjunction) -> tuple[str, list[str]]:
        """The disjunction that the point is furthest from, with its nearest case first."""
        rough = {name: float(value) for name, value in point.items()}
        distances = {
            name: {label: _violation(case, rough) for label, case in cases().items()}
            for name, cases in scope.disjunctions.items()
        }
        ranked = sorted(distances, key=lambda name: -min(distances[name].values()))
        for name in ("rival", "regime"):
            if name in distances:
                return name, sorted(distances[name], key=distances[name].__getitem__)
        for name in ranked:
            if not any(_holds(case, point) for case in scope.disjunctions[name]().values()):
                return name, sorted(distances[name], key=distances[name].__getitem__)
        raise Solution(point)

    def _split(self, point: Point, scope: Conjunction, literals: dict[str, str]) -> _Subtree:
        name, labels = self._choose(point, scope)
        cases = scope.disjunctions[name]()
        others = {other: d for other, d in scope.disjunctions.items() if other != name}
        children, uses = {}, frozenset([name])
        for label in labels:
            case = cases[label]
            child = self._enter(case, Conjunction(scope.constraints, others), literals)
            inherited = child.uses - case.constraints.keys() - case.disjunctions.keys()
            if inherited == child.uses:
                return child  # it does not depend on its case, so the split is not needed
            children[label] = child.node
            uses = uses.union(inherited)
        return _Subtree({"cases": name, "then": {label: children[label] for label in cases}}, uses)

    def _leaf(self, core: list[str], scope: Conjunction, literals: dict[str, str]) -> _Subtree:
        untried = list(core)
        while (multipliers := farkas_multipliers([scope.constraints[n] for n in core])) is None:
            dropped = untried.pop()
            smaller = self._solver.core({n: literals[n] for n in core if n != dropped})
            if smaller is not None:
                core, untried = smaller, [name for name in untried if name in smaller]
        # The checker bounds what is left over the box itself, so the box needs no multipliers.
        used = {n: m for n, m in zip(core, multipliers, strict=True) if m and n not in self._bounds}
        node = {"core": list(used), "multipliers": list(map(str, used.values()))}
        return _Subtree(node, frozenset(used))
