"""Operators that slide a window: convolution and pooling. They stay sparse."""

from __future__ import annotations

import math
from fractions import Fraction
from itertools import product
from typing import NamedTuple

from nncheck.arithmetic.linear_maps import Factor, Row
from nncheck.formats.onnx import FLOATS, Shape
from nncheck.models.operators.call import Call
from nncheck.models.tensors import Tensor

_DIFFERENCE = (1, -1)
_BY_RECIPROCAL = 2
"""The roundings of a division."""


class _Window(NamedTuple):
    places: list[int]
    """Within one channel of the input."""
    taps: tuple[int, ...]
    """The matching places in the kernel."""
    padded: int
    """How many taps lie on the input or on its declared padding."""


def _windows(
    call: Call, sizes: Shape, kernel: Shape, channels: int, depth: int, ceil: bool = False
) -> tuple[Shape, list[_Window]]:
    """The output's spatial shape, and a window for each of its places."""
    rank, mode = len(sizes), call.get("auto_pad", "NOTSET")
    steps, gaps = call.get("strides", [1] * rank), call.get("dilations", [1] * rank)
    pads = call.get("pads", [0] * 2 * rank)
    lengths = {len(kernel), len(steps), len(gaps), Fraction(len(pads), 2)}
    if not rank or lengths != {rank} or min(*kernel, *steps, *gaps) < 1 or min(pads) < 0:
        call.fail("its kernel, strides, dilations or pads do not fit its input")
    if mode not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        call.fail("its auto_pad is unknown")
    if mode != "NOTSET" and (any(pads) or ceil or (mode != "VALID" and max(gaps) > 1)):
        call.fail("runtimes disagree on auto_pad with pads, ceil_mode or dilations")
    shape, windows = [], [_Window([0], (0,), 1)]
    for axis, (size, taps, step, gap) in enumerate(zip(sizes, kernel, steps, gaps, strict=True)):
        span, before, after = (taps - 1) * gap + 1, pads[axis], pads[rank + axis]
        if mode.startswith("SAME"):
            missing = (size - 1) // step * step + span - size
            if missing < 0:
                call.fail("runtimes disagree on auto_pad with a stride that skips the input's end")
            before = (missing + (mode == "SAME_LOWER")) // 2
            after = missing - before
        if size + before + after < span:
            call.fail("its kernel is larger than its input")
        count = (size + before + after - span + (step - 1) * ceil) // step + 1
        count -= ceil and (count - 1) * step >= size + before  # it would start past the input
        shape.append(count)
        call.build.spend((channels, *shape), depth * math.prod(kernel[: axis + 1]))
        along = []
        for start in range(-before, count * step - before, step):
            inside = [k for k in range(taps) if 0 <= start + k * gap < size]
            padded = sum(start + k * gap < size + after for k in range(taps))
            along.append(_Window([start + k * gap for k in inside], tuple(inside), padded))
        windows = [
            _Window(
                [p * size + q for p, q in product(outer.places, inner.places)],
                tuple(p * taps + q for p, q in product(outer.taps, inner.taps)),
                outer.padded * inner.padded,
            )
            for outer, inner in product(windows, along)
        ]
    return tuple(shape), windows


