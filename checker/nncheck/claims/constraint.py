"""One constraint of a contract holds for all inputs, or, with `exists`, for some input."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import islice
from typing import Any

from nncheck import limits
from nncheck.arithmetic.decimals import exactly
from nncheck.arithmetic.vectors import Interval
from nncheck.claims.lowering import lowered
from nncheck.claims.problems import Problem, shown_outputs
from nncheck.errors import Imprecise, Rejected
from nncheck.formats.fields import Field
from nncheck.models.network import Network
from nncheck.proofs.bounds import PRECISIONS
from nncheck.proofs.branches import Branch
from nncheck.proofs.points import enclosures
from nncheck.proofs.tree import check_infeasible
from nncheck.specs.constraints import Conjunction, Constraint, System
from nncheck.specs.contract_syntax import Line, parse_lines, show
from nncheck.specs.contract_values import Formula
from nncheck.specs.contracts import CONSTRAINTS, Clause, Contract
from nncheck.specs.formulas import all_of
from nncheck.verdicts import Finding, Verdict

WITNESS_BITS = 64
_SHOWN_VALUES = 24


def _one_line(field: Field, constraint: bool) -> Line:
    lines = parse_lines(field.text(), field.place)
    if len(lines) != 1 or (lines[0].heading in CONSTRAINTS) != constraint:
        field.fail("expected one constraint" if constraint else "expected one line, no constraint")
    return lines[0]


def read_contract(preamble: Field, claims: Field) -> Contract:
    lines = [_one_line(field, False) for field in preamble.items(most=limits.CONTRACT_LINES)]
    for claim in claims.items():
        claim.tag("kind", [ConstraintClaim.kind])
        lines.append(_one_line(claim.record("kind", "states")["states"], True))
    return Contract(lines, preamble.place)


class ConstraintClaim:
    kind = "constraint"

    def __init__(self, network: Network, contract: Contract, clause: Clause) -> None:
        contract.require_fit(network.layers[0].size, network.layers[-1].size)
        self.network, self.contract, self.clause = network, contract, clause
        self.witness = "example" if clause.exists else "counterexample"
        some = "some real input that meets" if clause.exists else "every real input that meets"
        text = show(clause.line.body)
        self.statement = f"{clause.name}: " * bool(clause.name) + (
            f"For {some} the assumptions, {text}"
            if contract.assumed_at
            else f"For {some.removesuffix(' that meets')}, {text}"
        )

    def written_out(self) -> list[str]:
        return []

    def posed(self, formula: Formula, holds: bool = True) -> Problem:
        place = self.clause.line.body.place
        return lowered(formula, holds, self.contract.meanings, self.network, place)

    @cached_property
    def problem(self) -> Problem:
        return self.posed(self.clause.sought)

    def failing_at(self, formula: Formula, point: Sequence[Fraction]) -> tuple[Network, System]:
        """The system has no solution only if the formula holds at the point."""
        network, opposite = self.posed(formula, holds=False)
        fixed = {
            f"X_{i} {word}": Constraint({f"X_{i}": sign}, "<=", sign * x)
            for i, x in enumerate(point)
            for word, sign in (("at most", 1), ("at least", -1))
        }
        scope = all_of([opposite, Conjunction(fixed)])
        return network, Branch(network, WITNESS_BITS, scope).system()

    def _met(self, formula: Formula, field: Field, what: str) -> list[Fraction]:
        """An input at which the formula holds. Where enclosures cannot tell, a tree does."""
        record = field.record("input", optional=["proof"])
        point = record["input"].rationals(self.network.layers[0].size)
        try:
            if "proof" in record:
                check_infeasible(self.failing_at(formula, point)[1], record["proof"])
            elif self.posed(formula).met_at(point) is None:
                raise Rejected("its input is not one")
        except Rejected as problem:
            raise Rejected(f"{what}: {problem}") from None
        return point

    def root(self, evidence: Field) -> Branch:
        record = evidence.entries()
        bits = record["bits"].member(PRECISIONS) if "bits" in record else PRECISIONS[0]
        return Branch(self.problem.network, bits, self.problem.formula)

    def _finding(self, verdict: Verdict, details: Sequence[str], **figures: Any) -> Finding:
        figures = {"name": self.clause.name, **figures}
        return Finding(self.kind, verdict, self.statement, details, figures)

    def check(self, evidence: Field, count_leaves: Callable[[Field | None], int]) -> Finding:
        """`count_leaves` checks the tree below `root`, in some bytes of the bulk file."""
        try:
            if not evidence.entries():
                return self._finding("undecided", [f"there is no proof and no {self.witness}"])
            if self.witness in evidence.entries():
                field = evidence.record(self.witness)[self.witness]
                return self._witnessed(self._met(self.clause.sought, field, self.witness))
            return self._ruled_out(evidence, count_leaves)
        except Rejected as problem:
            return self._finding("rejected", [str(problem)])
        except Imprecise as problem:
            return self._finding("undecided", [str(problem)])

    def _ruled_out(self, evidence: Field, count_leaves: Callable[[Field | None], int]) -> Finding:
        form = "branches" if "branches" in evidence.entries() else "proof"
        record = evidence.record("premises", form, optional=["bits"])
        premises = self.clause.premises
        for number, field in enumerate(record["premises"].items(len(premises))):
            self._met(premises[number].formula, field, f"the point that meets premise {number + 1}")
        if form == "proof":
            leaves = check_infeasible(self.root(evidence).system(), record["proof"])
        else:
            leaves = count_leaves(record["branches"])
        words = f"there is no {self.witness}; leaves of its tree: {leaves}"
        return self._finding("refuted" if self.clause.exists else "proved", [words], leaves=leaves)

    def _witnessed(self, point: Sequence[Fraction]) -> Finding:
        network, labels = self.network, self.contract.labels
        _, last = islice(enclosures(network, list(map(Interval, point, point))), 2)
        exact = not network.softmax and all(lower == upper for lower, upper in last)
        short = exact and all(max(abs(y.numerator), y.denominator) < 10**20 for y, _ in last)
        outputs = [exactly(y) for y, _ in last] if short else shown_outputs(network, last)
        tables = [
            dict(zip(labels["X"], map(exactly, point), strict=True)),
            dict(zip(labels["Y"], outputs, strict=True)),
        ]
        given, gives = (
            ", ".join(f"{name} {sign} {text}" for name, text in list(table.items())[:_SHOWN_VALUES])
            + ", ..." * (len(table) > _SHOWN_VALUES)
            for table, sign in zip(tables, ("=", "=" if short else "~"), strict=True)
        )
        verdict: Verdict = "proved" if self.clause.exists else "refuted"
        words = f"{self.witness}: {given} gives {gives}"
        return self._finding(verdict, [words], inputs=tables[0], outputs=tables[1])
