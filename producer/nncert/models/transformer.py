"""The pre-norm decoder in torch. It runs whole, or as a circuit with the other edges cut."""

from __future__ import annotations

import math
from collections.abc import Collection
from itertools import groupby

import torch
from torch import Tensor, nn
from torch.nn import functional

from nncert.models.operators import Norm, activation, program_attention, sparsemax
from nncheck.models.architecture import Architecture
from nncheck.models.circuit import Circuit, Graph, Node

Sources = tuple[Node, ...]


class Layer(nn.Module):
    def __init__(self, architecture: Architecture, index: int) -> None:
        super().__init__()
        self.architecture = architecture
        self.programs = {h: p for (layer, h), p in architecture.programs.items() if layer == index}
        width, inner = architecture.width, architecture.heads * architecture.head_width
        self.attention_norm = Norm(architecture.norm, width)
        self.query = nn.Linear(width, inner)
        self.key = nn.Linear(width, inner)
        self.value = nn.Linear(width, inner)
        self.output = nn.Linear(inner, width)
        if architecture.mlp_width:
            self.mlp_norm = Norm(architecture.norm, width)
            self.up = nn.Linear(width, architecture.mlp_width)
            self.down = nn.Linear(architecture.mlp_width, width)
        self.activation = activation(architecture.activation)

    def _by_head(self, linear: nn.Linear, normed: Tensor) -> Tensor:
        return torch.unflatten(linear(normed), -1, (self.architecture.heads, -1)).transpose(1, 2)

    def weights(self, normed: Tensor, tokens: Tensor, unseen: Tensor) -> Tensor:
        """Attention, as [batch, head, query, key]."""
        architecture = self.architecture
        heads = {h: program_attention(p, tokens, normed.dtype) for h, p in self.programs.items()}
        if len(heads) < architecture.heads:
            query, key = self._by_head(self.query, normed), self._by_head(self.key, normed)
            scale = float(architecture.scale.factor) / math.sqrt(architecture.scale.root)
            scores = (query @ key.mT * scale).masked_fill(unseen, -math.inf)
            sparse = architecture.attention == "sparsemax"
            weights = sparsemax(scores) if sparse else scores.softmax(-1)
            if not heads:
                return weights
            heads = dict(enumerate(weights.unbind(1))) | heads
        return torch.stack([heads[head] for head in range(architecture.heads)], 1)

    def attend(self, x: Tensor, tokens: Tensor, unseen: Tensor) -> Tensor:
        """Every head's mixture of values, as [batch, position, head, coordinate]."""
        x = self.attention_norm(x)
        return (self.weights(x, tokens, unseen) @ self._by_head(self.value, x)).transpose(1, 2)

    def emit(self, heads: dict[int, Tensor]) -> Tensor:
        """What these heads add to a reader's input, with the output bias once."""
        weight = self.output.weight.view(self.architecture.width, self.architecture.heads, -1)[
            :, list(heads)
        ]
        mixed = torch.cat(list(heads.values()), -1)
        return functional.linear(mixed, weight.flatten(1), self.output.bias)

    def mlp(self, x: Tensor) -> Tensor:
        result: Tensor = self.down(self.activation(self.up(self.mlp_norm(x))))
        return result