def conv(call: Call) -> Tensor:
    x, kernel, groups, build = call.real(0), call.constant(1), call.get("group", 1), call.build
    if len(x.shape) < 3 or len(kernel.shape) != len(x.shape) or kernel.kind not in FLOATS:
        call.fail("its kernel does not fit its input")
    (batch, channels), (outputs, depth), sizes = x.shape[:2], kernel.shape[:2], kernel.shape[2:]
    if groups < 1 or depth * groups != channels or outputs % groups or not outputs:
        call.fail(
            f"the kernel {list(kernel.shape)} and {groups} groups do not fit {channels} channels"
        )
    if call.get("kernel_shape", list(sizes)) != list(sizes):
        call.fail("its kernel_shape is not that of its weights")
    shape, windows = _windows(call, x.shape[2:], sizes, batch * outputs, depth)
    (values, denominator, _), area, taps = kernel.values, math.prod(x.shape[2:]), math.prod(sizes)
    patterns, rows = {window.taps for window in windows}, list[Row]()
    for block in range(batch * groups):
        read = range(block * depth, (block + 1) * depth)
        indices = [[c * area + p for c in read for p in window.places] for window in windows]
        first = block % groups * outputs // groups
        for output in range(first, first + outputs // groups):
            starts = range(output * depth * taps, (output + 1) * depth * taps, taps)
            weights = {used: [values[s + k] for s in starts for k in used] for used in patterns}
            rows += zip(indices, (weights[window.taps] for window in windows), strict=True)
    result = build.rounded(build.linear(x, (batch, outputs, *shape), rows, denominator), 1)
    if call.optional(2) is None:
        return result
    if call.real(2).shape != (outputs,):
        call.fail("its bias must hold one float for each channel")
    return build.summed(result, build.reshaped(call.real(2), (outputs, *[1] * len(shape))))


def average_pool(call: Call) -> Tensor:
    x, kernel = call.real(), tuple(call.get("kernel_shape", list[int]()))
    ceil, with_padding = call.flag("ceil_mode"), call.flag("count_include_pad")
    planes, area = math.prod(x.shape[:2]), math.prod(x.shape[2:])
    shape, windows = _windows(call, x.shape[2:], kernel, planes, 1, ceil)
    if not all(window.places for window in windows):
        call.fail("a window holds only padding")
    factors = [Factor(Fraction(1, w.padded if with_padding else len(w.places))) for w in windows]
    ones = {count: [1] * count for count in {len(window.places) for window in windows}}
    rows = [
        ([plane * area + place for place in window.places], ones[len(window.places)])
        for plane in range(planes)
        for window in windows
    ]
    result = call.build.linear(x, (*x.shape[:2], *shape), rows, 1, factors * planes)
    return call.build.rounded(result, _BY_RECIPROCAL)


def _mean(call: Call, x: Tensor, axes: list[int], keep: bool) -> Tensor:
    others = [axis for axis in range(len(x.shape)) if axis not in axes]
    count = math.prod(x.shape[axis] for axis in axes)
    if not count:
        call.fail("its input is empty")
    shape = [1 if axis in axes else n for axis, n in enumerate(x.shape) if keep or axis in others]
    x, ones = call.build.transposed(x, others + sorted(axes)), [1] * count
    rows = [(range(at, at + count), ones) for at in range(0, math.prod(x.shape), count)]
    return call.build.rounded(call.build.linear(x, tuple(shape), rows, count), _BY_RECIPROCAL)


def global_average_pool(call: Call) -> Tensor:
    if len(call.real().shape) < 3:
        call.fail("its input has no spatial axis")
    return _mean(call, call.real(), list(range(2, len(call.real().shape))), keep=True)


def reduce_mean(call: Call) -> Tensor:
    x, keep = call.real(), call.flag("keepdims", 1)
    axes = call.axes(call.integers("axes", 1, since=18) or [], len(x.shape))
    if call.opset >= 18 and call.flag("noop_with_empty_axes") and not axes:
        return x
    return _mean(call, x, axes or list(range(len(x.shape))), keep)


def max_pool(call: Call) -> Tensor:
    """max(a, b) = b + relu(a - b), in rounds that halve each window."""
    x, kernel, build = call.real(), tuple(call.get("kernel_shape", list[int]())), call.build
    call.flag("storage_order")  # only about the second result, which is refused
    planes, area = math.prod(x.shape[:2]), math.prod(x.shape[2:])
    shape, windows = _windows(call, x.shape[2:], kernel, planes, 4, call.flag("ceil_mode"))
    if not all(window.places for window in windows):
        call.fail("a window holds only padding")
    leading = x.shape[:2]
    groups = [[plane * area + p for p in w.places] for plane in range(planes) for w in windows]
    while max(map(len, groups)) > 1:
        pairs = [(a, b) for g in groups for a, b in zip(g[::2], [*g[1::2], g[-1]], strict=False)]
        size, counter = (len(pairs),), iter(range(len(pairs)))
        gaps = build.linear(x, size, [(pair, _DIFFERENCE) for pair in pairs])
        x = build.added(
            build.selected(x, [[b for _, b in pairs]]), build.rectified(gaps, Fraction(0))
        )
        groups = [[next(counter) for _ in group[::2]] for group in groups]
    return build.reshaped(build.selected(x, [[group[0] for group in groups]]), (*leading, *shape))
