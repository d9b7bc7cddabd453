"""Trees for systems over the integers: case splits, then integer splits, then multipliers."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import flint

from nncert.search.cases import Exhausted, Solution, Strategy, Subtree, TreeSearch
from nncert.search.solver import Answer, Solver
from nncheck.specs.constraints import Conjunction, Constraint, System

Form = dict[str, int]
_TRIED_FORMS = 6


def _value(terms: Mapping[str, Any], point: Mapping[str, Fraction]) -> Fraction:
    return sum((c * point.get(name, 0) for name, c in terms.items()), Fraction(0))


class IntegerSolver:
    def __init__(self, deadline: float) -> None:
        self._integers, self._reals, self._deadline = Solver(integers=True), Solver(), deadline

    def decide(self, formula: Conjunction) -> Answer:
        """Raises Exhausted at the deadline."""
        seconds = self._deadline - time.monotonic()
        answer = self._integers.decide(formula, seconds=seconds) if seconds > 0 else None
        if answer is None:
            raise Exhausted
        return answer

    def tree(self, system: System) -> dict[str, Any]:
        """Raises Solution or Exhausted if there is none."""
        return _IntegerSearch(self, self._reals, system, self._deadline).draft()


class _IntegerSearch(TreeSearch):
    def __init__(
        self, integers: IntegerSolver, reals: Solver, system: System, deadline: float
    ) -> None:
        super().__init__(reals, system, Strategy(), deadline)
        self._integers = integers

    def _explore(self, scope: Conjunction, exact: bool) -> Subtree:
        """Z3's core says which facts matter below here. Later disjunctions are nearer the goal."""
        self._count_case()
        plain = self._integers.decide(Conjunction(scope.constraints))
        if isinstance(plain, list):
            return self._cuts({name: scope.constraints[name] for name in plain}, None)
        core = self._integers.decide(scope) if scope.disjunctions else plain
        if isinstance(core, dict):
            raise Solution(core)
        needed = {name: cases for name, cases in scope.disjunctions.items() if name in core}
        name = min(reversed(needed), key=lambda name: self._open_cases(scope, name))
        return self._split(scope._replace(disjunctions=needed), name, list(needed[name]()), exact)

    def _open_cases(self, scope: Conjunction, name: str) -> bool:
        """Whether the split would really branch."""
        cases = scope.disjunctions[name]().values()
        answers = (self._solver.solve({**scope.constraints, **case.constraints}) for case in cases)
        return len(cases) > 2 or all(isinstance(answer, dict) for answer in answers)

    def _cuts(self, known: dict[str, Constraint], forms: list[Form] | None) -> Subtree:
        """For constraints that have no integer solution."""
        self._count_case()
        point = self._solver.solve(known)
        if isinstance(point, list):
            return self._multiplied(point, Conjunction(known))
        forms = forms or self._bounded_forms(known)
        name, options = f"s{self._depth}", []
        for form in [form for form in forms if _value(form, point).denominator > 1][:_TRIED_FORMS]:
            at_most = Constraint(form, "<=", math.floor(_value(form, point)))
            at_least = Constraint(at_most.negated().terms, "<=", -at_most.bound - 1)
            halves = [known | {name: side} for side in (at_most, at_least)]
            still_open = sum(isinstance(self._solver.solve(half), dict) for half in halves)
            options.append((still_open, at_most, halves))
        _, at_most, halves = min(options, key=lambda option: option[0])
        children = []
        for half in halves:
            with self._deeper():
                children.append(self._cuts(half, forms))
            if name not in children[-1].uses:
                return children[-1]
        terms = {variable: str(c) for variable, c in at_most.terms.items()}
        split = {"terms": terms, "at_most": str(at_most.bound), "integer": True}
        holds, fails = children
        node = {"split": split, "name": name, "holds": holds.node, "fails": fails.node}
        return Subtree(node, (holds.uses | fails.uses) - {name})

    def _bounded_forms(self, known: Mapping[str, Constraint]) -> list[Form]:
        """A short basis of the integer forms that are bounded on the constraints' solutions.

        Splitting on these ends, where splitting on unbounded variables need not. And it is enough:
        every other direction is wide open, so where these are whole there is an integer solution.
        """
        cone = {
            name: Constraint(row.terms, "==" if row.relation == "==" else "<=")
            for name, row in known.items()
        }
        level = dict(cone)
        while True:  # drop each row that some direction within the cone leaves
            total: dict[str, Any] = {}
            for row in level.values():
                for variable, c in row.terms.items() if row.relation != "==" else ():
                    total[variable] = total.get(variable, 0) + c
            direction = self._solver.solve(cone | {"leaves": Constraint(total, "<")})
            if isinstance(direction, list):
                break
            level = {name: row for name, row in level.items() if not _value(row.terms, direction)}
        names = list(dict.fromkeys(name for row in level.values() for name in row.terms))
        rows = flint.fmpz_mat([[int(row.terms.get(n, 0)) for n in names] for row in level.values()])
        kernel, nullity = rows.nullspace()
        columns = [[kernel[i, k] for k in range(nullity)] or [0] for i in range(len(names))]
        reduced, transform = flint.fmpz_mat(columns).hnf(transform=True)
        pairs = zip(reduced.tolist(), transform.tolist(), strict=True)
        basis = flint.fmpz_mat([form for image, form in pairs if not any(image)]).lll()
        return [
            {n: int(c) for n, c in zip(names, form, strict=True) if c} for form in basis.tolist()
        ]
