"""Z3 on named linear constraints and disjunctions: an exact solution, or an UNSAT core."""

from __future__ import annotations

import re
from collections.abc import Mapping
from fractions import Fraction

import z3

from nncert.solvers import smtlib
from nncheck.specs.constraints import Conjunction, Constraint

Answer = dict[str, Fraction] | list[str]
"""A value for each variable, or the names of facts that contradict each other."""
_VALUE = re.compile(r"\(v\d+\s+(\(-\s+)?(?:\(/\s+)?(\d+)(?:\.0)?(?:\s+(\d+))?")
_OPTIONS = """
(set-option :produce-unsat-cores true) (set-option :smt.arith.solver 2)
(set-option :smt.arith.propagation_mode 0) (set-option :smt.relevancy 0) (set-logic QF_LRA)
"""


class Solver:
    """Talks SMT-LIB to Z3, which is far faster from Python than building its terms one by one."""

    def __init__(self) -> None:
        self._context = z3.Context()
        self._run(_OPTIONS + "(push)")

    def _run(self, script: str) -> str:
        return str(z3.Z3_eval_smtlib2_string(self._context.ref(), script))

    def solve(self, constraints: Mapping[str, Constraint]) -> Answer:
        answer = self.decide(Conjunction(constraints), 0)
        if answer is None:
            raise KeyboardInterrupt  # linear arithmetic is decidable, so Z3 was interrupted
        return answer

    def decide(self, formula: Conjunction, effort: int) -> Answer | None:
        """None if it takes more of Z3's resource units than `effort`, where that is not 0."""
        symbols: dict[str, str] = {}

        def symbol(name: str) -> str:
            return symbols.setdefault(name, f"v{len(symbols)}")

        facts = [smtlib.comparison(row, symbol) for row in formula.constraints.values()]
        facts += [smtlib.disjunction(cases, symbol) for cases in formula.disjunctions.values()]
        script = ["(pop) (push)", *map(smtlib.declared, symbols.values())]
        script += [f"(assert (! {fact} :named c{index}))" for index, fact in enumerate(facts)]
        limited = f"(set-option :rlimit {effort}) (check-sat) (set-option :rlimit 0)"
        answer = self._run("".join(script) + (limited if effort else "(check-sat)")).strip()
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
