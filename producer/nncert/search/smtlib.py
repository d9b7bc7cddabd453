"""Numbers, sums and formulas as SMT-LIB text."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from nncheck.errors import printable
from nncheck.specs.constraints import Conjunction, Constraint, Disjunction, Number
from nncheck.specs.formulas import CONSTANT

Symbol = Callable[[str], str]
_NEUTRAL = {"and": "true", "or": "false", "+": "0"}


def numeral(number: Number) -> str:
    size = str(abs(number.numerator))
    if number.denominator != 1:
        size = f"(/ {size} {number.denominator})"
    return f"(- {size})" if number < 0 else size


def joined(operator: str, parts: Iterable[str]) -> str:
    texts = [part for part in parts if part != _NEUTRAL[operator]] or [_NEUTRAL[operator]]
    return f"({operator} {' '.join(texts)})" if texts[1:] else texts[0]


def linear(terms: Mapping[str, Number], symbol: Symbol = str) -> str:
    def term(name: str, c: Number) -> str:
        if name == CONSTANT:
            return numeral(c)
        return symbol(name) if c == 1 else f"(* {numeral(c)} {symbol(name)})"

    return joined("+", (term(name, c) for name, c in terms.items() if c))


def comparison(constraint: Constraint, symbol: Symbol = str) -> str:
    terms, relation, bound = constraint
    return f"({relation.replace('==', '=')} {linear(terms, symbol)} {numeral(bound)})"


def disjunction(cases: Disjunction, symbol: Symbol = str) -> str:
    return joined("or", (conjunction(case, symbol) for case in cases().values()))


def conjunction(formula: Conjunction, symbol: Symbol = str) -> str:
    parts = [comparison(constraint, symbol) for constraint in formula.constraints.values()]
    return joined("and", parts + [disjunction(d, symbol) for d in formula.disjunctions.values()])


def declared(name: str, sort: str = "Real") -> str:
    return f"(declare-const {name} {sort})"


def defined(name: str, text: str, sort: str = "Real") -> str:
    return f"(define-fun {name} () {sort} {text})"


def rectified(z: str, slope: Number = 0) -> str:
    return f"(ite (> {z} 0) {z} {linear({z: slope})})"


def script(comments: Iterable[str], definitions: Iterable[str], goal: str) -> str:
    lines = [*(f"; {printable(comment)}" for comment in comments), "(set-logic QF_LRA)"]
    return "\n".join([*lines, *definitions, f"(assert {goal})", "(check-sat)", ""])
