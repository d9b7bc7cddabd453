"""Load-bearing: without its program heads' values, the whole model is right on few inputs."""

from __future__ import annotations

from nncheck.claims.claim import Claim
from nncheck.claims.subject import Subject
from nncheck.claims.tally import Tally
from nncheck.errors import Imprecise
from nncheck.formats.fields import Field
from nncheck.specs.domain import Tokens
from nncheck.verdicts import Finding, Verdict

_ALL = "all"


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
        cuts = {name: [head] for name, head in self._heads.items() if len(self._heads) > 1}
        cuts[_ALL] = list(self._heads.values())
        self._cut = {name: Subject(model.without_values(cuts[name]), task, None) for name in cuts}
        self.statement = (
            f"With the values of {', '.join(self._heads)} set to zero and the output bias kept, "
            f"the whole {self.subject.model_name} is right on at most {self._most} of the "
            f"{task.size} inputs. This is about its decisions, not about what information remains "
            "inside it."
        )

    def visit(self, tokens: Tokens, tally: Tally) -> None:
        for name, subject in self._cut.items():
            try:
                tally.counts[name, subject.is_right(tokens, None)] += 1
            except Imprecise:
                continue

    def conclude(self, tally: Tally) -> Finding:
        size = self.subject.task.size
        ranges = {
            name: (tally.counts[name, True], size - tally.counts[name, False]) for name in self._cut
        }
        least, most = ranges[_ALL]
        verdict: Verdict = "proved" if most <= self._most else "undecided"
        alone = {name: ranges.get(name, ranges[_ALL]) for name in self._heads}
        lines = {"all of them": ranges[_ALL]} | {
            f"{name} alone": alone[name] for name in alone if name in ranges
        }
        return self.finding(
            "refuted" if least > self._most else verdict,
            [
                f"without {words}: right on {a}" + f" to {b}" * (a < b)
                for words, (a, b) in lines.items()
            ],
            right_when_cut=most,
            right_without={name: ends[1] for name, ends in alone.items()},
        )
