"""Two programs return the same on every sequence of tokens from an alphabet.

An invariant holds of the registers at the start, and each step keeps it, so by induction it holds
after any tokens. Wherever it holds, the results agree. A tree rules out each way for that to fail.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from nncheck import limits
from nncheck.errors import Rejected
from nncheck.formats.fields import Field
from nncheck.proofs.tree import check_infeasible
from nncheck.specs.constraints import System
from nncheck.specs.domain import parse_token, parse_token_set, show, show_set
from nncheck.specs.expressions import Line, Term
from nncheck.specs.formulas import Sum
from nncheck.specs.program import Program
from nncheck.specs.straight_lines import Straight, given, straightened
from nncheck.specs.term_cases import TermCases, constant
from nncheck.verdicts import Finding, Verdict

SIDES = ("left", "right")
_SHOWN_TOKENS = 200


def _parts_of(program: Program) -> dict[str, Straight]:
    syntax = program.syntax
    return {
        "start": straightened(syntax.start, (), syntax.registers),
        "step": straightened(syntax.step, (*syntax.registers, syntax.token), syntax.registers),
        "finish": straightened(syntax.finish, syntax.registers, syntax.results),
    }


class EqualPrograms:
    kind = "equal_programs"

    def __init__(self, claim: Field) -> None:
        claim.tag("kind", [self.kind])
        record = claim.record("kind", "alphabet", *SIDES, optional=["symbols"])
        self.programs = [Program(record[side]) for side in SIDES]
        if len({program.syntax.results for program in self.programs}) > 1:
            claim.fail("the programs return different numbers of values")
        self.alphabet = parse_token_set(record["alphabet"])
        if len(self.alphabet) > limits.ALPHABET:
            record["alphabet"].fail(f"it is over the limit of {limits.ALPHABET} tokens")
        self.symbols = self._read_symbols(record["symbols"]) if "symbols" in record else {}
        self.registers = [
            f"{side}.{name}"
            for side, program in zip(SIDES, self.programs, strict=True)
            for name in program.syntax.registers
        ]
        self.statement = (
            f"On every sequence of the tokens {show_set(self.alphabet)}, of any length, "
            "these two programs return the same."
        )

    def _read_symbols(self, field: Field) -> dict[int, str]:
        """One character for each token in rising order, to write inputs with."""
        symbols = field.text()
        if not len(set(symbols)) == len(symbols) == len(self.alphabet):
            field.fail(f"expected {len(self.alphabet)} different characters")
        return dict(zip(self.alphabet, symbols, strict=True))

    @cached_property
    def parts(self) -> list[dict[str, Straight]]:
        return list(map(_parts_of, self.programs))

    def condition(self, text: str, place: str) -> Term:
        """One line of an invariant."""
        line = Line(text, place)
        line.registers = self.registers
        term = line.condition()
        line.end()
        return term

    def state(self, cases: TermCases) -> dict[str, Sum]:
        return {name: cases.variable(name) for name in self.registers}

    def run(
        self, cases: TermCases, part: str, state: dict[str, Sum], token: int = 0
    ) -> list[list[Sum]]:
        """The results of `start`, `step` or `finish`, for each program."""
        results = []
        for side, program, own in zip(SIDES, self.programs, self.parts, strict=True):
            names = program.syntax.registers if state else ()
            scope = {given(name): state[f"{side}.{name}"] for name in names}
            results.append(
                cases.run(own[part], scope | {given(program.syntax.token): constant(token)})
            )
        return results

    def failures(
        self, invariant: Sequence[Term], part: str, token: int = 0, cases: TermCases | None = None
    ) -> System:
        """The states, if any, that make this part of the induction fail."""
        cases = cases or TermCases()
        state = {} if part == "start" else self.state(cases)
        known = [] if part == "start" else [cases.truth(line, state) for line in invariant]
        for kind, operands, words, _ in invariant if state else ():
            if (kind, words) == ("compare", ("==",)) and operands[0].kind == "register":
                # The line is known, so this changes no value. It makes equal terms look equal.
                state = state | {operands[0].detail: cases.value(operands[1], state)}
        left, right = self.run(cases, part, state, token)
        if part == "finish":
            wrong = [cases.compared(a, "!=", b) for a, b in zip(left, right, strict=True)]
        else:
            after = dict(zip(self.registers, left + right, strict=True))
            wrong = [cases.truth(line, after, holds=False) for line in invariant]
        return cases.system([*known, cases.some(wrong)])

    def written_out(self) -> list[str]:
        return [
            (f"{side}:" * (row == 0)).ljust(7) + line
            for side, program in zip(SIDES, self.programs, strict=True)
            for row, line in enumerate(program.syntax.lines)
        ]

    def _finding(self, verdict: Verdict, details: Sequence[str], **figures: Any) -> Finding:
        return Finding(self.kind, verdict, self.statement, [*details, *self.written_out()], figures)

    def check(self, evidence: Field) -> Finding:
        try:
            if not evidence.entries():
                return self._finding("undecided", ["there is neither a proof nor a counterexample"])
            if "counterexample" in evidence.entries():
                return self._refute(evidence.record("counterexample")["counterexample"])
            return self._prove(evidence.record("invariant", "start", "step", "finish"))
        except Rejected as problem:
            return self._finding("rejected", [str(problem)])

    def _refute(self, field: Field) -> Finding:
        tokens = list(map(parse_token, field.items(most=limits.SEQUENCE)))
        known = set(self.alphabet)
        if not known.issuperset(tokens):
            raise Rejected("counterexample: it has a token from outside the alphabet")
        characters = sum(len(line) for program in self.programs for line in program.syntax.lines)
        if len(tokens) * characters > limits.RUN_CHARACTERS:
            field.fail(
                f"its length times the programs' is over the limit of {limits.RUN_CHARACTERS}"
            )
        left, right = (program(tokens) for program in self.programs)
        if left == right:
            raise Rejected(f"counterexample: both programs return {show(left)} on it")
        shown = tokens[:_SHOWN_TOKENS]
        text = show([*shown, "..."] if shown != tokens else shown)
        if self.symbols:
            text = f"'{''.join(map(self.symbols.__getitem__, shown))}', the tokens {text},"
        results = (", ".join(map(str, values)) for values in (left, right))
        words = "on {} the left returns {} and the right {}".format(text, *results)
        return self._finding("refuted", [words], counterexample=tokens)

    def _prove(self, record: dict[str, Field]) -> Finding:
        lines = record["invariant"].items(most=limits.PROGRAM_LINES)
        invariant = [self.condition(line.text(), line.place) for line in lines]
        steps = record["step"].record(optional=dict.fromkeys(map(str, self.alphabet)))
        for token in self.alphabet:
            if str(token) not in steps:
                raise Rejected(f"step: there is no case for the token {token}")
        trees = [("start", 0, record["start"])]
        trees += [("step", token, steps[str(token)]) for token in self.alphabet]
        leaves, cases = 0, TermCases()
        for part, token, tree in [*trees, ("finish", 0, record["finish"])]:
            try:
                cases = TermCases(cases.work)
                leaves += check_infeasible(self.failures(invariant, part, token, cases), tree)
            except Rejected as problem:
                where = f"step on the token {token}" if part == "step" else part
                raise Rejected(f"{where}, {problem}") from None
        texts = [Line(line.text(), line.place).text for line in lines]
        details = [f"by induction, with {leaves} leaves, from this invariant:"] * bool(texts)
        details = details + [f"  {text}" for text in texts] or [
            f"with {leaves} leaves, no invariant"
        ]
        return self._finding("proved", details, leaves=leaves, invariant=texts)
