"""Operators that only make, move or select elements. On constants they compute shapes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

from nncheck.arithmetic.vectors import Vector
from nncheck.formats.onnx import FLOATS, Constant
from nncheck.models.operators.call import Call
from nncheck.models.tensors import NOWHERE, Tensor

_FLOAT, _INT32, _INT64, _DOUBLE = 1, 6, 7, 11


def _integers(values: Sequence[int]) -> Constant:
    return Constant((len(values),), _INT64, Vector(values, 1, 0))


def identity(call: Call) -> Tensor:
    return call.input()


def dropout(call: Call) -> Tensor:
    call.require_inference()
    call.attribute("ratio", Fraction)
    call.attribute("seed", int)
    if call.opset >= 12:
        call.optional(1)
        if call.optional(2) and not call.constant(2).values.is_zero():
            call.fail("it is in training mode")
    return call.input()


def constant(call: Call) -> Tensor:
    if tensor := call.attribute("value", Constant):
        return tensor
    if (number := call.attribute("value_float", Fraction)) is not None:
        return Constant((), _FLOAT, Vector.of([number]))
    if numbers := call.attribute("value_floats", Vector):
        return Constant((len(numbers.values),), _FLOAT, numbers)
    if (integer := call.attribute("value_int", int)) is not None:
        return _integers([integer])._replace(shape=())
    return _integers(call.required("value_ints", 0, since=call.opset + 1))


def constant_of_shape(call: Call) -> Tensor:
    value = call.attribute("value", Constant) or Constant((), _FLOAT, Vector([0], 1, 0))
    return call.build.broadcast(call.build.reshaped(value, ()), tuple(call.required("shape", 0, 0)))


def shape(call: Call) -> Tensor:
    sizes = call.input().shape
    return _integers(sizes[call.get("start", 0) : call.get("end", len(sizes))])


def cast(call: Call) -> Tensor:
    """Only casts that round nothing. A computed float may be whole here and not at run time."""
    x, to = call.input(), call.get("to", 0)
    call.attribute("saturate", int)
    if to == x.kind or (x.kind in FLOATS and to == _DOUBLE):
        return x._replace(kind=to)
    if isinstance(x, Constant) and x.kind not in FLOATS and to in (_FLOAT, _INT32, _INT64, _DOUBLE):
        call.build.spend(x.shape)
        if max(map(abs, x.values.values), default=0) <= 2**24:
            return x._replace(kind=to)
    return call.fail("this cast could round, which real arithmetic does not model")


def flatten(call: Call) -> Tensor:
    x, axis = call.input(), call.get("axis", 1)
    if abs(axis) > len(x.shape):
        call.fail(f"its input has no axis {axis}")
    return call.build.reshaped(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


def reshape(call: Call) -> Tensor:
    """0 keeps the input's size on that axis, and -1 takes what is left."""
    x, sizes = call.input(), call.required("shape", 1, since=5)
    if not call.flag("allowzero"):
        sizes = [x.shape[i] if n == 0 and i < len(x.shape) else n for i, n in enumerate(sizes)]
    if sizes.count(-1) == 1 and len(sizes) <= 8 and 0 not in sizes:
        sizes[sizes.index(-1)] = math.prod(x.shape) // math.prod(n for n in sizes if n != -1)
    return call.build.reshaped(x, sizes)


def squeeze(call: Call) -> Tensor:
    x, given = call.input(), call.integers("axes", 1, since=13)
    if given == []:
        call.fail("runtimes disagree on an empty list of axes")
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    axes = ones if given is None else call.axes(given, len(x.shape))
    return call.build.reshaped(x, [n for axis, n in enumerate(x.shape) if axis not in axes])


def unsqueeze(call: Call) -> Tensor:
    x, axes = call.input(), call.required("axes", 1, since=13)
    sizes = list(x.shape)
    for axis in sorted(call.axes(axes, len(sizes) + len(axes))):
        sizes.insert(axis, 1)
    return call.build.reshaped(x, sizes)


