"""A block of a program without its branches: each name is assigned once.

Terms have no side effects and cannot fail, so both arms of an `if` may be worked out, and one
chosen afterwards. After a `return` the work goes on, and a flag keeps the results as they are.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nncheck.specs.expressions import Term
from nncheck.specs.statements import Assign, Block, If, Return

_ZERO, _ONE = Term("number", detail=0), Term("number", detail=1)
_RETURNED = "return"
"""A keyword, and so no register. The names of results begin with a space for that reason."""
Scope = dict[str, Term]
"""For each name, a number or the register that holds its value."""


class Straight(NamedTuple):
    """Registers are named `x'0` for the x that the block is given, and then `x'1`, `x'2`, ..."""

    assignments: Sequence[Assign]
    results: Sequence[Term]


def given(name: str) -> str:
    return f"{name}'0"


def straightened(block: Block, inputs: Sequence[str], outputs: Sequence[str] | int) -> Straight:
    """Its results are the last values of some names, or so many values that it returns."""
    flat = _Flat()
    scope = {name: Term("register", detail=given(name)) for name in inputs} | {_RETURNED: _ZERO}
    flat.run(block, scope)
    names = [f" result{k}" for k in range(outputs)] if isinstance(outputs, int) else outputs
    return Straight(flat.assignments, [scope[name] for name in names])


def _renamed(term: Term, scope: Mapping[str, Term]) -> Term:
    if term.kind == "register":
        return scope[term.detail]
    return term._replace(operands=tuple(_renamed(operand, scope) for operand in term.operands))


class _Flat:
    def __init__(self) -> None:
        self.assignments: list[Assign] = []
        self._counts: Counter[str] = Counter()

    def _held(self, name: str, value: Term) -> Term:
        if value.kind in ("number", "register"):
            return value
        self._counts[stem := name.strip()] += 1
        self.assignments.append(Assign(f"{stem}'{self._counts[stem]}", value))
        return Term("register", detail=self.assignments[-1].register)

    def run(self, block: Block, scope: Scope) -> None:
        for statement in block:
            if isinstance(statement, Assign):
                value = _renamed(statement.value, scope)
                scope[statement.register] = self._held(statement.register, value)
            elif isinstance(statement, Return):
                self._return(statement, scope)
            else:
                self._if(statement, scope)

    def _return(self, statement: Return, scope: Scope) -> None:
        before, flag = dict(scope), scope[_RETURNED]
        for k, value in enumerate(statement.values):
            scope[f" result{k}"] = self._held(f"result{k}", _renamed(value, scope))
        if flag != _ZERO:
            scope.update(self._chosen(Term("compare", (flag, _ONE), ("==",)), before, scope))
        scope[_RETURNED] = _ONE

    def _if(self, statement: If, scope: Scope) -> None:
        arms = [(_renamed(test, scope), dict(scope), body) for test, body in statement.branches]
        for _, inner, body in arms:
            self.run(body, inner)
        self.run(statement.otherwise, scope)
        for test, inner, _ in reversed(arms):
            scope.update(self._chosen(test, inner, scope))

    def _chosen(self, test: Term, then: Scope, otherwise: Scope) -> Scope:
        """A name that one arm lacks is never read after that arm, so any value will do there."""
        pairs = {name: (value, otherwise.get(name, value)) for name, value in then.items()}
        return {
            name: a if a == b else self._held(name, Term("if", (test, a, b)))
            for name, (a, b) in pairs.items()
        }
