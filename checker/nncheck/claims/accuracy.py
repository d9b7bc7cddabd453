"""Accuracy: bounds on the number of inputs on which the decision is the reference's answer."""

from __future__ import annotations

from nncheck.claims.claim import Claim
from nncheck.claims.equivalence import tally_answer, with_margin
from nncheck.claims.tally import Tally
from nncheck.errors import Rejected
from nncheck.formats.fields import Field
from nncheck.specs.domain import Tokens
from nncheck.verdicts import Finding, Verdict


class Accuracy(Claim):
    """An input in doubt counts as neither right nor wrong, so it helps neither bound."""

    kind = "accuracy"

    def read(self, claim: Field) -> None:
        record = claim.record("kind", optional=["at_least", "at_most"])
        size = self.subject.task.size
        self.subject.task.reference()
        self._least = record["at_least"].integer(0, size) if "at_least" in record else 0
        self._most = record["at_most"].integer(self._least, size) if "at_most" in record else size
        bounds = [f"at least {self._least}"] * (self._least > 0)
        bounds += [f"at most {self._most}"] * (self._most < size)
        if not bounds:
            claim.fail(f"every model is right on 0 to {size} inputs; give `at_least` or `at_most`")
        count = f"exactly {self._least}" if self._least == self._most else " and ".join(bounds)
        self.statement = (
            f"On {count} of the {size} inputs, the decision of {self.subject.name} is the "
            "reference program's answer."
        )

    def visit(self, tokens: Tokens, tally: Tally) -> None:
        tally_answer(self.subject, tokens, tally)

    def replay(self) -> Finding | None:
        tally = self.replay_counterexamples()
        if tally is None:
            return None
        finding = self._count(tally)
        if finding.verdict == "undecided":
            raise Rejected(f"{tally.failures.count} counterexamples do not settle the claim")
        return finding

    def conclude(self, tally: Tally) -> Finding:
        return with_margin(self._count(tally), tally)

    def _count(self, tally: Tally) -> Finding:
        wrong = tally.failures.count
        right = tally.visited - wrong - tally.doubts.count
        possible = self.subject.task.size - wrong
        verdict: Verdict = "undecided"
        if self._least <= right and possible <= self._most:
            verdict = "proved"
        elif possible < self._least or self._most < right:
            verdict = "refuted"
        failures = self.refutation(tally)
        if tally.visited < self.subject.task.size:
            words = f"proved not right on {wrong}; the other inputs were not examined"
            return self.finding(verdict, [words, *failures.details], **failures.figures)
        doubts = self.in_doubt(tally)
        details = [f"proved right on {right} and not right on {wrong}", *failures.details]
        details += doubts.details if doubts else []
        return self.finding(verdict, details, right=right, not_right=wrong, **failures.figures)
