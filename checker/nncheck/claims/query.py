"""No input satisfies a VNN-LIB query. Proved is the solvers' `unsat`, and refuted their `sat`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from nncheck.arithmetic.vectors import Interval
from nncheck.claims.problems import Problem, holds, shown_outputs
from nncheck.errors import BadInput, Imprecise, Rejected
from nncheck.formats.fields import Field
from nncheck.formats.files import File
from nncheck.models.network import Network
from nncheck.models.readings import Readings
from nncheck.proofs.bounds import PRECISIONS
from nncheck.proofs.branches import Branch
from nncheck.specs.constraints import Constraint
from nncheck.specs.formulas import CONSTANT, input_box, mapped, reads_output, satisfied
from nncheck.specs.vnnlib import Query
from nncheck.verdicts import Finding, Verdict


def _problem(network: Network, query: Query) -> Problem:
    if not network.softmax:
        return Problem(network, query.formula)
    readings = Readings(network, {}, query.source)
    readings.reads_network = True

    def through_softmax(constraint: Constraint) -> Constraint:
        terms = {**constraint.terms, CONSTANT: -constraint.bound}
        total = {name: Fraction(c) for name, c in terms.items()}
        return readings.constraint(total, constraint.relation == "<")

    formula = mapped(query.formula, through_softmax)
    return Problem(readings.network(), formula)


class QueryClaim:
    kind = "vnnlib"

    def __init__(self, network: Network, file: File) -> None:
        self.network, self.query = network, Query(file)
        self.query.require_fit(network.input_shape, network.output_shape)
        ends = zip(*input_box(self.query.formula.constraints, network.layers[0].size), strict=True)
        for index, (lower, upper) in enumerate(ends):
            if lower is not None and upper is not None and lower > upper:
                raise BadInput(
                    f"{file.name}: the input region is empty, since X_{index} has no value"
                )
        self.problem, counts = _problem(network, self.query), self.query.naming
        self.statement = (
            f"No real input and its output satisfy the query with sha256 {file.sha256}, which has "
            f"{counts.comparisons} comparisons and {counts.disjunctions} disjunctions."
        )

    def finding(self, verdict: Verdict, details: Sequence[str], **figures: Any) -> Finding:
        return Finding(self.kind, verdict, self.statement, details, figures)

    def in_region(self, point: Sequence[Fraction]) -> bool:
        """Whether the query holds here if every comparison that reads the output does."""
        values = {"X": list(map(Interval, point, point))}
        return satisfied(self.query.formula, lambda c: reads_output(c) or holds(c, values, True))

    def root(self, evidence: Field) -> Branch:
        record = evidence.record("point", optional=["bits"])
        if not self.in_region(record["point"].rationals(self.network.layers[0].size)):
            raise Rejected("its point is outside the input region, which may be empty")
        bits = record["bits"].member(PRECISIONS) if "bits" in record else PRECISIONS[0]
        return Branch(self.problem.network, bits, self.problem.formula)

    def check(self, evidence: Field, count_leaves: Callable[[Field | None], int]) -> Finding:
        """`count_leaves` checks the tree below `root`, in some bytes of the bulk file or in all."""
        try:
            if not evidence.entries():
                return self.finding("undecided", ["there is neither a proof nor a counterexample"])
            if "counterexample" not in evidence.entries():
                leaves = count_leaves(None)
                return self.finding(
                    "proved", [f"unsat; leaves of its tree: {leaves}"], leaves=leaves
                )
            field = evidence.record("counterexample")["counterexample"]
            outputs = self.problem.met_at(field.rationals(self.network.layers[0].size))
            if outputs is None:
                raise Rejected("counterexample: it does not satisfy the query")
            words = "sat: the certificate holds such an input"
            return self.finding("refuted", [words], outputs=shown_outputs(self.network, outputs))
        except Rejected as problem:
            return self.finding("rejected", [str(problem)])
        except Imprecise as problem:
            return self.finding("undecided", [str(problem)])
