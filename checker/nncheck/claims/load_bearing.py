"""Load-bearing: without its program heads' values, the whole model is right on few inputs."""

from __future__ import annotations

from contextlib import suppress

from nncheck import limits
from nncheck.claims.claim import Claim
from nncheck.claims.subject import Subject
from nncheck.claims.tally import Tally
from nncheck.errors import Imprecise
from nncheck.formats.fields import Field
from nncheck.specs.domain import Tokens
from nncheck.verdicts import Finding, Verdict

_ALL, _NONE = "all", "none"


class LoadBearing(Claim):
    """An input in doubt may be right, so it helps neither the claim nor its refutation."""

    kind = "load_bearing"

    def read(self, claim: Field) -> None:
        model, task = self.subject.model, self.subject.task
        self._most = claim.record("kind", "at_most")["at_most"].integer(0, task.size - 1)
        self.evidence.record()
        task.reference()
        self._heads = {f"attn_{at[0]}_h_{at[1]}": at for at in sorted(model.architecture.programs)}
        if not self._heads:
            claim.fail("the model has no program head")
        singly = 1 < len(self._heads) <= limits.SINGLE_CUTS
        cuts = {_ALL: list(self._heads.values())}
        cuts |= {name: [head] for name, head in self._heads.items() if singly}
        self._cut = {name: Subject(model.without_values(cuts[name]), task, None) for name in cuts}
        self._cut[_NONE] = self.subject
        self.statement = (
            f"With the values of {', '.join(self._heads)} set to zero and the output bias kept, "
            f"the whole {self.subject.model_name} is right on at most {self._most} of the "
            f"{task.size} inputs, and uncut on more. This is about its decisions, not about what "
            "information remains inside it."
        )

    def visit(self, tokens: Tokens, tally: Tally) -> None:
        for name, subject in self._cut.items():
            with suppress(Imprecise):
                tally.counts[name, subject.is_right(tokens, None)] += 1

    def conclude(self, tally: Tally) -> Finding:
        size, counts = self.subject.task.size, tally.counts
        ranges = {name: (counts[name, True], size - counts[name, False]) for name in self._cut}
        verdict: Verdict = "undecided"
        if ranges[_ALL][1] <= self._most < ranges[_NONE][0]:
            verdict = "proved"
        elif not ranges[_ALL][0] <= self._most < ranges[_NONE][1]:
            verdict = "refuted"
        words = {_ALL: "without all of them", _NONE: "uncut"}
        details = [
            f"{words.get(name, f'without {name} alone')}: right on {a}" + f" to {b}" * (a < b)
            for name, (a, b) in ranges.items()
        ]
        alone = {name: most for name, (_, most) in ranges.items() if name in self._heads}
        return self.finding(verdict, details, right_when_cut=ranges[_ALL][1], right_without=alone)
