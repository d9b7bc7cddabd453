"""The one proof rule: a tree of case splits whose leaves add constraints up to a contradiction.

By induction on the tree, a node that passes shows that no point satisfies what is in its scope.
"""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction
from typing import NoReturn

from nncheck import limits
from nncheck.arithmetic.decimals import above, exactly
from nncheck.arithmetic.vectors import Vector
from nncheck.errors import Rejected, quoted
from nncheck.formats.fields import Field
from nncheck.specs.constraints import Conjunction, Constraint, Number, System


def check_infeasible(system: System, tree: Field) -> int:
    """Raise Rejected unless the tree shows that the system has no solution. Count its leaves."""
    replay = _Replay(system)
    replay.node(tree, system.formula, 0)
    return replay.leaves


def _number(field: Field) -> Number:
    number = field.rational()
    return number.numerator if number.denominator == 1 else number  # integers are much faster


def _assuming(scope: Conjunction, name: Field, constraint: Constraint) -> Conjunction:
    """A new scope, so that an assumption is never seen outside its branch."""
    return scope.extended(Conjunction({name.text(): constraint}))


class _Replay:
    def __init__(self, system: System) -> None:
        self._variables = system.variables
        self.leaves = 0

    def _reject(self, cause: str) -> NoReturn:
        raise Rejected(f"leaf {self.leaves + 1}: {cause}")

    def node(self, field: Field, scope: Conjunction, depth: int) -> None:
        if depth > limits.PROOF_DEPTH:
            field.fail(f"the proof is over the depth limit of {limits.PROOF_DEPTH}")
        rules = {"cases": self._cases, "split": self._split, "lemmas": self._lemmas}
        keys = field.entries()
        for key, rule in rules.items():
            if key in keys:
                rule(field, scope, depth + 1)
                return
        self._leaf(field, scope)

    def _cases(self, field: Field, scope: Conjunction, depth: int) -> None:
        """Some case of a disjunction holds, and each of them is shown impossible."""
        record = field.record("cases", "then")
        name, children = record["cases"].text(), record["then"].entries()
        if name not in scope.disjunctions:
            self._reject(f"the disjunction {quoted(name)} is not in scope")
        cases = scope.disjunctions[name]()
        for label in children:
            if label not in cases:
                self._reject(f"the disjunction {quoted(name)} has no case {quoted(label)}")
        for label, case in cases.items():
            if label not in children:
                self._reject(f"the split on {quoted(name)} omits the case {quoted(label)}")
            self.node(children[label], scope.extended(case), depth)

    def _split(self, field: Field, scope: Conjunction, depth: int) -> None:
        """An inequality holds or it does not. The checker derives the second child itself."""
        record = field.record("split", "name", "holds", "fails")
        inequality, opposite = self._both_sides(record["split"])
        self.node(record["holds"], _assuming(scope, record["name"], inequality), depth)
        self.node(record["fails"], _assuming(scope, record["name"], opposite), depth)

    def _lemmas(self, field: Field, scope: Conjunction, depth: int) -> None:
        """A lemma enters the scope only after its opposite is shown impossible there."""
        record = field.record("lemmas", "then")
        for entry in record["lemmas"].items(most=limits.PROOF_LEMMAS):
            lemma = entry.record("name", "states", "proof")
            inequality, opposite = self._both_sides(lemma["states"])
            self.node(lemma["proof"], _assuming(scope, lemma["name"], opposite), depth)
            scope = _assuming(scope, lemma["name"], inequality)
        self.node(record["then"], scope, depth)

    def _both_sides(self, field: Field) -> tuple[Constraint, Constraint]:
        """An inequality and its opposite. No integer lies strictly between k and k + 1."""
        record = field.record("terms", "at_most", optional=["strict", "integer"])
        terms = {name: _number(value) for name, value in record["terms"].entries().items()}
        for name in terms:
            if name not in self._variables:
                self._reject(f"unknown variable {quoted(name)}")
        strict = "strict" in record and record["strict"].flag()
        inequality = Constraint(terms, "<" if strict else "<=", _number(record["at_most"]))
        opposite = inequality.negated()
        if "integer" in record and record["integer"].flag():
            for name, coefficient in terms.items():
                if not self._variables[name].integer or coefficient.denominator != 1:
                    self._reject(f"an integer split of the real term in {quoted(name)}")
            if strict or inequality.bound.denominator != 1:
                self._reject("an integer split needs <= and a whole bound")
            opposite = Constraint(opposite.terms, "<=", opposite.bound - 1)
        return inequality, opposite

    def _leaf(self, field: Field, scope: Conjunction) -> None:
        """Inequalities times non-negative numbers, and equations times any, add up to a true one.

        That sum, `terms <= bound`, is impossible if the terms exceed the bound on the whole box.
        """
        record = field.record("core", "multipliers")
        core, multipliers = record["core"].items(), record["multipliers"].rationals()
        if len(core) != len(multipliers):
            self._reject(f"{len(core)} constraints have {len(multipliers)} multipliers")
        whole = Vector.of(multipliers).values  # times one positive number, which changes no sign
        terms: dict[str, Number] = {}
        bounds: list[Number] = []
        strict = False
        for entry, multiplier in zip(core, whole, strict=True):
            name = entry.text()
            if name not in scope.constraints:
                self._reject(f"the constraint {quoted(name)} is not in scope")
            constraint = scope.constraints[name]
            if multiplier < 0 and constraint.relation != "==":
                shown = exactly(multipliers[len(bounds)])
                self._reject(f"the multiplier of {quoted(name)} is negative ({shown})")
            strict = strict or (multiplier > 0 and constraint.relation == "<")
            bounds.append(multiplier * constraint.bound)
            for variable, coefficient in constraint.terms.items():
                terms[variable] = self._short(terms.get(variable, 0) + multiplier * coefficient)
        slack: Number = 0
        for part in filter(None, [*bounds, *self._slack_over_box(terms)]):
            slack = self._short(slack + part)
        if slack > 0 or (slack == 0 and not strict):
            scaled = Fraction(slack) / (max(map(abs, whole), default=0) or 1)
            total = f"0 {'<' if strict else '<='} {above(scaled, 6)}"
            self._reject(f"the constraints add up to {total}, which is no contradiction")
        self.leaves += 1

    def _short(self, number: Number) -> Number:
        if max(number.numerator.bit_length(), number.denominator.bit_length()) > limits.PROOF_BITS:
            self._reject(f"a sum is over the limit of {limits.PROOF_BITS} bits")
        return number

    def _slack_over_box(self, terms: Mapping[str, Number]) -> list[Number]:
        """Minus the least value of each term that did not cancel."""
        parts = []
        for name, coefficient in terms.items():
            if coefficient:
                variable = self._variables[name]
                end = variable.lower if coefficient > 0 else variable.upper
                if end is None:
                    self._reject(f"the unbounded variable {quoted(name)} does not cancel")
                parts.append(-coefficient * end)
        return parts
