"""Z3 on named linear constraints and disjunctions: an exact solution, or an UNSAT core."""

from __future__ import annotations

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from nncert.search import smtlib
from nncheck.specs.constraints import Conjunction, Constraint

Answer = dict[str, Fraction] | list[str]
"""A value for each variable, or the names of facts that contradict each other."""
_VALUE = re.compile(r"\(v\d+\s+(\(-\s+)?(?:\(/\s+)?(\d+)(?:\.0)?(?:\s+(\d+))?")
_REALS = """
(set-option :smt.arith.solver 2) (set-option :smt.arith.propagation_mode 0)
(set-option :smt.relevancy 0) (set-logic QF_LRA)
"""
_INTEGERS = "(set-option :smt.arith.solver 6) (set-logic QF_LIA)"
_NO_TIMEOUT = 2**32 - 1


def _check(effort: int, seconds: float) -> str:
    """These options are global, so they are set back."""
    if not (effort or seconds):
        return "(check-sat)"
    milliseconds = int(min(seconds * 1000 + 1, _NO_TIMEOUT)) if seconds else _NO_TIMEOUT
    limits = "(set-option :rlimit {}) (set-option :timeout {})".format
    return f"{limits(effort, milliseconds)} (check-sat) {limits(0, _NO_TIMEOUT)}"


class Solver:
    """Talks SMT-LIB to Z3, which is far faster from Python than building its terms one by one."""

    def __init__(self, integers: bool = False) -> None:
        self._sort, self._options = ("Int", _INTEGERS) if integers else ("Real", _REALS)
        self._context: Any = None

    def _run(self, script: str) -> str:
        """Z3 is started when it is first needed, since many searches end sooner than it does."""
        import z3

        if self._context is None:
            self._context = z3.Context()
            self._run(f"(set-option :produce-unsat-cores true) {self._options} (push)")
        return str(z3.Z3_eval_smtlib2_string(self._context.ref(), script))

    def solve(self, constraints: Mapping[str, Constraint]) -> Answer:
        answer = self.decide(Conjunction(constraints))
        if answer is None:
            raise KeyboardInterrupt  # linear arithmetic is decidable, so Z3 was interrupted
        return answer

    def decide(self, formula: Conjunction, effort: int = 0, seconds: float = 0) -> Answer | None:
        """None if it takes more of Z3's resource units, or more time, where those are not 0."""
        symbols: dict[str, str] = {}

        def symbol(name: str) -> str:
            return symbols.setdefault(name, f"v{len(symbols)}")

        facts = [smtlib.comparison(row, symbol) for row in formula.constraints.values()]
        facts += [smtlib.disjunction(cases, symbol) for cases in formula.disjunctions.values()]
        script = ["(pop) (push)", *(smtlib.declared(v, self._sort) for v in symbols.values())]
        script += [f"(assert (! {fact} :named c{index}))" for index, fact in enumerate(facts)]
        answer = self._run("".join(script) + _check(effort, seconds)).strip()
        if answer == "unsat":
            core = set(map(int, re.findall(r"c(\d+)", self._run("(get-unsat-core)"))))
            names = [*formula.constraints, *formula.disjunctions]
            return [name for index, name in enumerate(names) if index in core]
        if answer != "sat":
            if "keyboard" in self._run("(get-info :reason-unknown)"):
                raise KeyboardInterrupt
            return None
        text = self._run(f"(get-value ({' '.join(symbols.values())}))") if symbols else ""
        values = [
            Fraction(-int(top) if minus else int(top), int(bottom or 1))
            for minus, top, bottom in _VALUE.findall(text)
        ]
        return dict(zip(symbols, values, strict=True))