class Transformer(nn.Module):
    """Its parameters are named by the roles of `Architecture.shapes`."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.graph = Graph(architecture)
        self.token_embedding = nn.Embedding(architecture.vocabulary, architecture.width)
        self.position_embedding = nn.Embedding(architecture.context, architecture.width)
        self.layers = nn.ModuleList(Layer(architecture, i) for i in range(architecture.layers))
        self.final_norm = Norm(architecture.final_norm, architecture.width)
        if architecture.hidden:
            self.hidden = nn.Linear(architecture.width, architecture.hidden)
        self.unembedding = nn.Linear(
            architecture.hidden or architecture.width, architecture.outputs
        )

    def forward(
        self,
        tokens: Tensor,
        lengths: Tensor | None = None,
        circuit: Circuit | None = None,
        silenced: Collection[Node] = (),
    ) -> Tensor:
        """Logits [batch, output] for tokens [batch, position], padded on the right.

        The values of `silenced` heads are zero.
        """
        if lengths is None:
            lengths = tokens.new_full([len(tokens)], tokens.shape[1])
        return self.read_out(self.residual(tokens, lengths, circuit, silenced))

    def residual(
        self,
        tokens: Tensor,
        lengths: Tensor,
        circuit: Circuit | None,
        silenced: Collection[Node] = (),
    ) -> Tensor:
        run = Run(self, tokens, lengths, circuit, silenced)
        stream = run.stream(self.graph.sources(self.graph.logits, circuit))
        if self.architecture.pooling == "last":
            return stream[torch.arange(len(tokens), device=tokens.device), lengths - 1]
        if self.architecture.norm_first:
            stream = self.final_norm(stream)
        total = stream.masked_fill(run.padding[..., None], 0).sum(1)
        return total if self.architecture.pooling == "sum" else total / lengths[:, None]

    def read_out(self, residual: Tensor) -> Tensor:
        x = residual if self.architecture.norm_first else self.final_norm(residual)
        if self.architecture.hidden:
            x = activation(self.architecture.hidden_activation)(self.hidden(x))
        logits: Tensor = self.unembedding(x)
        return logits


class Run:
    """One forward pass. It computes only what is read, and that only once."""

    def __init__(
        self,
        model: Transformer,
        tokens: Tensor,
        lengths: Tensor,
        circuit: Circuit | None,
        silenced: Collection[Node] = (),
    ) -> None:
        self._model, self._tokens, self._circuit, self._silenced = model, tokens, circuit, silenced
        order = torch.arange(tokens.shape[1], device=tokens.device)
        self.padding = order >= lengths[:, None]
        causal = model.architecture.causal
        self._unseen = order > order[:, None] if causal else self.padding[:, None, None]
        self._layers = [layer for layer in model.layers if isinstance(layer, Layer)]
        positions = model.position_embedding.weight[: tokens.shape[1]]
        self._embedding: Tensor = model.token_embedding(tokens) + positions
        self._streams: dict[Sources, Tensor] = {(): torch.zeros_like(self._embedding)}
        self._blocks: dict[Sources, Tensor] = {}
        self._attended: dict[tuple[int, Sources], Tensor] = {}

    def stream(self, sources: Sources) -> Tensor:
        """The sum of what the sources emit, as [batch, position, width]."""
        done: Sources = ()
        for _, group in groupby(sources, key=lambda node: node.stage):
            stage = tuple(group)
            if stage not in self._blocks:
                self._blocks[stage] = self._block(stage)
            if done + stage not in self._streams:
                self._streams[done + stage] = self._streams[done] + self._blocks[stage]
            done += stage
        return self._streams[done]

    def _block(self, nodes: Sources) -> Tensor:
        if nodes[0].kind == "emb":
            return self._embedding
        layer = self._layers[nodes[0].layer]
        if nodes[0].kind == "mlp":
            return layer.mlp(self.stream(self._model.graph.sources(nodes[0], self._circuit)))
        return layer.emit({node.head: self._head(node) for node in nodes})

    def attention(self, node: Node) -> Tensor:
        """A head's weights, as [batch, query, key]."""
        layer, x = (
            self._layers[node.layer],
            self.stream(self._model.graph.sources(node, self._circuit)),
        )
        return layer.weights(layer.attention_norm(x), self._tokens, self._unseen)[:, node.head]

    def _head(self, node: Node) -> Tensor:
        if node in self._silenced:
            return self._embedding.new_zeros(
                *self._tokens.shape, self._model.architecture.head_width
            )
        sources = self._model.graph.sources(node, self._circuit)
        if (node.layer, sources) not in self._attended:
            mixed = self._layers[node.layer].attend(
                self.stream(sources), self._tokens, self._unseen
            )
            self._attended[node.layer, sources] = mixed
        return self._attended[node.layer, sources][:, :, node.head]
