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
        self._spec = middle
        self._tokens = sorted(set.intersection(*(set(link.alphabet) for link in links.values())))

    def conclude(self, links: Sequence[Finding], equivalence: Finding) -> Finding:
        """Equality carries over from link to link. Inequality does not: two may cancel."""
        verdicts = [link.verdict for link in links]
        verdicts = ["undecided" if v == "refuted" and links[1:] else v for v in verdicts]
        verdict = prevailing([*verdicts, equivalence.verdict])
        end = "Model" if self._subject.circuit is None else "Circuit"
        subject, proved = self._subject, verdict == "proved"
        figures = {"min_margin": equivalence.figures["min_margin"]} if proved else {}
        statement = (
            f"Spec = Program for every length; Program = {end} on these {subject.task.size} inputs"
            + "".join(f", margin ≥ {margin}" for margin in figures.values())
            + "."
        )
        names = f"Spec is {self._spec}, Program the task's reference, and {end} {subject.name}"
        details = [names, f"the first equation is over the tokens {show_set(self._tokens)}"]
        details += ["not all of its links are proved"] * (not proved)
        return Finding(self.kind, verdict, statement, details, figures)
