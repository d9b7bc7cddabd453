"""Trees of branches as the checker reads them, and their exact leaves."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import msgpack

USUAL_BITS = 40
MORE_BITS = 64


class Found(Exception):
    """An exact input that meets the formula."""

    def __init__(self, point: Sequence[Fraction]) -> None:
        self.point = point


@dataclass
class Node:
    records: bytes = b""
    """Its steps, and then its leaf if it has no split."""
    split: dict[str, Any] | None = None
    children: list[Node] = field(default_factory=list)

    def serialised(self) -> bytes:
        order, stack = [], [self]
        while stack:
            order.append(stack.pop())
            stack += reversed(order[-1].children)
        sizes: dict[int, int] = {}
        parts = []
        for node in reversed(order):
            below = [sizes.pop(id(child)) for child in node.children]
            split = msgpack.packb({**node.split, "sizes": below}) if node.split else b""
            parts += [split, node.records]
            sizes[id(node)] = len(node.records) + len(split) + sum(below)
        return b"".join(reversed(parts))


def exact_leaf(tree: dict[str, Any]) -> bytes:
    return bytes(msgpack.packb({"exact": json.dumps(tree, separators=(",", ":"))}))
