"""Systems of named linear constraints and disjunctions: what a model hands to the proof rule."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from fractions import Fraction
from types import MappingProxyType
from typing import Literal, NamedTuple

Number = int | Fraction
Relation = Literal["<=", "<", "=="]


class Constraint(NamedTuple):
    """sum(coefficient * variable) `relation` bound."""

    terms: Mapping[str, Number]
    relation: Relation
    bound: Number = 0

    def negated(self) -> Constraint:
        """The opposite of an inequality."""
        if self.relation == "==":
            raise ValueError("the opposite of an equation is not one constraint")
        terms = {name: -coefficient for name, coefficient in self.terms.items()}
        return Constraint(terms, "<" if self.relation == "<=" else "<=", -self.bound)


class Conjunction(NamedTuple):
    """Every constraint holds, and at least one case of each disjunction does."""

    constraints: Mapping[str, Constraint]
    disjunctions: Mapping[str, Disjunction] = MappingProxyType({})

    def extended(self, more: Conjunction) -> Conjunction:
        """A name that is used again hides the older fact, which can only weaken the result."""
        constraints = {**self.constraints, **more.constraints}
        return Conjunction(constraints, {**self.disjunctions, **more.disjunctions})


Disjunction = Callable[[], Mapping[str, Conjunction]]
"""The named cases, built only when a proof splits on them."""


class Variable(NamedTuple):
    lower: Number | None = None
    upper: Number | None = None
    integer: bool = False


class System(NamedTuple):
    variables: Mapping[str, Variable]
    formula: Conjunction
