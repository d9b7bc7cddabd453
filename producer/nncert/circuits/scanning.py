"""How a whole model does on a task, and which heads it uses for that. All of it is measured."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from nncert.circuits.activations import Cached, in_batches
from nncert.circuits.attribution import edge_scores
from nncert.circuits.synthesis import Candidate, Observed, ranked, token_classes
from nncert.models.bridge import Batch, leads
from nncert.models.transformer import Transformer
from nncheck.models.circuit import Circuit, Edge, Node
from nncheck.specs.task import Task

_BATCH = 64
_LISTED_HEADS = 12


class HeadUse(NamedTuple):
    head: Node
    attribution: float
    """The margin that its edges carry, to first order."""
    margin_lost: float
    """On a sample, with its values zeroed."""
    program: Candidate


class Scan(NamedTuple):
    size: int
    right: int
    least_margin: float
    mean_margin: float
    heads: Sequence[HeadUse]
    """Those that carry the most, by the margin that is lost without them."""


class Prompts:
    """A task's domain in batches, with cached activations."""

    def __init__(self, module: Transformer, task: Task) -> None:
        self.module, self.task = module, task
        self._device = module.unembedding.weight.device
        self.batches = in_batches(list(task.domain), _BATCH, self._device)

    def answers(self, batch: Batch) -> Tensor:
        return batch.tokens.new_tensor([self.task.index[self.task.answer(x)] for x in batch.inputs])

    def margins(
        self,
        batches: Sequence[Cached] | None = None,
        circuit: Circuit | None = None,
        silenced: Collection[Node] = (),
        changed: Node | None = None,
    ) -> Tensor:
        parts = []
        for cached in batches or self.batches:
            residual = cached.run(self.module, circuit, silenced, changed).residual()
            logits = self.module.read_out(residual, self.task.candidates)
            parts.append(leads(logits, self.answers(cached.batch)))
        return torch.cat(parts)

    def scores(self) -> dict[Edge, float]:
        sample = self.batches[0].batch
        with torch.enable_grad():
            return edge_scores(self.module, sample, self.answers(sample), self.task.candidates)

    def program(self, head: Node, classes: Mapping[str, tuple[int, ...]]) -> Candidate:
        """The best for its attention from the last position, of those that attend to few keys."""
        sample = self.batches[0]
        tokens, last = sample.batch.tokens, sample.batch.lengths - 1
        weights = sample.run(self.module).attention(head)[torch.arange(len(last)), last]
        shares = torch.ones_like(weights[:, 0]) / len(last)
        return ranked(Observed(tokens, last, weights, shares), classes, sparse=True)[0]


@torch.no_grad()
def scan_prompts(prompts: Prompts) -> Scan:
    margins, carried = prompts.margins(), dict[Node, float]()
    for (source, _), score in prompts.scores().items():
        if source.kind == "attn":
            carried[source] = carried.get(source, 0) + score
    sample, classes, heads = prompts.batches[:1], token_classes([prompts.task]), []
    for head in sorted(carried, key=lambda head: -carried[head])[:_LISTED_HEADS]:
        without = prompts.margins(sample, silenced=[head], changed=head)
        lost = float((margins[: len(without)] - without).mean())
        heads.append(HeadUse(head, carried[head], lost, prompts.program(head, classes)))
    figures = int((margins > 0).sum()), float(margins.min()), float(margins.mean())
    return Scan(len(margins), *figures, sorted(heads, key=lambda use: -use.margin_lost))
