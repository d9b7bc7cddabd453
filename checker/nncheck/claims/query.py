"""No input satisfies a VNN-LIB query. Proved is the solvers' `unsat`, and refuted their `sat`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from nncheck.arithmetic.float32 import holds_float32
from nncheck.arithmetic.vectors import Interval
from nncheck.claims.problems import Problem, holds, shown_outputs
from nncheck.errors import BadInput, Imprecise, Rejected
from nncheck.formats.fields import Field
from nncheck.models.network import Network
from nncheck.models.readings import Readings
from nncheck.proofs.bounds import PRECISIONS
from nncheck.proofs.branches import Branch
from nncheck.proofs.points import require_input
from nncheck.specs.constraints import Constraint
from nncheck.specs.formulas import (
    CONSTANT,
    input_box,
    mapped,
    reads_output,
    satisfied,
    show_formula,
)
from nncheck.specs.vnnlib import Query
from nncheck.verdicts import Finding, Verdict


def _problem(network: Network, query: Query) -> Problem:
    if not network.softmax:
        return Problem(network, query.formula)
    if network.float32:
        raise BadInput(f"{query.source}: IEEE 754 does not fix the accuracy of a float32 softmax")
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

    def __init__(self, network: Network, query: Query) -> None:
        self.network, self.query, file = network, query, query.file
        self.element_type = "float32" if network.float32 else "real"
        if query.element_type not in ("", self.element_type):
            raise BadInput(
                f"{file.name}: it is typed {query.element_type}, "
                f"but the claim is in {self.element_type} arithmetic"
            )
        self.query.require_fit(network.input_shape, network.output_shape)
        ends = zip(*input_box(self.query.formula.constraints, network.layers[0].size), strict=True)
        for index, (lower, upper) in enumerate(ends):
            if lower is None or upper is None:
                continue
            if lower > upper or (network.float32 and not holds_float32(lower, upper)):
                cause = f"X_{index} has no {'float32 ' * network.float32}value"
                raise BadInput(f"{file.name}: the input region is empty, since {cause}")
        self.problem, counts = _problem(network, self.query), self.query.naming
        outputs = "output of any evaluation" if network.float32 else "its output"
        self.statement = (
            f"No {self.element_type} input and {outputs} satisfy the query with "
            f"sha256 {file.sha256}, which has "
            f"{counts.comparisons} comparisons and {counts.disjunctions} disjunctions."
        )

    def written_out(self) -> list[str]:
        heading = "with X_i and Y_j in row-major order, and negations pushed inward:"
        return [heading, *show_formula(self.query.formula)]

    def finding(self, verdict: Verdict, details: Sequence[str], **figures: Any) -> Finding:
        return Finding(self.kind, verdict, self.statement, details, figures)

    def in_region(self, point: Sequence[Fraction]) -> bool:
        """Whether the query holds here if every comparison that reads the output does."""
        values = {"X": list(map(Interval, point, point))}
        return satisfied(self.query.formula, lambda c: reads_output(c) or holds(c, values, True))

    def _point(self, field: Field, what: str) -> list[Fraction]:
        point = field.rationals(self.network.layers[0].size)
        require_input(self.network, point, what)
        return point

    def root(self, evidence: Field) -> Branch:
        record = evidence.record("point", optional=["bits"])
        if not self.in_region(self._point(record["point"], "its point")):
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
            outputs = self.problem.met_at(self._point(field, "counterexample"))
            if outputs is None:
                raise Rejected("counterexample: it does not satisfy the query")
            words = "sat: the certificate holds such an input"
            return self.finding("refuted", [words], outputs=shown_outputs(self.network, outputs))
        except Rejected as problem:
            return self.finding("rejected", [str(problem)])
        except Imprecise as problem:
            return self.finding("undecided", [str(problem)])
