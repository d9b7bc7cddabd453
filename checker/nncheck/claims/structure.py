"""Claims about what a model is made of. They need no input."""

from __future__ import annotations

from collections.abc import Iterator

from nncheck.claims.claim import Claim
from nncheck.claims.tally import Tally
from nncheck.formats.fields import Field
from nncheck.models.model import Model
from nncheck.specs.domain import Tokens
from nncheck.verdicts import Finding


class _Structural(Claim):
    def visit(self, tokens: Tokens, tally: Tally) -> None:
        raise RuntimeError("a structural claim is settled without a pass")


class ProgramsOnly(_Structural):
    kind = "programs_only"

    def read(self, claim: Field) -> None:
        claim.record("kind")
        self.evidence.record()
        ends = {node for edge in self.require_circuit(claim) for node in edge}
        self._nodes = sorted(ends | {self.subject.model.graph.logits})
        self.statement = f"There is no neural attention and no norm in {self.subject.name}."

    def replay(self) -> Finding:
        architecture = self.subject.model.architecture
        heads = [node for node in self._nodes if node.kind == "attn"]
        neural = [head for head in heads if (head.layer, head.head) not in architecture.programs]
        faults = [f"{head} attends by its queries and keys" for head in neural]
        for node in self._nodes:
            norm = architecture.final_norm if node.kind == "logits" else architecture.norm
            if node.kind != "emb" and norm.kind != "none":
                faults.append(f"{node} reads through {norm}")
        if faults:
            return self.finding("refuted", faults, neural_heads=list(map(str, neural)))
        return self.finding("proved", [f"its heads: {', '.join(map(str, heads)) or 'none'}"])


class LocalEdit(_Structural):
    kind = "local_edit"

    def read(self, claim: Field) -> None:
        claim.record("kind")
        self.evidence.record()
        if self.subject.base is None or not self.subject.model.architecture.programs:
            claim.fail("it needs a model with program heads, and the base model that it came from")
        self._base = self.subject.base
        self.statement = (
            "Outside its program heads' V and O slices, every entry that the "
            f"{self.subject.model_name} uses is bit-identical to the base model's. Their "
            "architectures differ only in those heads' programs."
        )

    def replay(self) -> Finding:
        model, base = self.subject.model, self._base
        ours, theirs = (
            vars(m.architecture) | {"json": None, "programs": None} for m in (model, base)
        )
        if ours != theirs:
            keys = sorted(key for key in ours | theirs if ours.get(key) != theirs.get(key))
            return self.finding("refuted", [f"the architectures differ in {', '.join(keys)}"])
        for layer, head in sorted(base.architecture.programs.keys() - model.architecture.programs):
            return self.finding("refuted", [f"attn_{layer}_h_{head} has lost its program"])
        changed = 0
        for role in sorted(model.views.keys() ^ base.views.keys()):
            return self.finding("refuted", [f"only one of the models stores {role}"], role=role)
        for role in model.shapes:
            for place in _differences(model, base, role):
                if not _in_slice(model, role, place):
                    return self.finding("refuted", [f"entry {place} of {role} differs"], role=role)
                changed += 1
        return self.finding("proved", [f"{changed} entries within them differ"], changed=changed)


def _differences(model: Model, base: Model, role: str) -> Iterator[int]:
    if model.stored(role) != base.stored(role):
        pairs = zip(model.bits(role), base.bits(role), strict=True)
        yield from (place for place, (ours, theirs) in enumerate(pairs) if ours != theirs)


def _in_slice(model: Model, role: str, place: int) -> bool:
    """A head has rows of the value map and of its bias, and columns of the output map."""
    architecture, (_, *parts) = model.architecture, role.split(".")
    coordinates = {
        ("value", "weight"): place // architecture.width,
        ("value", "bias"): place,
        ("output", "weight"): place % (architecture.heads * architecture.head_width),
    }
    for (name, part), coordinate in coordinates.items():
        if parts[1:] == [name, part]:
            return (int(parts[0]), coordinate // architecture.head_width) in architecture.programs
    return False
