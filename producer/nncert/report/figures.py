"""Figures for pages and notebooks. They hold numbers and node names, never a certificate's text."""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Sequence
from statistics import mean
from typing import Any

import matplotlib
import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Patch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from nncert.report.trees import KINDS, Span
from nncheck.models.circuit import Edge, Node
from nncheck.models.head_programs import HeadProgram

_BLUE, _RED, _GREY = "#2b6cb0", "#c53030", "#4a5568"
_FILLS = {"emb": "#e2e8f0", "attn": "#bee3f8", "mlp": "#c6f6d5", "logits": "#feebc8"}
_TREE_COLOURS = ["#2b6cb0", "#dd6b20", "#805ad5", "#a0aec0"]
_NODE_REACH = 0.26
_NUMBERED_EDGES = 40
_LABELLED_TOKENS = 24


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


def _columns(edges: Sequence[Edge]) -> list[dict[Node | Edge, float]]:
    """Heights, stage by stage. An edge that passes a stage gets a place there, as a node does."""
    nodes = sorted({node for edge in edges for node in edge})
    columns = list[dict[Node | Edge, float]]()
    for stage in sorted({node.stage for node in nodes}):
        last = columns[-1] if columns else {}
        arriving = {
            e: last.get(e, last.get(e.source, 0))
            for e in edges
            if e.source.stage < stage <= e.target.stage
        }
        wanted: dict[Node | Edge, float] = {
            e: y for e, y in arriving.items() if e.target.stage > stage
        }
        for node in (node for node in nodes if node.stage == stage):
            wanted[node] = mean([y for e, y in arriving.items() if e.target == node] or [0])
        order = sorted(wanted, key=wanted.__getitem__)
        sizes = np.array([1 if isinstance(item, Node) else 0.5 for item in order])
        columns.append(dict(zip(order, sizes.cumsum() - sizes / 2 - sizes.sum() / 2, strict=True)))
    return columns


def circuit_graph(edges: Sequence[Edge]) -> Figure:
    """From left to right, with the edges numbered in the order given."""
    columns = _columns(edges)
    half = max(abs(y) for column in columns for y in column.values()) + 0.6
    figure, axes = _figure(1.8 * len(columns), min(1.1 * half, 20))
    axes.set(xlim=(-0.4, len(columns) - 0.6), ylim=(half, -half))
    axes.set_axis_off()
    for number, edge in enumerate(edges, 1):
        stops = [(x, c[item]) for x, c in enumerate(columns) for item in (edge, *edge) if item in c]
        points = [(stops[0][0] + _NODE_REACH, stops[0][1])]
        for (_, y0), (x, y1) in zip(stops, stops[1:], strict=False):
            points += [(x - 0.5, y0), (x - 0.5, y1), (x - _NODE_REACH, y1)]
            points += [(x + _NODE_REACH, y1)] * 3 * (x < stops[-1][0])
        path = Path(points, [Path.MOVETO] + [Path.CURVE4] * (len(points) - 1))
        axes.add_patch(FancyArrowPatch(path=path, arrowstyle="-|>", mutation_scale=10, color=_GREY))
        if len(edges) <= _NUMBERED_EDGES:
            x, y = stops[1] if stops[2:] else np.mean(stops, 0)
            ring = {"boxstyle": "circle,pad=0.15", "fc": "white", "ec": _GREY, "lw": 0.6}
            axes.text(x, y, str(number), ha="center", va="center", size=8, bbox=ring)
    for x, column in enumerate(columns):
        for node in (item for item in column if isinstance(item, Node)):
            box = {"boxstyle": "round,pad=0.4", "fc": _FILLS[node.kind], "ec": _GREY}
            style: dict[str, Any] = {"size": 9, "family": "monospace", "bbox": box}
            axes.text(x, column[node], str(node).center(10), ha="center", va="center", **style)
    return figure


def attention_maps(program: HeadProgram, inputs: Sequence[Sequence[int]]) -> Figure:
    """Row i holds the weights that position i gives to the positions up to it."""
    side = min(2.0 + 0.12 * max(map(len, inputs)), 4.2)
    figure, _ = _figure(side * len(inputs) + 0.9, side, len(inputs))
    for axes, tokens in zip(figure.axes, inputs, strict=True):
        weights, count = np.full([len(tokens)] * 2, np.nan), len(tokens)
        for i in range(count):
            total = sum(scores := program.scores(tokens[: i + 1]))
            weights[i, : i + 1] = [score / total for score in scores]
        shades = axes.imshow(weights, cmap="Blues", vmin=0, vmax=1, interpolation="none")
        unit = "token" if count <= _LABELLED_TOKENS else "position"
        if unit == "token":
            axes.set_xticks(
                range(count), map(str, tokens), rotation=90 * (max(tokens) > 99), size=8
            )
            axes.set_yticks(range(count), map(str, tokens), size=8)
        axes.set(xlabel=f"key {unit}", ylabel=f"query {unit}")
    figure.colorbar(shades, ax=figure.axes, label="weight", shrink=0.8)
    return figure


def margin_histogram(margins: Sequence[float]) -> Figure:
    figure, axes = _figure(6.4, 2.4)
    ends = min(0, *margins), max(0, *margins)
    edges = np.linspace(ends[0], ends[1] + (ends[0] == ends[1]), 61)
    parts = [[m for m in margins if m > 0], [m for m in margins if m <= 0]]
    axes.hist(parts, edges, stacked=True, color=[_BLUE, _RED])
    axes.axvline(0, color=_GREY, linestyle="--", linewidth=1)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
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
    figure, (both, change) = _figure(8, 2.4, 2)
    size, places = 5 if len(original) <= 64 else 2, range(len(original))
    both.plot(original, "o", color=_BLUE, markersize=size, label="original")
    both.plot(changed, "x", color=_RED, markersize=size, label="changed")
    change.vlines(places, 0, np.subtract(changed, original), color=_RED, linewidth=size / 2)
    for axes, name in ((both, "final residual"), (change, "change")):
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.set(xlabel="coordinate", ylabel=name)
    figure.legend(loc="outside left upper", frameon=False)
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
