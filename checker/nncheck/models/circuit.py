"""The graph of a transformer, and circuits: the edges that are kept while the rest carry zero."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from nncheck.errors import quoted
from nncheck.formats.fields import Field
from nncheck.models.architecture import Architecture


class Node(NamedTuple):
    """Nodes sort in the order in which they run. A node may read those of earlier stages."""

    stage: int
    kind: str
    layer: int = 0
    head: int = 0

    def __str__(self) -> str:
        if self.kind == "attn":
            return f"attn_{self.layer}_h_{self.head}"
        return f"mlp_{self.layer}" if self.kind == "mlp" else self.kind


class Edge(NamedTuple):
    source: Node
    target: Node

    def __str__(self) -> str:
        return f"{self.source} -> {self.target}"


Circuit = frozenset[Edge]


class Graph:
    def __init__(self, architecture: Architecture) -> None:
        self.nodes = [Node(0, "emb")]
        for layer in range(architecture.layers):
            self.nodes += [Node(2 * layer + 1, "attn", layer, h) for h in range(architecture.heads)]
            if architecture.mlp_width:
                self.nodes.append(Node(2 * layer + 2, "mlp", layer))
        self.logits = Node(2 * architecture.layers + 1, "logits")
        self.nodes.append(self.logits)
        self._named = {str(node): node for node in self.nodes}

    def sources(self, target: Node, circuit: Circuit | None) -> tuple[Node, ...]:
        """What a node reads, in order. `None` stands for the whole model."""
        if circuit is None:
            return tuple(node for node in self.nodes if node.stage < target.stage)
        return tuple(sorted(edge.source for edge in circuit if edge.target == target))

    def all_edges(self) -> Circuit:
        return frozenset(Edge(s, t) for t in self.nodes for s in self.sources(t, None))

    def live(self, circuit: Circuit) -> Circuit:
        """The edges that lead on to the logits. No other edge can affect them."""
        reached, kept = {self.logits}, []
        for edge in sorted(circuit, key=lambda edge: edge.target, reverse=True):
            if edge.target in reached:
                reached.add(edge.source)
                kept.append(edge)
        return frozenset(kept)

    def parse_edge(self, field: Field) -> Edge:
        record = field.record("source", "target")
        for end in record.values():
            if end.text() not in self._named:
                end.fail(f"the model has no node {quoted(end.value)}")
        edge = Edge(self._named[record["source"].text()], self._named[record["target"].text()])
        if edge.source.stage >= edge.target.stage:
            field.fail(f"the edge {edge} does not lead forward")
        return edge

    def parse_edges(self, field: Field) -> Circuit:
        edges: set[Edge] = set()
        for entry in field.items():
            edge = self.parse_edge(entry)
            if edge in edges:
                entry.fail(f"the edge {edge} is listed twice")
            edges.add(edge)
        return frozenset(edges)

    def parse_circuit(self, field: Field) -> Circuit:
        record = field.record("ablation", "edges")
        record["ablation"].choice(["zero"])
        circuit = self.parse_edges(record["edges"])
        if not circuit:
            record["edges"].fail("the circuit has no edge")
        return circuit


def show_edges(edges: Iterable[Edge]) -> str:
    return ", ".join(map(str, sorted(edges)))
