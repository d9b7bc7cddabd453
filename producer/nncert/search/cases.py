"""Search for a split tree. Z3 closes each case, and its UNSAT cores become the leaves."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from nncert.search.multipliers import farkas_multipliers
from nncheck import limits
from nncheck.specs.constraints import Conjunction, Constraint, Disjunction, System

if TYPE_CHECKING:
    from nncert.search.scout import Scout
    from nncert.search.solver import Solver

Point = Mapping[str, Fraction] | Mapping[str, float]
_NOISE = 1e-7
_TRIED_SPLITS = 6


class Solution(Exception):
    """The system has a solution, so there is no tree."""

    def __init__(self, point: Point) -> None:
        self.point = point


class Exhausted(Exception):
    """The search ran out of time or of cases."""


class Strategy(NamedTuple):
    """What the search is told about a system. None of it affects soundness."""

    goals: Collection[str] = ()
    """The constraints that a solution should satisfy with the most room."""
    first: Sequence[str] = ()
    """Disjunctions to split before anything is solved."""
    solves: Callable[[Point], bool] = lambda _: False
    """Recognises a point that settles the question, although some cases are still open."""
    always_try: Sequence[str] = ()
    """Disjunctions whose cases cover everything, and that are always worth trying as a split."""
    gaps: Callable[[Point], Mapping[str, float]] | None = None
    """For disjunctions whose cases only enclose a curve: how far the point is from that curve."""
    dense_terms: int = 400
    """A guessed core with more terms goes to FLINT first. Z3 can take seconds on one."""


class Subtree(NamedTuple):
    node: dict[str, Any]
    uses: frozenset[str]
    """The constraints and disjunctions that it takes from its scope."""


def _distance(cases: Disjunction, point: Point, covering: Collection[str]) -> float:
    """To the nearest case. Disjunctions inside it count, except those that cover everything."""
    distances = []
    for constraints, inner in cases().values():
        total = sum(_distance(d, point, covering) for n, d in inner.items() if n not in covering)
        for terms, relation, bound in constraints.values():
            excess = sum(float(c) * point[name] for name, c in terms.items()) - float(bound)
            total += abs(excess) if relation == "==" else max(excess, 0)
        distances.append(total)
    return min(distances, default=math.inf)


def _holds(cases: Disjunction, point: Point, covering: Collection[str]) -> bool:
    def is_true(constraint: Constraint) -> bool:
        terms, relation, bound = constraint
        total = sum(c * point[name] for name, c in terms.items())
        return {"<": total < bound, "<=": total <= bound, "==": total == bound}[relation]

    return any(
        all(map(is_true, constraints.values()))
        and all(_holds(d, point, covering) for name, d in inner.items() if name not in covering)
        for constraints, inner in cases().values()
    )


def _children(scope: Conjunction, name: str) -> dict[str, Conjunction]:
    others = {other: cases for other, cases in scope.disjunctions.items() if other != name}
    rest = Conjunction(scope.constraints, others)
    return {label: rest.extended(case) for label, case in scope.disjunctions[name]().items()}


class TreeSearch:
    """A draft of the tree is found in floats, since most attempts end in a solution instead."""

    def __init__(
        self,
        solver: Solver,
        system: System,
        strategy: Strategy,
        deadline: float = math.inf,
        cases: float = math.inf,
    ) -> None:
        self._solver, self._system, self._strategy = solver, system, strategy
        self._deadline, self._limit = deadline, cases
        self.cases = self._depth = 0
        self._bounds = {}
        for name, (lower, upper, _) in system.variables.items():
            if lower is not None:
                self._bounds[f"{name} >= lower"] = Constraint({name: -1}, "<=", -lower)
            if upper is not None:
                self._bounds[f"{name} <= upper"] = Constraint({name: 1}, "<=", upper)

    @cached_property
    def _scout(self) -> Scout:
        from nncert.search.scout import Scout

        return Scout(self._system.variables, self._strategy.goals)

    def _count_case(self) -> None:
        deep = self._depth >= limits.PROOF_DEPTH
        if deep or self.cases >= self._limit or time.monotonic() > self._deadline:
            raise Exhausted
        self.cases += 1

    @contextmanager
    def _deeper(self) -> Iterator[None]:
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def draft(self) -> dict[str, Any]:
        """A tree whose cores are guesses. Raises Solution or Exhausted if there is none."""
        return self._explore(self._system.formula, exact=False).node

    def certify(self, draft: dict[str, Any], deadline: float = math.inf) -> dict[str, Any]:
        """A tree that the checker accepts. Raises Solution if the draft was wrong."""
        self._deadline, self._limit = deadline, math.inf
        return self._certify(draft, self._system.formula)

    def _certify(self, node: dict[str, Any], scope: Conjunction) -> dict[str, Any]:
        if "cases" in node:
            children = _children(scope, node["cases"])
            then = {label: self._certify(node["then"][label], s) for label, s in children.items()}
            return {**node, "then": then}
        if "multipliers" in node:
            return node
        return (self._leaf(node["core"], scope) or self._explore(scope, exact=True)).node

    def _known(self, scope: Conjunction) -> dict[str, Constraint]:
        return self._bounds | dict(scope.constraints)

    def _explore(self, scope: Conjunction, exact: bool) -> Subtree:
        for name in self._strategy.first:
            if name in scope.disjunctions:
                return self._split(scope, name, list(scope.disjunctions[name]()), exact)
        self._count_case()
        guess = self._scout.guess(self._known(scope))
        if guess.core and not exact:
            return Subtree({"core": guess.core}, frozenset(guess.core))
        if guess.core and (leaf := self._leaf(guess.core, scope)):
            return leaf
        names = self._unsatisfied(guess.point, scope, exact=False) if guess.point else []
        if not names:
            answer = self._solver.solve(self._known(scope))
            if isinstance(answer, list):
                return self._multiplied(answer, scope)
            point = dict.fromkeys(self._system.variables, Fraction(0)) | answer
            names = self._unsatisfied(point, scope, exact=True)
            if not names:
                raise Solution(point)
        return self._split(scope, *self._best_split(scope, names, guess.room), exact)

    def _unsatisfied(self, point: Point, scope: Conjunction, exact: bool) -> list[str]:
        """The disjunctions that the point does not satisfy, the furthest first."""
        if self._strategy.solves(point):
            raise Solution(point)
        gaps = self._strategy.gaps(point) if self._strategy.gaps else {}
        distances = {
            name: _distance(cases, point, self._strategy.always_try)
            for name, cases in scope.disjunctions.items()
            if name not in gaps and not (exact and _holds(cases, point, self._strategy.always_try))
        }
        if not any(exact or distance > _NOISE for distance in distances.values()):
            distances = {name: gap for name, gap in gaps.items() if name in scope.disjunctions}
        names = [name for name, distance in distances.items() if exact or distance > _NOISE]
        return sorted(names, key=lambda name: -distances[name])

    def _best_split(
        self, scope: Conjunction, names: list[str], room: float
    ) -> tuple[str, list[str]]:
        """Of a few splits, the one whose cases leave the least room, with the roomiest first."""
        favoured = [name for name in self._strategy.always_try if name in scope.disjunctions]
        options = []
        for name in dict.fromkeys([*names[:_TRIED_SPLITS], *favoured]):
            children = _children(scope, name)
            rooms = {label: self._scout.guess(self._known(s)).room for label, s in children.items()}
            work = sum(16 ** (r / max(r, room)) if r > 0 else 0.5 for r in rooms.values())
            if len(rooms) != 1:
                options.append((work, name, sorted(rooms, key=lambda label: -rooms[label])))
        return min(options, key=lambda option: option[0])[1:]

    def _split(self, scope: Conjunction, name: str, labels: Sequence[str], exact: bool) -> Subtree:
        cases, scopes = scope.disjunctions[name](), _children(scope, name)
        children, uses = {}, frozenset([name])
        for label in labels:
            with self._deeper():
                child, case = self._explore(scopes[label], exact), cases[label]
            inherited = child.uses - case.constraints.keys() - case.disjunctions.keys()
            if inherited == child.uses:
                return child  # it does not depend on its case, so the split is not needed
            children[label] = child.node
            uses = uses.union(inherited)
        return Subtree({"cases": name, "then": {label: children[label] for label in cases}}, uses)

    def _leaf(self, guessed: list[str], scope: Conjunction) -> Subtree | None:
        known = self._known(scope)
        needed = {name: known[name] for name in guessed}
        dense = sum(len(row.terms) for row in needed.values()) > self._strategy.dense_terms
        if dense and farkas_multipliers(list(needed.values())):
            return self._multiplied(guessed, scope)
        core = self._solver.solve(needed)
        return self._multiplied(core, scope) if isinstance(core, list) else None

    def _multiplied(self, core: list[str], scope: Conjunction) -> Subtree:
        """Shrink the core until it is minimal, which is when its multipliers are unique."""
        known, untried = self._known(scope), list(core)
        while (multipliers := farkas_multipliers([known[name] for name in core])) is None:
            dropped = untried.pop()
            smaller = self._solver.solve({name: known[name] for name in core if name != dropped})
            if isinstance(smaller, list):
                core, untried = smaller, [name for name in untried if name in smaller]
        # The checker bounds what is left over the box itself, so its own leaves need not name it.
        used = {n: m for n, m in zip(core, multipliers, strict=True) if m and n not in self._bounds}
        node = {"core": list(used), "multipliers": list(map(str, used.values()))}
        return Subtree(node, frozenset(used))
