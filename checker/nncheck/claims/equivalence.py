"""Equivalence: the decision is the reference program's answer on every input."""

from __future__ import annotations

import hashlib

from nncheck.arithmetic.decimals import above, below
from nncheck.claims.claim import Claim, extended
from nncheck.claims.subject import Subject
from nncheck.claims.tally import Tally
from nncheck.formats.fields import Field
from nncheck.specs.domain import Tokens, show
from nncheck.verdicts import Finding

_COUNTED = 2**20


def tally_answer(subject: Subject, tokens: Tokens, tally: Tally) -> None:
    """Count the input as a failure unless the reference's answer strictly wins."""
    answer, circuit = subject.task.answer(tokens), subject.circuit
    right = subject.wins(tokens, circuit, answer)
    tally.lower("margin", tokens, subject.margins(tokens, circuit, answer))
    if not right:
        most = next(m.upper for m in subject.margins(tokens, circuit, answer) if m.upper <= 0)
        tally.failures.add(tokens, f"the answer {answer} does not win (margin <= {above(most, 4)})")


def with_margin(finding: Finding, tally: Tally) -> Finding:
    """The least margin bounds the domain only if no input was left in doubt."""
    if tally.doubts.count:
        return finding
    bound, tokens = tally.least["margin"]
    words = f"least margin {below(bound)}, at {show(tokens)}"
    return extended(finding, [words], min_margin=below(bound), min_margin_at=list(tokens))


class Equivalence(Claim):
    kind = "equivalence"

    def read(self, claim: Field) -> None:
        claim.record("kind")
        self.subject.task.reference()
        programmed = self.subject.circuit and self.subject.model.architecture.programs
        self._counts_residuals = programmed and self.subject.task.size <= _COUNTED
        self.statement = (
            f"On each of the {self.subject.task.size} inputs, the decision of "
            f"{self.subject.name} is the reference program's answer."
        )

    def visit(self, tokens: Tokens, tally: Tally) -> None:
        tally_answer(self.subject, tokens, tally)
        if self._counts_residuals:
            residual = next(
                self.subject.answers(tokens, self.subject.circuit, lambda o: o.residual)
            )
            rounded = " ".join(map(hex, [residual.denominator, *residual.values]))
            tally.counts[hashlib.sha256(rounded.encode()).digest()] = 1

    def conclude(self, tally: Tally) -> Finding:
        finding, count = with_margin(super().conclude(tally), tally), len(tally.counts)
        if not self._counts_residuals:
            return finding
        words = f"distinct final residuals after rounding, which is a count and no proof: {count}"
        return extended(finding, [words], distinct_residuals=count)
