"""What every kind of claim shares: how evidence, a pass over the domain and a verdict relate."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from nncheck import limits
from nncheck.claims.subject import Subject
from nncheck.claims.tally import Tally
from nncheck.errors import Imprecise, Rejected
from nncheck.formats.fields import Field
from nncheck.models.circuit import Circuit
from nncheck.specs.domain import Tokens, show
from nncheck.verdicts import Finding, Verdict

_SHOWN = 10


class Claim(ABC):
    """By default a claim says that no input fails, and its evidence may list inputs that do."""

    kind: ClassVar[str]
    statement: str

    def __init__(self, subject: Subject, claim: Field, evidence: Field) -> None:
        self.subject, self.evidence = subject, evidence
        self.read(claim)

    @abstractmethod
    def read(self, claim: Field) -> None:
        """Refuse a claim that is empty or meaningless, and put the others into words."""

    @abstractmethod
    def visit(self, tokens: Tokens, tally: Tally) -> None:
        """Enter one input into the tally."""

    def written_out(self) -> list[str]:
        """What its statement only refers to."""
        return []

    def replay(self) -> Finding | None:
        """Settle the claim from its evidence. None asks for a pass over the domain."""
        tally = self.replay_counterexamples()
        return None if tally is None else self.refutation(tally)

    def replay_counterexamples(self) -> Tally | None:
        inputs, tally = self.counterexamples(), Tally()
        for tokens in inputs:
            self.visit(tokens, tally)
            tally.visited += 1
            if tally.failures.count != tally.visited:
                raise Rejected(f"input {show(tokens)}: it is no counterexample")
        return tally if inputs else None

    def conclude(self, tally: Tally) -> Finding:
        """Settle the claim after every input of the domain was visited."""
        if tally.failures.count:
            return self.refutation(tally)
        return self.in_doubt(tally) or self.finding("proved")

    def check_evidence(self) -> Finding | None:
        try:
            return self.replay()
        except Rejected as problem:
            return self.finding("rejected", [str(problem)])
        except Imprecise as problem:
            return self.finding("undecided", [str(problem)])

    def check_input(self, tokens: Tokens, tally: Tally) -> None:
        try:
            self.visit(tokens, tally)
        except Rejected as problem:
            tally.rejections.add(tokens, str(problem))
        except Imprecise as problem:
            tally.doubts.add(tokens, str(problem))
        tally.visited += 1

    def check_tally(self, tally: Tally) -> Finding:
        if tally.visited != self.subject.task.size:
            raise RuntimeError("the pass did not cover the domain")
        if tally.rejections.count:
            return self.finding("rejected", _lines(tally.rejections.first[:1]))
        return self.conclude(tally)

    def finding(self, verdict: Verdict, details: Sequence[str] = (), **figures: Any) -> Finding:
        return Finding(self.kind, verdict, self.statement, details, figures)

    def refutation(self, tally: Tally) -> Finding:
        count, first = tally.failures.count, tally.failures.first
        details = _lines(first[:_SHOWN])
        if count > _SHOWN:
            details.append(f"and {count - _SHOWN} more; --json lists {len(first)} in all")
        return self.finding("refuted", details, counterexamples=[list(t) for t, _ in first])

    def in_doubt(self, tally: Tally) -> Finding | None:
        if not tally.doubts.count:
            return None
        details = [*_lines(tally.doubts.first[:1]), f"inputs in doubt: {tally.doubts.count}"]
        return self.finding("undecided", details)

    def counterexamples(self) -> list[Tokens]:
        """The inputs that the evidence lists, if it has such a list."""
        field = self.evidence.record(optional=["counterexamples"]).get("counterexamples")
        if field is None:
            return []
        inputs = [self.subject.member(entry) for entry in field.items(most=limits.LISTED_FAILURES)]
        if not inputs or len(set(inputs)) != len(inputs):
            raise Rejected("the list of counterexamples is empty or repeats an input")
        return inputs

    def require_circuit(self, claim: Field) -> Circuit:
        if self.subject.circuit is None:
            claim.fail(f"{self.kind} is a claim about a circuit, and there is none")
        return self.subject.circuit


def extended(finding: Finding, details: Sequence[str], **figures: Any) -> Finding:
    return finding._replace(
        details=[*finding.details, *details], figures={**finding.figures, **figures}
    )


def _lines(cases: Iterable[tuple[Tokens, str]]) -> list[str]:
    return [f"input {show(tokens)}: {words}" for tokens, words in cases]
