"""The pre-norm decoder in torch. It runs whole, or as a circuit with the other edges cut."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from functools import lru_cache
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

    def _by_head(self, linear: nn.Linear, normed: Tensor, heads: Sequence[int]) -> Tensor:
        weight: Tensor = linear.weight
        bias: Tensor = linear.bias
        count = self.architecture.heads
        if len(heads) < count:
            weight, bias = (
                torch.unflatten(p, 0, (count, -1))[list(heads)].flatten(0, 1)
                for p in (weight, bias)
            )
        result = functional.linear(normed, weight, bias)
        return torch.unflatten(result, -1, (len(heads), -1)).transpose(1, 2)

    def weights(
        self, normed: Tensor, tokens: Tensor, unseen: Tensor, heads: Sequence[int]
    ) -> Tensor:
        """The attention of some heads, in rising order, as [batch, head, query, key]."""
        architecture, programs = self.architecture, self.programs
        found = {
            h: program_attention(programs[h], tokens, normed.dtype) for h in heads if h in programs
        }
        if neural := [head for head in heads if head not in found]:
            query, key = (
                self._by_head(linear, normed, neural) for linear in (self.query, self.key)
            )
            scale = float(architecture.scale.factor) / math.sqrt(architecture.scale.root)
            scores = (query @ key.mT * scale).masked_fill(unseen, -math.inf)
            sparse = architecture.attention == "sparsemax"
            weights = sparsemax(scores) if sparse else scores.softmax(-1)
            if not found:
                return weights
            found |= zip(neural, weights.unbind(1), strict=True)
        return torch.stack([found[head] for head in heads], 1)

    def attend(self, x: Tensor, tokens: Tensor, unseen: Tensor, heads: Sequence[int]) -> Tensor:
        """Their mixtures of values, as [batch, head, position, coordinate]."""
        x = self.attention_norm(x)
        return self.weights(x, tokens, unseen, heads) @ self._by_head(self.value, x, heads)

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


def _embedding(rows: int, width: int) -> nn.Embedding:
    """Drawing weights on the meta device would import torch's compiler, which takes a second."""
    weight = torch.empty(rows, width)
    return nn.Embedding(rows, width, _weight=weight if weight.is_meta else weight.normal_())


