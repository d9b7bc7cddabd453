"""Terms of the program language as linear constraints and disjunctions over integers.

Soundness needs one thing: whatever integers the given variables hold, the new variables have
values that satisfy all definitions, and at those each sum and formula has its term's value.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from nncheck import limits
from nncheck.errors import Rejected
from nncheck.specs.constraints import Conjunction, Constraint, System, Variable
from nncheck.specs.expressions import OPPOSITE, Term
from nncheck.specs.formulas import CONSTANT, Naming, Sum, added, all_of, at_most_zero, minus
from nncheck.specs.straight_lines import Straight

Truth = Conjunction | None
"""None is false, and an empty conjunction is true."""
_TRUE = Conjunction({})


class _Test(NamedTuple):
    """A condition with its negation, so that nothing in it is worked out twice."""

    holds: Truth
    fails: Truth
    key: object
    """Tests with one key have one meaning."""


def constant(number: int) -> Sum:
    return {CONSTANT: Fraction(number)} if number else {}


class TermCases:
    def __init__(self, work: int = 0) -> None:
        """`work` is what earlier systems of the same proof have spent."""
        self._variables: dict[str, Variable] = {}
        self._definitions: list[Conjunction] = []
        self._naming, self.work = Naming(), work
        self._made: dict[object, Sum] = {}

    def variable(self, name: str = "") -> Sum:
        name = name or f"t{len(self._variables)}"
        self._variables[name] = Variable(integer=True)
        return {name: Fraction(1)}

    def system(self, truths: Iterable[Truth]) -> System:
        """The definitions, with these formulas."""
        formula = self.every(truths) or self._naming.comparison(Constraint({}, "<=", -1))
        return System(self._variables, all_of([*self._definitions, formula]))

    def every(self, truths: Iterable[Truth]) -> Truth:
        parts = list(truths)
        return None if None in parts else all_of([part for part in parts if part])

    def some(self, truths: Iterable[Truth]) -> Truth:
        cases = [case for case in truths if case]
        return _TRUE if _TRUE in cases else self._naming.any_of(cases) if cases else None

    def compared(self, left: Sum, word: str, right: Sum) -> Truth:
        """Among integers, a < b is a + 1 <= b."""
        if word == "!=":
            return self.some([self.compared(left, "<", right), self.compared(left, ">", right)])
        total = minus(right, left) if word[0] == ">" else minus(left, right)
        self._spend(total)
        constraint = at_most_zero(added(total, constant(1), len(word) == 1), False)
        if not constraint.terms:
            return (
                _TRUE if constraint.bound == 0 or (constraint.bound > 0 and word != "==") else None
            )
        return self._naming.comparison(
            constraint._replace(relation="==") if word == "==" else constraint
        )

    def _spend(self, total: Sum) -> Sum:
        self.work += 1 + len(total)
        longest = max((c.numerator.bit_length() for c in total.values()), default=0)
        if self.work > limits.PROGRAM_TERMS or longest > limits.CONSTANT_BITS:
            raise Rejected(
                f"its systems are over the limit of {limits.PROGRAM_TERMS} operations on terms, or "
                f"of {limits.CONSTANT_BITS} bits in a number"
            )
        return total

    def run(self, block: Straight, given: Mapping[str, Sum]) -> list[Sum]:
        scope = dict(given)
        for name, term in block.assignments:
            scope[name] = self.value(term, scope)
        return [self.value(term, scope) for term in block.results]

    def truth(self, term: Term, scope: Mapping[str, Sum], holds: bool = True) -> Truth:
        """Of a condition, or of its negation."""
        test = self._test(term, scope)
        return test.holds if holds else test.fails

    def _comparison(self, left: Sum, word: str, right: Sum) -> _Test:
        truths = self.compared(left, word, right), self.compared(left, OPPOSITE[word], right)
        return _Test(*truths, (word, frozenset(minus(left, right).items())))

    def _test(self, term: Term, scope: Mapping[str, Sum]) -> _Test:
        if term.kind in ("and", "or", "not"):
            tests = [self._test(operand, scope) for operand in term.operands]
        else:
            values = [self.value(operand, scope) for operand in term.operands]
            lefts = values if term.kind == "compare" else [values[0]] * len(values)
            words = term.detail if term.kind == "compare" else ["=="] * (len(values) - 1)
            tests = list(map(self._comparison, lefts, words, values[1:]))
        holding, failing, keys = zip(*tests, strict=True)
        if term.kind == "not":
            return _Test(failing[0], holding[0], ("not", keys))
        if term.kind in ("and", "compare"):
            return _Test(self.every(holding), self.some(failing), ("and", keys))
        return _Test(self.some(holding), self.every(failing), ("or", keys))

    def value(self, term: Term, scope: Mapping[str, Sum]) -> Sum:
        return self._spend(self._value(term, scope))

    def _value(self, term: Term, scope: Mapping[str, Sum]) -> Sum:
        kind, operands, detail, _ = term
        if kind == "number":
            return constant(detail)
        if kind == "register":
            return scope[detail]
        if kind == "if":
            values = [self.value(operand, scope) for operand in operands[1:]]
            return self._either(self._test(operands[0], scope), values)
        total, *rest = (self.value(operand, scope) for operand in operands)
        if kind in ("//", "%"):
            quotient = self._quotient(total, detail)
            return quotient if kind == "//" else minus(total, added({}, quotient, detail))
        if kind == "*":
            return minus(added({}, total, detail), {})
        for other in rest or [minus({}, total)]:  # abs(x) is max(x, -x)
            if kind == "+":
                total = self._spend(minus(added(dict(total), other, 1), {}))
            else:
                test = self._comparison(total, "<=" if kind == "min" else ">=", other)
                total = self._either(test, [total, other])
        return total

    def _either(self, test: _Test, values: Sequence[Sum]) -> Sum:
        """Equal choices share a variable, so what two programs have in common needs no split."""
        if test.holds is None or test.fails is None or values[0] == values[1]:
            return values[test.holds is None]
        if (key := (test.key, *(frozenset(value.items()) for value in values))) not in self._made:
            result = self._made[key] = self.variable()
            pairs = zip(test[:2], values, strict=True)
            self._define(
                self.some(self.every([t, self.compared(result, "==", v)]) for t, v in pairs)
            )
        return self._made[key]

    def _quotient(self, total: Sum, divisor: int) -> Sum:
        """The q with divisor * q <= total < divisor * (q + 1), which is Python's `//`."""
        if total.keys() <= {CONSTANT}:
            return constant(total.get(CONSTANT, 0) // divisor)
        if (key := (divisor, frozenset(total.items()))) not in self._made:
            self._made[key] = self.variable()
            rest = minus(total, added({}, self._made[key], divisor))
            self._define(self.compared(rest, ">=", {}))
            self._define(self.compared(rest, "<", constant(divisor)))
        return self._made[key]

    def _define(self, truth: Truth) -> None:
        """Leaving a definition out could only weaken the system."""
        self._definitions += [truth] if truth else []
