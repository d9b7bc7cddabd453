"""Formulas over a network's inputs X_i and outputs Y_j: how they are built, and what they say."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from fractions import Fraction

from nncheck.arithmetic.decimals import exactly
from nncheck.specs.constraints import Conjunction, Constraint, Disjunction, Number

CONSTANT = ""
Sum = dict[str, Fraction]
"""Coefficients by variable, and the constant under the empty name."""


def added(total: Sum, other: Sum, factor: Number) -> Sum:
    """`total` is changed."""
    for name, coefficient in other.items():
        total[name] = total.get(name, 0) + coefficient * factor
    return total


def minus(left: Sum, right: Sum) -> Sum:
    return {name: c for name, c in added(dict(left), right, -1).items() if c}


def at_most_zero(total: Sum, strict: bool) -> Constraint:
    terms = {name: c for name, c in total.items() if name != CONSTANT and c}
    return Constraint(terms, "<" if strict else "<=", -total.get(CONSTANT, Fraction(0)))


class Naming:
    """Names comparisons c1, c2, ... and disjunctions d1, d2, ... as they are made."""

    def __init__(self) -> None:
        self.comparisons = self.disjunctions = 0

    def comparison(self, constraint: Constraint) -> Conjunction:
        self.comparisons += 1
        return Conjunction({f"c{self.comparisons}": constraint})

    def any_of(self, cases: list[Conjunction]) -> Conjunction:
        if len(cases) == 1:
            return cases[0]
        self.disjunctions += 1
        labelled = {str(number): case for number, case in enumerate(cases, 1)}
        return Conjunction({}, {f"d{self.disjunctions}": lambda: labelled})


def all_of(parts: list[Conjunction]) -> Conjunction:
    constraints: dict[str, Constraint] = {}
    disjunctions: dict[str, Disjunction] = {}
    for part in parts:
        constraints |= part.constraints
        disjunctions |= part.disjunctions
    return Conjunction(constraints, disjunctions)


def mapped(formula: Conjunction, change: Callable[[Constraint], Constraint | None]) -> Conjunction:
    """Each comparison is replaced, or dropped, and names stay."""
    constraints = {name: new for name, c in formula.constraints.items() if (new := change(c))}
    disjunctions = {
        name: {label: mapped(case, change) for label, case in cases().items()}.copy
        for name, cases in formula.disjunctions.items()
    }
    return Conjunction(constraints, disjunctions)


def satisfied(formula: Conjunction, test: Callable[[Constraint], bool]) -> bool:
    """Whether the formula holds, if `test` says which comparisons do."""
    return all(map(test, formula.constraints.values())) and all(
        any(satisfied(case, test) for case in cases().values())
        for cases in formula.disjunctions.values()
    )


def reads_output(constraint: Constraint) -> bool:
    return any(name[0] == "Y" for name in constraint.terms)


def on_one_input(constraint: Constraint) -> bool:
    return len(constraint.terms) == 1 and min(constraint.terms)[0] == "X"


def input_box(
    constraints: Mapping[str, Constraint], size: int
) -> tuple[list[Fraction | None], list[Fraction | None]]:
    """The closed ranges that constraints on single inputs give. None is unbounded."""
    lower: list[Fraction | None] = [None] * size
    upper = list(lower)
    for terms, _, bound in filter(on_one_input, constraints.values()):
        ((name, coefficient),) = terms.items()
        index, end = int(name[2:]), Fraction(bound) / coefficient
        ends, tighter = (upper, min) if coefficient > 0 else (lower, max)
        known = ends[index]
        ends[index] = end if known is None else tighter(known, end)
    return lower, upper


def show_formula(formula: Conjunction) -> list[str]:
    """Every line holds. Of the cases under `one of`, at least one does."""
    lines = []
    for given, word, limit in formula.constraints.values():
        turned = bool(given) and all(c < 0 for c in given.values())
        terms = {name: -c if turned else c for name, c in given.items()}
        relation, bound = (word.replace("<", ">"), -limit) if turned else (word, limit)
        parts = [
            ("-" * (c < 0) if abs(c) == 1 else f"{exactly(Fraction(c))} ") + n
            for n, c in terms.items()
        ]
        total = " + ".join(parts).replace("+ -", "- ") or "0"
        lines.append(f"{total} {relation} {exactly(Fraction(bound))}")
    for cases in formula.disjunctions.values():
        lines.append("one of")
        for case in cases().values():
            lines += [("    " if k else "  * ") + line for k, line in enumerate(show_formula(case))]
    return lines
