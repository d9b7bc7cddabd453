"""The shapes of the trees in evidence that the checker has accepted."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from nncheck.formats.files import Bulk
from nncheck.formats.msgpack import read_records

KINDS = ("cases", "split", "lemmas", "leaf")
Preorder = Iterator[tuple[str, int]]
"""Each node's kind and its number of children."""


class Span(NamedTuple):
    """A node, and the leaves below it."""

    kind: str
    depth: int
    start: int
    stop: int


def json_nodes(trees: Iterable[Any]) -> Preorder:
    stack = list(trees)[::-1]
    while stack:
        node = stack.pop()
        kind, children = next((key for key in KINDS if key in node), "leaf"), []
        if kind == "cases":
            children = list(node["then"].values())
        elif kind == "split":
            children = [node["holds"], node["fails"]]
        elif kind == "lemmas":
            children = [*(lemma["proof"] for lemma in node["lemmas"]), node["then"]]
        yield kind, len(children)
        stack += reversed(children)


def branch_nodes(bulk: Bulk, span: Sequence[int]) -> Preorder:
    with bulk.open() as stream:
        for record in (field.value for field in read_records(stream, span[0], span[1], bulk.name)):
            if "sizes" in record:
                yield "cases" if "cases" in record else "split", len(record["sizes"])
            elif "exact" in record:
                yield from json_nodes([json.loads(record["exact"])])
            elif "layer" not in record:
                yield "leaf", 0


def spans(nodes: Preorder) -> list[Span]:
    """Several trees stand side by side."""
    found, leaves = [], 0
    path: list[tuple[str, int, int]] = []  # kind, first leaf, children still to come
    for kind, children in nodes:
        path.append((kind, leaves, children))
        leaves += not children
        while path and not path[-1][2]:
            kind, start, _ = path.pop()
            found.append(Span(kind, len(path), start, leaves))
            if path:
                path[-1] = (*path[-1][:2], path[-1][2] - 1)
    return found
