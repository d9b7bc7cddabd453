"""Decisions: on each input, a stated candidate wins. Each gets its own margin."""

from __future__ import annotations

from nncheck import limits
from nncheck.arithmetic.decimals import below
from nncheck.claims.claim import Claim, extended
from nncheck.claims.tally import Tally
from nncheck.formats.fields import Field
from nncheck.specs.domain import Tokens, parse_token, show
from nncheck.verdicts import Finding


class Decisions(Claim):
    kind = "decisions"

    def read(self, claim: Field) -> None:
        subject, task = self.subject, self.subject.task
        if task.size > limits.LISTED_DECISIONS:
            claim.fail(f"the domain is over the limit of {limits.LISTED_DECISIONS} for this claim")
        fields = claim.record("kind", "decisions")["decisions"].items(length=task.size)
        for field in fields:
            if parse_token(field) not in task.index:
                field.fail("it is not a candidate")
        self._stated = dict(zip(task.domain, map(parse_token, fields), strict=True))
        self.statement = f"On each of the {task.size} inputs, {subject.name} decides as listed."

    def written_out(self) -> list[str]:
        return [f"{show(tokens)} -> {token}" for tokens, token in self._stated.items()]

    def visit(self, tokens: Tokens, tally: Tally) -> None:
        subject, token = self.subject, self._stated[tokens]
        if not subject.wins(tokens, subject.circuit, token):
            tally.failures.add(tokens, f"{token} does not win")
        tally.lower(str(tokens), tokens, subject.margins(tokens, subject.circuit, token))

    def conclude(self, tally: Tally) -> Finding:
        finding, words = super().conclude(tally), self.subject.vocabulary
        if finding.verdict != "proved":
            return finding
        bounds = [tally.least[str(tokens)].bound for tokens in self._stated]
        lines = [
            f"{show(tokens)} -> {token}, margin at least {below(bound)}"
            + (f": {words.text(tokens)} -> {words.text([token])}" if words else "")
            for (tokens, token), bound in zip(self._stated.items(), bounds, strict=True)
        ]
        return extended(
            finding, lines, margins=list(map(below, bounds)), min_margin=below(min(bounds))
        )
