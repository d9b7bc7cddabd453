"""Figures for pages and notebooks. They hold numbers and node names, never a certificate's text."""

from __future__ import annotations

import base64
import io
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Patch
from matplotlib.ticker import MaxNLocator

from nncert.report.trees import KINDS, Span
from nncheck.models.circuit import Edge, Node

_BLUE, _RED, _GREY = "#2b6cb0", "#c53030", "#4a5568"
_FILLS = {"emb": "#e2e8f0", "attn": "#bee3f8", "mlp": "#c6f6d5", "logits": "#feebc8"}
_TREE_COLOURS = ["#2b6cb0", "#dd6b20", "#805ad5", "#a0aec0"]
_NUMBERED_EDGES = 40
_LABELLED_TOKENS = 40


def _figure(width: float, height: float, columns: int = 1) -> tuple[Figure, Any]:
    figure = Figure((width, height), layout="constrained")
    axes = figure.subplots(1, columns)
    for each in figure.axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def data_url(figure: Figure) -> str:
    """The same figure gives the same bytes."""
    stream = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "nncert"}):
        figure.savefig(stream, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
    return "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()


def circuit_graph(edges: Sequence[Edge]) -> Figure:
    """From left to right, with the edges numbered in the order given."""
    stages: dict[int, list[Node]] = defaultdict(list)
    for node in sorted({node for edge in edges for node in edge}):
        stages[node.stage].append(node)
    places = {
        node: (column, (len(nodes) - 1) / 2 - row)
        for column, nodes in enumerate(stages.values())
        for row, node in enumerate(nodes)
    }
    arcs = max(places[target][0] - places[source][0] for source, target in edges) - 1
    half = max(map(len, stages.values())) / 2 + 0.3 * min(arcs, 6)
    figure, axes = _figure(1.7 * len(stages), 1.6 * half)
    axes.set(xlim=(-0.5, len(stages) - 0.5), ylim=(-half, half))
    axes.set_axis_off()
    for number, (source, target) in enumerate(edges, 1):
        (x0, y0), (x1, y1) = places[source], places[target]
        bend = (-1) ** number * min(0.55 * (x1 - x0 - 1), 3) + 0.25 * (x1 - x0 > 1) * (-1) ** number
        middle = ((x0 + x1) / 2, (y0 + y1) / 2 + 2 * bend * 0.5)
        points = np.array([(x0 + 0.3, y0), middle, (x1 - 0.3, y1)])
        path = matplotlib.path.Path(points, [1, 3, 3])
        axes.add_patch(FancyArrowPatch(path=path, arrowstyle="-|>", mutation_scale=12, color=_GREY))
        if len(edges) <= _NUMBERED_EDGES:
            x, y = np.array([0.36, 0.48, 0.16]) @ points
            ring = {"boxstyle": "circle,pad=0.15", "fc": "white", "ec": _GREY, "lw": 0.6}
            axes.text(x, y, str(number), ha="center", va="center", size=8, bbox=ring)
    for node, (x, y) in places.items():
        box = {"boxstyle": "round,pad=0.4", "fc": _FILLS[node.kind], "ec": _GREY}
        axes.text(
            x,
            y,
            str(node).center(11),
            ha="center",
            va="center",
            size=9,
            family="monospace",
            bbox=box,
        )
    return figure


def attention_map(rows: Sequence[Sequence[float]], tokens: Sequence[int]) -> Figure:
    """Row i holds the weights that position i gives to the positions up to it."""
    weights = np.full([len(tokens)] * 2, np.nan)
    for i, row in enumerate(rows):
        weights[i, : len(row)] = row
    side = min(2.2 + 0.14 * len(tokens), 7)
    figure, axes = _figure(side + 0.9, side)
    figure.colorbar(
        axes.imshow(weights, cmap="Blues", vmin=0, vmax=1, interpolation="none"), label="weight"
    )
    unit = "token" if len(tokens) <= _LABELLED_TOKENS else "position"
    if unit == "token":
        axes.set_xticks(range(len(tokens)), map(str, tokens), rotation=90 * (max(tokens) > 99))
        axes.set_yticks(range(len(tokens)), map(str, tokens))
    axes.set(xlabel=f"key {unit}", ylabel=f"query {unit}")
    return figure


def margin_histogram(margins: Sequence[float]) -> Figure:
    figure, axes = _figure(6.4, 2.4)
    ends = min(0, *margins), max(0, *margins)
    edges = np.linspace(ends[0], ends[1] + (ends[0] == ends[1]), 61)
    parts = [[m for m in margins if m > 0], [m for m in margins if m <= 0]]
    axes.hist(parts, edges, stacked=True, color=[_BLUE, _RED])
    axes.axvline(0, color=_GREY, linestyle="--", linewidth=1)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="margin", ylabel="inputs")
    return figure


