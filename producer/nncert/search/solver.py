"""Z3 on a conjunction of named linear constraints: an exact solution, or an UNSAT core."""

from __future__ import annotations

import re
from collections.abc import Mapping
from fractions import Fraction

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
    """Talks SMT-LIB to Z3, which is far faster from Python than building its terms one by one."""

    def __init__(self) -> None:
        self._context = z3.Context()
        self._run(_OPTIONS + "(push)")

    def _run(self, script: str) -> str:
        return str(z3.Z3_eval_smtlib2_string(self._context.ref(), script))

    def solve(self, constraints: Mapping[str, Constraint]) -> dict[str, Fraction] | list[str]:
        """A value for each variable, or the names of constraints that contradict each other."""
        names = dict.fromkeys(name for row in constraints.values() for name in row.terms)
        symbols = {name: f"v{index}" for index, name in enumerate(names)}
        script = ["(pop) (push)", *(f"(declare-const {v} Real)" for v in symbols.values())]
        for index, (terms, relation, bound) in enumerate(constraints.values()):
            total = " ".join(f"(* {_numeral(c)} {symbols[v]})" for v, c in terms.items() if c)
            atom = f"({relation.replace('==', '=')} (+ 0 {total}) {_numeral(bound)})"
            script.append(f"(assert (! {atom} :named c{index}))")
        answer = self._run("".join(script) + "(check-sat)").strip()
        if answer == "unsat":
            core = set(map(int, re.findall(r"c(\d+)", self._run("(get-unsat-core)"))))
            return [name for index, name in enumerate(constraints) if index in core]
        if answer != "sat":
            raise KeyboardInterrupt  # linear arithmetic is decidable, so Z3 was interrupted
        text = self._run(f"(get-value ({' '.join(symbols.values())}))") if symbols else ""
        values = [
            Fraction(-int(top) if minus else int(top), int(bottom or 1))
            for minus, top, bottom in _VALUE.findall(text)
        ]
        return dict(zip(symbols, values, strict=True))
