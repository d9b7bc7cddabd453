"""Which prefixes each node is needed at. This only plans the work: a wrong plan costs time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from nncheck.models.circuit import Circuit, Node
from nncheck.models.model import Model

Prefixes = set[tuple[int, ...]]


def _all_prefixes(inputs: Iterable[tuple[int, ...]]) -> Prefixes:
    return {tokens[:length] for tokens in inputs for length in range(1, len(tokens) + 1)}


def demand(
    model: Model, circuit: Circuit | None, inputs: Sequence[tuple[int, ...]]
) -> tuple[dict[Node, Prefixes], dict[Node, Prefixes]]:
    """Where each node of a causal model emits, and where it reads."""
    graph, programs = model.graph, model.architecture.programs
    emits: dict[Node, Prefixes] = {node: set() for node in graph.nodes}
    emits[graph.logits] = (
        set(inputs) if model.architecture.pooling == "last" else _all_prefixes(inputs)
    )
    reads = dict(emits)
    for node in reversed(graph.nodes):
        if node.kind == "attn" and (program := programs.get((node.layer, node.head))):
            rows = ((tokens, program.scores(tokens)) for tokens in emits[node])
            reads[node] = {t[: j + 1] for t, row in rows for j, score in enumerate(row) if score}
        elif node.kind == "attn":
            reads[node] = _all_prefixes(emits[node])
        for source in graph.sources(node, circuit):
            emits[source].update(reads[node])
    return emits, reads