def _picture(values: Any, shape: Sequence[int]) -> Any:
    """With colours last. Channels that are not colours stand side by side."""
    sizes, side = [size for size in shape if size != 1], math.isqrt(values.size)
    if len(sizes) < 2:
        return values.reshape(side if side**2 == values.size else 1, -1)
    array = values.reshape(-1, *sizes[-2:])
    if len(sizes) == 3 and 3 in (sizes[0], sizes[2]):
        return array.transpose(1, 2, 0) if sizes[0] == 3 else array
    return np.hstack(list(array))


def images(
    original: Sequence[float],
    changed: Sequence[float] | None,
    shape: Sequence[int],
    ends: Sequence[float],
) -> Figure:
    """`ends` are black and white. The difference is stretched to the whole scale."""
    first = np.array(original)
    panels: list[Any] = [("original", first, *ends)]
    if changed is not None:
        change = np.array(changed) - first
        most = float(np.abs(change).max())
        panels.append(("counterexample", np.array(changed), *ends))
        panels.append((f"difference, within ±{most:.3g}", change, -most, most))
    figure, _ = _figure(2.3 * len(panels), 2.5, len(panels))
    for k, (axes, (title, values, low, high)) in enumerate(zip(figure.axes, panels, strict=True)):
        shades = (values - low) / (high - low) if high > low else np.full(len(values), 0.5)
        style = {"cmap": "RdBu_r" if k == 2 else "gray", "vmin": 0, "vmax": 1}
        axes.imshow(_picture(shades.clip(0, 1), shape), interpolation="none", **style)  # type: ignore[arg-type]
        axes.set_title(title, size=10)
        axes.set_axis_off()
    return figure


def residuals(original: Sequence[float], changed: Sequence[float]) -> Figure:
    figure, axes = _figure(6.4, 2.4)
    size, places = 5 if len(original) <= 64 else 2, range(len(original))
    axes.vlines(places, original, changed, color=_GREY, linewidth=0.8)
    axes.plot(original, "o", color=_BLUE, markersize=size, label="original")
    axes.plot(changed, "x", color=_RED, markersize=size, label="changed")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="coordinate of the final residual")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def tree_shape(spans: Sequence[Span]) -> Figure:
    """Each node is a bar over its leaves. Bars that would be thinner than a pixel are left out."""
    leaves, depth = max(span.stop for span in spans), max(span.depth for span in spans)
    shown = [span for span in spans if (span.stop - span.start) * 1500 >= leaves]
    boxes = [[(a, d - 0.5), (b, d - 0.5), (b, d + 0.5), (a, d + 0.5)] for _, d, a, b in shown]
    colours = dict(zip(KINDS, _TREE_COLOURS, strict=True))
    figure, axes = _figure(6.4, min(1.5 + 0.16 * depth, 4.5))
    fills, width = [colours[span.kind] for span in shown], min(60 / leaves, 0.8)
    axes.add_collection(
        PolyCollection(boxes, facecolors=fills, edgecolors="white", linewidths=width)
    )
    axes.set(xlim=(0, leaves), ylim=(depth + 0.5, -0.5), xlabel="leaves", ylabel="depth")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    used = {span.kind for span in shown}
    keys = [Patch(color=colour, label=kind) for kind, colour in colours.items() if kind in used]
    figure.legend(handles=keys, loc="outside right upper", frameon=False)
    return figure
