"""What cutting each edge would do, to first order, from one backward pass for all of them."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from nncert.models.bridge import Batch, leads
from nncert.models.transformer import Run, Transformer
from nncheck.models.circuit import Edge, Node

_TRACED = 16
"""Inputs in one backward pass."""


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
    module: Transformer, sample: Batch, answers: Tensor, candidates: Sequence[int]
) -> dict[Edge, float]:
    """The mean margin of the given answers that an edge carries.

    Only what varies from input to input counts. A constant mostly stands in for a bias.
    """
    sources, targets = module.graph.nodes[:-1], module.graph.nodes[1:]
    totals = torch.zeros(len(sources), len(targets))
    for at in range(0, len(answers), _TRACED):
        part = slice(at, at + _TRACED)
        run = _Traced(module, Batch.of(sample.inputs[part], answers.device))
        margins = leads(module.read_out(run.residual(), candidates), answers[part])
        gradients = torch.autograd.grad(margins.sum(), [run.offsets[node] for node in targets])
        with torch.no_grad():
            outputs = torch.stack([run.block((node,)) for node in sources])
            outputs -= outputs.mean(1, keepdim=True)
            totals += (outputs.flatten(1) @ torch.stack(gradients).flatten(1).T).to(totals)
    means = (totals / len(answers)).tolist()
    return {
        Edge(source, target): means[i][j]
        for i, source in enumerate(sources)
        for j, target in enumerate(targets)
        if source.stage < target.stage
    }


def strongest(scores: dict[Edge, float]) -> list[Edge]:
    return sorted(scores, key=lambda edge: -abs(scores[edge]))
