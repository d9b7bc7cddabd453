"""What cutting each edge would do, to first order, from one backward pass for all of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from nncert.models.bridge import Batch, leads
from nncert.models.transformer import Run, Transformer
from nncheck.models.circuit import Edge, Node


class _Traced(Run):
    """Each node reads its own copy of the stream, so each has its own gradient."""

    def __init__(self, model: Transformer, batch: Batch) -> None:
        super().__init__(model, batch.tokens, batch.lengths, None)
        self.offsets: dict[Node, Tensor] = {}

    def read(self, node: Node) -> Tensor:
        stream = super().read(node)
        return stream + self.offsets.setdefault(node, torch.zeros_like(stream, requires_grad=True))

    def group(self, node: Node) -> list[Node]:
        return [node]


def edge_scores(
    module: Transformer, batches: Iterable[tuple[Batch, Tensor]], candidates: Sequence[int]
) -> dict[Edge, float]:
    """The mean margin of the given answers that an edge carries.

    Only what varies from input to input counts. A constant mostly stands in for a bias.
    """
    sources, targets = module.graph.nodes[:-1], module.graph.nodes[1:]
    totals, count = torch.zeros(len(sources), len(targets)), 0
    for batch, answers in batches:
        run = _Traced(module, batch)
        margins = leads(module.read_out(run.residual(), candidates), answers)
        gradients = torch.autograd.grad(margins.sum(), [run.offsets[node] for node in targets])
        with torch.no_grad():
            outputs = torch.stack([run.block((node,)) for node in sources])
            outputs -= outputs.mean(1, keepdim=True)
            totals += (outputs.flatten(1) @ torch.stack(gradients).flatten(1).T).to(totals)
        count += len(answers)
    means = (totals / count).tolist()
    return {
        Edge(source, target): means[i][j]
        for i, source in enumerate(sources)
        for j, target in enumerate(targets)
        if source.stage < target.stage
    }


def strongest(scores: dict[Edge, float]) -> list[Edge]:
    return sorted(scores, key=lambda edge: -abs(scores[edge]))
