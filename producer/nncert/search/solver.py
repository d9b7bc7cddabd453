"""Z3 as an incremental solver for conjunctions of named linear constraints."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from itertools import count

import z3

from nncheck.specs.constraints import Constraint, Number

_VALUE = re.compile(r"\(v\d+\s+(\(-\s+)?(?:\(/\s+)?(\d+)(?:\.0)?(?:\s+(\d+))?")
_OPTIONS = """
(set-option :produce-unsat-cores true) (set-option :smt.arith.solver 2)
(set-option :smt.arith.propagation_mode 0) (set-option :smt.relevancy 0) (set-logic QF_LRA)
"""


def _numeral(number: Number) -> str:
    size = str(abs(number.numerator))
    if number.denominator != 1:
        size = f"(/ {size} {number.denominator})"
    return f"(- {size})" if number < 0 else size


class Solver:
    """Talks SMT-LIB to Z3, which is far faster from Python than building its terms one by one.

    Each constraint is guarded by a literal, and holds in the checks that assume that literal.
    """

    def __init__(self) -> None:
        self._context = z3.Context()
        self._serial = count()
        self._symbols: dict[str, str] = {}
        self._run(_OPTIONS)

    def _run(self, script: str) -> str:
        return str(z3.Z3_eval_smtlib2_string(self._context.ref(), script))

    @contextmanager
    def frame(self) -> Iterator[None]:
        """Forget, at the end, what was declared and added inside."""
        self._run("(push)")
        try:
            yield
        finally:
            self._run("(pop)")

    def declare(self, variables: Iterable[str]) -> None:
        self._symbols = {name: f"v{index}" for index, name in enumerate(variables)}
        self._run("".join(f"(declare-const {symbol} Real)" for symbol in self._symbols.values()))

    def add(self, constraints: Mapping[str, Constraint]) -> dict[str, str]:
        """The literal of each constraint."""
        literals, script = {}, []
        for name, (terms, relation, bound) in constraints.items():
            literal = literals[name] = f"c{next(self._serial)}"
            total = " ".join(f"(* {_numeral(c)} {self._symbols[v]})" for v, c in terms.items() if c)
            atom = f"({relation.replace('==', '=')} (+ 0 {total}) {_numeral(bound)})"
            script.append(f"(declare-const {literal} Bool) (assert (=> {literal} {atom}))")
        self._run("".join(script))
        return literals

    def core(self, literals: Mapping[str, str]) -> list[str] | None:
        """Names of constraints that contradict each other, or None if all can hold."""
        answer = self._run(f"(check-sat-assuming ({' '.join(literals.values())}))").strip()
        if answer == "sat":
            return None
        if answer != "unsat":
            raise KeyboardInterrupt  # linear arithmetic is decidable, so Z3 was interrupted
        core = set(re.findall(r"c\d+", self._run("(get-unsat-core)")))
        return [name for name, literal in literals.items() if literal in core]

    def point(self) -> dict[str, Fraction]:
        """A solution of the last check."""
        text = self._run(f"(get-value ({' '.join(self._symbols.values())}))")
        values = [
            Fraction(-int(top) if minus else int(top), int(bottom or 1))
            for minus, top, bottom in _VALUE.findall(text)
        ]
        return dict(zip(self._symbols, values, strict=True))
