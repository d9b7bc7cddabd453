"""Faithfulness: the circuit decides as the whole model does."""

from __future__ import annotations

from nncheck.claims.claim import Claim
from nncheck.claims.subject import Subject
from nncheck.claims.tally import Tally
from nncheck.formats.fields import Field
from nncheck.specs.domain import Tokens


def disagreement(subject: Subject, tokens: Tokens) -> str | None:
    decision = subject.decision(tokens, subject.circuit)
    if decision is None:
        return "the circuit has a tie"
    if not subject.wins(tokens, None, decision):
        return f"the circuit decides {decision}, and the model does not"
    return None


class Faithfulness(Claim):
    kind = "faithfulness"

    def read(self, claim: Field) -> None:
        claim.record("kind")
        self.require_circuit(claim)
        self.statement = (
            f"On each of the {self.subject.task.size} inputs, the circuit and the whole model "
            "reach the same decision, without a tie."
        )

    def visit(self, tokens: Tokens, tally: Tally) -> None:
        if words := disagreement(self.subject, tokens):
            tally.failures.add(tokens, words)