def transpose(call: Call) -> Tensor:
    x = call.input()
    return call.build.transposed(x, call.get("perm", list(range(len(x.shape)))[::-1]))


def expand(call: Call) -> Tensor:
    x, sizes = call.input(), tuple(call.required("shape", 1, since=0))
    return call.build.broadcast(x, call.build.common_shape(x.shape, sizes))


def concat(call: Call) -> Tensor:
    parts = [call.input(index) for index in range(max(call.count, 1))]
    axis = call.attribute("axis", int)
    if axis is None or len({part.kind for part in parts}) != 1:
        call.fail("it needs an axis, and inputs of one type")
    return call.build.joined(parts, *call.axes([axis], len(parts[0].shape)))


def gather(call: Call) -> Tensor:
    x, indices = call.input(), call.constant(1)
    (axis,) = call.axes([call.get("axis", 0)], len(x.shape))
    size = x.shape[axis]
    if indices.kind in FLOATS or any(not -size <= i < size for i in indices.values.values):
        call.fail("an index is outside its axis")
    choices: list[Sequence[int]] = list(map(range, x.shape))
    choices[axis] = [index % size for index in indices.values.values]
    sizes = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    return call.build.reshaped(call.build.indexed(x, choices), sizes)


def slice_(call: Call) -> Tensor:
    x, starts, ends = call.input(), call.required("starts", 1, 10), call.required("ends", 2, 10)
    axes = call.axes(call.integers("axes", 3, 10) or range(len(starts)), len(x.shape))
    steps = (call.integers("steps", 4, 10) if call.opset >= 10 else None) or [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        call.fail("its starts, ends, axes and steps do not fit together")
    choices: list[Sequence[int]] = list(map(range, x.shape))
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if step < 0 and (start < -x.shape[axis] or end >= 2**31 - 1):
            call.fail("runtimes disagree on this backward slice")
        choices[axis] = choices[axis][start:end:step]
    return call.build.indexed(x, choices)


def _padded_axis(call: Call, mode: str, size: int, before: int, after: int) -> list[int]:
    """A negative amount crops."""
    call.build.spend((size + before + after,))
    places = range(-before, size + after)
    if mode == "constant":
        return [place if 0 <= place < size else NOWHERE for place in places]
    if min(before, after) < 0 or max(before, after) >= size + (mode == "edge") * 2**31 or not size:
        call.fail(f"these amounts are not supported in the mode {mode}")
    if mode == "edge":
        return [min(max(place, 0), size - 1) for place in places]
    return [size - 1 - abs(size - 1 - abs(place)) for place in places]


def pad(call: Call) -> Tensor:
    x, build, mode = call.input(), call.build, call.get("mode", "constant")
    amounts = call.required("pads", 1, since=11)
    given = call.integers("axes", 3, since=18) if call.opset >= 18 else None
    axes = call.axes(range(len(x.shape)) if given is None else given, len(x.shape))
    if len(amounts) != 2 * len(axes) or mode not in ("constant", "edge", "reflect"):
        call.fail("its pads do not fit its input, or its mode is not supported")
    fill = Constant((), x.kind, Vector([0], 1, 0))
    if call.opset < 11:
        fill = Constant((), x.kind, Vector.of([call.get("value", Fraction(0))]))
    elif call.optional(2):
        fill = call.constant(2)._replace(shape=build.reshaped(call.constant(2), ()).shape)
    choices: list[Sequence[int]] = list(map(range, x.shape))
    for axis, before, after in zip(axes, amounts, amounts[len(axes) :], strict=False):
        choices[axis] = _padded_axis(call, mode, x.shape[axis], before, after)
    if fill.values.is_zero() or mode != "constant":
        return build.indexed(x, choices)
    # Padding x - fill with zeros and adding fill back leaves fill in the padding.
    return build.added(
        build.indexed(build.added(x, build.times(fill, Fraction(-1))), choices), fill
    )
