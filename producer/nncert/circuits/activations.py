"""Batches that remember what each node emitted, so that a change only costs what lies after it."""

from __future__ import annotations

import random
from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from nncert.models.bridge import Batch
from nncert.models.transformer import Run, Transformer
from nncheck.models.circuit import Circuit, Node
from nncheck.specs.domain import Tokens

_KEPT_BLOCKS = 96


class Cached:
    def __init__(self, inputs: Sequence[Tokens], device: torch.device) -> None:
        self.batch = Batch.of(inputs, device)
        self._kept: dict[tuple[tuple[Node, ...], object], Tensor] = {}

    def run(
        self,
        module: Transformer,
        circuit: Circuit | None = None,
        silenced: Collection[Node] = (),
        changed: Node | None = None,
    ) -> Run:
        """From the stage of the node that has `changed` on, nothing is looked up or kept."""
        while len(self._kept) > _KEPT_BLOCKS:
            del self._kept[next(iter(self._kept))]
        stages = changed.stage if changed else module.graph.logits.stage
        return Run(
            module, self.batch.tokens, self.batch.lengths, circuit, silenced, self._kept, stages
        )


def in_batches(inputs: Sequence[Tokens], size: int, device: torch.device) -> list[Cached]:
    """The first is a fair sample. The others hold inputs of one length, so little is padding."""
    shuffled = random.Random(0).sample(inputs, len(inputs))
    ordered = shuffled[:size] + sorted(shuffled[size:], key=len)
    return [Cached(ordered[at : at + size], device) for at in range(0, len(ordered), size)]
