"""A part of a page: a title, a few words, and a figure or a table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from matplotlib.figure import Figure

from nncert.report import figures, trees

_LARGEST = Fraction(10**150)


class Marked(NamedTuple):
    """A cell made of words, some of which are highlighted."""

    words: Sequence[tuple[str, bool]]


class Panel(NamedTuple):
    title: str
    caption: str
    figure: Figure | None = None
    table: Sequence[Sequence[object]] = ()
    """Its first row holds the headings."""
    lines: Sequence[str] = ()
    measured: bool = False
    """Whether it shows something that no theorem states."""


def floats(numbers: Iterable[Fraction | str | int]) -> list[float]:
    return [float(max(min(Fraction(number), _LARGEST), -_LARGEST)) for number in numbers]


def tree_panel(number: int, what: str, nodes: trees.Preorder) -> Iterator[Panel]:
    if found := trees.spans(nodes):
        leaves, depth = max(span.stop for span in found), max(span.depth for span in found)
        caption = "It needs no split. " if not depth else what
        caption += f"Leaves, each a checked contradiction: {leaves}. Depth: {depth}."
        yield Panel(
            f"The tree of claim {number}", caption, figures.tree_shape(found) if depth else None
        )
