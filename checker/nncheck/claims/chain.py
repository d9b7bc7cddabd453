"""Spec = Program = Model: claims about programs that lead on to the model's reference program."""

from __future__ import annotations

from collections.abc import Sequence

from nncheck.claims.equal_programs import SIDES, EqualPrograms
from nncheck.claims.subject import Subject
from nncheck.errors import Rejected
from nncheck.specs.domain import show_set
from nncheck.specs.program import Program
from nncheck.verdicts import Finding, prevailing


def _same(a: Program, b: Program) -> bool:
    """Their syntax trees. Spacing may differ."""
    return a.syntax._replace(lines=[]) == b.syntax._replace(lines=[])


class Chain:
    kind = "chain"

    def __init__(self, subject: Subject, links: dict[int, EqualPrograms]) -> None:
        """Links are by the index of their claim. Equality is symmetric, so either side may join."""
        self._subject, program, middle = subject, subject.task.reference(), "the task's reference"
        tokens = subject.task.domain.tokens()
        for index, link in reversed(links.items()):
            sides = [side for side in (1, 0) if _same(link.programs[side], program)]
            if not sides:
                raise Rejected(
                    f"the chain breaks: neither program of claim {index + 1} is {middle}"
                )
            if outside := tokens.difference(link.alphabet):
                raise Rejected(
                    f"the chain breaks: the domain has the token {min(outside)}, which is outside "
                    f"the alphabet of claim {index + 1}"
                )
            program = link.programs[1 - sides[0]]
            middle = f"the {SIDES[1 - sides[0]]} program of claim {index + 1}"
        self._spec, self._end = middle, "Model" if subject.circuit is None else "Circuit"
        self._tokens = sorted(set.intersection(*(set(link.alphabet) for link in links.values())))
        self.statement = (
            f"Spec = Program for every length; Program = {self._end} on these "
            f"{subject.task.size} inputs."
        )

    def written_out(self) -> list[str]:
        end = f"{self._end} {self._subject.name}"
        return [
            f"Spec is {self._spec}, Program the task's reference, and {end}",
            f"the first equation is over the tokens {show_set(self._tokens)}",
        ]

    def conclude(self, links: Sequence[Finding], equivalence: Finding) -> Finding:
        """Equality carries over from link to link. Inequality does not: two may cancel."""
        verdicts = [link.verdict for link in links]
        verdicts = ["undecided" if v == "refuted" and links[1:] else v for v in verdicts]
        verdict = prevailing([*verdicts, equivalence.verdict])
        if verdict != "proved":
            details = [*self.written_out(), "not all of its links are proved"]
            return Finding(self.kind, verdict, self.statement, details)
        margin = equivalence.figures["min_margin"]
        statement = f"{self.statement.removesuffix('.')}, margin ≥ {margin}."
        return Finding(self.kind, verdict, statement, self.written_out(), {"min_margin": margin})
