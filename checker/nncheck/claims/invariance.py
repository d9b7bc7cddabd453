"""Invariance: inputs with equal keys get equal decisions."""

from __future__ import annotations

from nncheck.claims.claim import Claim
from nncheck.claims.tally import Tally
from nncheck.errors import Rejected
from nncheck.formats.fields import Field
from nncheck.specs.domain import Tokens, show
from nncheck.verdicts import Finding


class Invariance(Claim):
    kind = "invariance"

    def read(self, claim: Field) -> None:
        claim.record("kind")
        self._key = self.subject.task.relation()
        self.subject.task.require_pairs()
        self.statement = (
            f"Any two of the {self.subject.task.size} inputs on which the invariance program "
            f"agrees get the same decision from {self.subject.name}, and none gets a tie."
        )

    def visit(self, tokens: Tokens, tally: Tally) -> None:
        decision = self.subject.decision(tokens, self.subject.circuit)
        if decision is None:
            tally.failures.add(tokens, "a tie")
        else:
            tally.groups.setdefault(self._key(tokens), {}).setdefault(decision, tokens)

    def replay(self) -> Finding | None:
        inputs, tally = self.counterexamples(), Tally()
        if not inputs:
            return None
        for tokens in inputs:
            self.visit(tokens, tally)
        finding = self.conclude(tally)
        if finding.verdict != "refuted":
            raise Rejected("no counterexample has a tie, and no two paired ones are decided apart")
        return finding

    def conclude(self, tally: Tally) -> Finding:
        for key, firsts in tally.groups.items():
            if len(firsts) > 1:
                for decision, tokens in sorted(firsts.items())[:2]:
                    tally.failures.add(tokens, f"key {show(key)}, decision {decision}")
                break
        return super().conclude(tally)