class Transformer(nn.Module):
    """Its parameters are named by the roles of `Architecture.shapes`."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.graph = Graph(architecture)
        self.token_embedding = _embedding(architecture.vocabulary, architecture.width)
        self.position_embedding = _embedding(architecture.context, architecture.width)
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
        among: Sequence[int] | None = None,
    ) -> Tensor:
        """Logits [batch, output] for tokens [batch, position], padded on the right.

        The values of `silenced` heads are zero. `among` picks some of the outputs.
        """
        if lengths is None:
            lengths = tokens.new_full([len(tokens)], tokens.shape[1])
        return self.read_out(self.residual(tokens, lengths, circuit, silenced), among)

    def residual(
        self,
        tokens: Tensor,
        lengths: Tensor,
        circuit: Circuit | None,
        silenced: Collection[Node] = (),
    ) -> Tensor:
        return Run(self, tokens, lengths, circuit, silenced).residual()

    def at_each_position(self, tokens: Tensor) -> Tensor:
        """Logits [batch, position, output] for what follows each token."""
        lengths = tokens.new_full([len(tokens)], tokens.shape[1])
        return self.read_out(Run(self, tokens, lengths, None).read(self.graph.logits))

    def read_out(self, residual: Tensor, among: Sequence[int] | None = None) -> Tensor:
        x = residual if self.architecture.norm_first else self.final_norm(residual)
        if self.architecture.hidden:
            x = activation(self.architecture.hidden_activation)(self.hidden(x))
        rows = (
            slice(None) if among is None or len(among) == self.architecture.outputs else list(among)
        )
        return functional.linear(x, self.unembedding.weight[rows], self.unembedding.bias[rows])


@lru_cache(maxsize=8)
def _sources_of(graph: Graph, circuit: Circuit | None) -> dict[Node, Sources]:
    found: dict[Node, list[Node]] = {node: [] for node in graph.nodes}
    for source, target in sorted(graph.all_edges() if circuit is None else circuit):
        found[target].append(source)
    return {node: tuple(sources) for node, sources in found.items()}


class Run:
    """One forward pass. It computes only what is read, and that only once."""

    def __init__(
        self,
        model: Transformer,
        tokens: Tensor,
        lengths: Tensor,
        circuit: Circuit | None,
        silenced: Collection[Node] = (),
        kept: dict[tuple[Sources, object], Tensor] | None = None,
        stages: int = 0,
    ) -> None:
        """`kept` carries what the first `stages` emit from one run on these tokens to another."""
        self._kept, self._stages, self._lengths = kept, stages, lengths
        self._model, self._tokens, self._circuit, self._silenced = model, tokens, circuit, silenced
        order = torch.arange(tokens.shape[1], device=tokens.device)
        self.padding = order >= lengths[:, None]
        causal = model.architecture.causal
        self._unseen = order > order[:, None] if causal else self.padding[:, None, None]
        self._layers = [layer for layer in model.layers if isinstance(layer, Layer)]
        positions = model.position_embedding.weight[: tokens.shape[1]]
        self._embedding: Tensor = model.token_embedding(tokens) + positions
        self._streams: dict[Sources, Tensor] = {(): torch.zeros_like(self._embedding)}
        self._sources = _sources_of(model.graph, circuit)
        self._blocks: dict[Sources, Tensor] = {}
        self._mixtures: dict[Node, Tensor] = {}

    def residual(self) -> Tensor:
        """The final one, as [batch, width]."""
        model, lengths = self._model, self._lengths
        stream = self.read(model.graph.logits)
        if model.architecture.pooling == "last":
            return stream[torch.arange(len(lengths), device=lengths.device), lengths - 1]
        if model.architecture.norm_first:
            stream = model.final_norm(stream)
        total = stream.masked_fill(self.padding[..., None], 0).sum(1)
        return total if model.architecture.pooling == "sum" else total / lengths[:, None]

    def stream(self, sources: Sources) -> Tensor:
        """The sum of what the sources emit, as [batch, position, width]."""
        done: Sources = ()
        for _, group in groupby(sources, key=lambda node: node.stage):
            stage = tuple(group)
            if stage not in self._blocks:
                self._blocks[stage] = self._kept_block(stage)
            if done + stage not in self._streams:
                self._streams[done + stage] = self._streams[done] + self._blocks[stage]
            done += stage
        return self._streams[done]

    def read(self, node: Node) -> Tensor:
        return self.stream(self._sources[node])

    def _key(self, nodes: Sources) -> tuple[Sources, object]:
        """What fixes the nodes' output, in any circuit."""
        edges = frozenset(self._circuit or ())
        reached, above = set(nodes), set()
        for edge in sorted(edges, key=lambda edge: edge.target, reverse=True):
            if edge.target in reached:
                reached.add(edge.source)
                above.add(edge)
        silenced = frozenset(node for node in self._silenced if node.stage <= nodes[0].stage)
        return nodes, (self._circuit is None, frozenset(above), silenced)

    def _kept_block(self, nodes: Sources) -> Tensor:
        if self._kept is None or nodes[0].stage >= self._stages:
            return self.block(nodes)
        found = self._kept.pop(key := self._key(nodes), None)
        self._kept[key] = self.block(nodes) if found is None else found  # the newest come last
        return self._kept[key]

    def block(self, nodes: Sources) -> Tensor:
        """What these nodes of one stage emit together."""
        if nodes[0].kind == "emb":
            return self._embedding
        layer = self._layers[nodes[0].layer]
        if nodes[0].kind == "mlp":
            return layer.mlp(self.read(nodes[0]))
        return layer.emit({node.head: self.mixture(node) for node in nodes})

    def attention(self, node: Node) -> Tensor:
        """A head's weights, as [batch, query, key]."""
        layer = self._layers[node.layer]
        normed = layer.attention_norm(self.read(node))
        return layer.weights(normed, self._tokens, self._unseen, [node.head])[:, 0]

    def group(self, node: Node) -> list[Node]:
        """The heads that are worked out with this one, since they read the same."""
        circuit = self._circuit
        heads = [other for other in self._model.graph.nodes if other.stage == node.stage]
        if circuit is None:
            return heads
        used, own = {edge.source for edge in circuit} | {node}, self._sources[node]
        return [other for other in heads if other in used and self._sources[other] == own]

    def mixture(self, node: Node) -> Tensor:
        if node in self._silenced:
            return self._embedding.new_zeros(
                *self._tokens.shape, self._model.architecture.head_width
            )
        if node not in self._mixtures:
            group, layer = self.group(node), self._layers[node.layer]
            mixed = layer.attend(
                self.read(node), self._tokens, self._unseen, [n.head for n in group]
            )
            self._mixtures |= zip(group, mixed.unbind(1), strict=True)
        return self._mixtures[node]
