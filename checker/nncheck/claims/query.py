"""No input satisfies a VNN-LIB query. Proved is the solvers' `unsat`, and refuted their `sat`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from nncheck import limits
from nncheck.arithmetic.decimals import below
from nncheck.arithmetic.vectors import Interval, Vector
from nncheck.errors import BadInput, Imprecise, Rejected
from nncheck.formats.fields import Field
from nncheck.formats.files import File
from nncheck.models.network import Network
from nncheck.proofs.bounds import POINT_PRECISIONS, PRECISIONS, Bounds
from nncheck.proofs.branches import Branch, bounded
from nncheck.specs.constraints import Constraint
from nncheck.specs.vnnlib import Query, input_box, reads_output, satisfied
from nncheck.verdicts import Finding, Verdict


def _holds(constraint: Constraint, values: dict[str, Sequence[Interval]], surely: bool) -> bool:
    """At the worst ends of the enclosures if `surely`, and else at the best."""
    terms, relation, bound = constraint
    total = Fraction(0)
    for name, c in terms.items():
        total = bounded(
            total + c * values[name[0]][int(name[2:])][(c > 0) == surely], limits.EXACT_BITS
        )
    return total < bound or (total == bound and relation != "<")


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
        self.statement = (
            f"No real input and its output satisfy the query with sha256 {file.sha256}, which has "
            f"{self.query.comparisons} comparisons and {self.query.disjunctions} disjunctions."
        )

    def finding(self, verdict: Verdict, details: Sequence[str], **figures: Any) -> Finding:
        return Finding(self.kind, verdict, self.statement, details, figures)

    def in_region(self, point: Sequence[Fraction]) -> bool:
        """Whether the query holds here if every comparison that reads the output does."""
        values: dict[str, Sequence[Interval]] = {"X": list(map(Interval, point, point))}
        return satisfied(self.query.formula, lambda c: reads_output(c) or _holds(c, values, True))

    def violation(self, point: Sequence[Fraction]) -> Sequence[Interval] | None:
        """Enclosures of the output, if the point satisfies the query."""
        inputs, network = list(map(Interval, point, point)), self.network
        for bits in POINT_PRECISIONS:
            if bits == POINT_PRECISIONS[0] or not network.is_rational():
                outputs = Bounds(network, inputs, bits).intervals(len(network.layers) - 1)
            else:
                exact = network.exact(Vector.of(point))
                outputs = [exact.around(value, 0) for value in exact.values]
            values: dict[str, Sequence[Interval]] = {"X": inputs, "Y": outputs}
            if satisfied(self.query.formula, lambda c, v=values: _holds(c, v, True)):  # type: ignore[misc]
                return outputs
            if not satisfied(self.query.formula, lambda c, v=values: _holds(c, v, False)):  # type: ignore[misc]
                return None
        raise Imprecise("an enclosure holds a boundary of the query at the precision limit")

    def root(self, evidence: Field) -> Branch:
        record = evidence.record("point", optional=["bits"])
        if not self.in_region(record["point"].rationals(self.network.layers[0].size)):
            raise Rejected("its point is outside the input region, which may be empty")
        bits = record["bits"].member(PRECISIONS) if "bits" in record else PRECISIONS[0]
        return Branch(self.network, bits, self.query.formula)

    def check(self, evidence: Field, count_leaves: Callable[[], int]) -> Finding:
        """`count_leaves` checks the tree below `root`."""
        try:
            if not evidence.entries():
                return self.finding("undecided", ["there is neither a proof nor a counterexample"])
            if "counterexample" not in evidence.entries():
                leaves = count_leaves()
                return self.finding(
                    "proved", [f"unsat; leaves of its tree: {leaves}"], leaves=leaves
                )
            field = evidence.record("counterexample")["counterexample"]
            outputs = self.violation(field.rationals(self.network.layers[0].size))
            if outputs is None:
                raise Rejected("counterexample: it does not satisfy the query")
            shown = [below((lower + upper) / 2, 17) for lower, upper in outputs]
            return self.finding(
                "refuted", ["sat: the certificate holds such an input"], outputs=shown
            )
        except Rejected as problem:
            return self.finding("rejected", [str(problem)])
        except Imprecise as problem:
            return self.finding("undecided", [str(problem)])
