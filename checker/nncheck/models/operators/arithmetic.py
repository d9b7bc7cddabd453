"""Operators that compute: elementwise ones, matrix products and activations."""

from __future__ import annotations

import math
from collections.abc import Iterable
from fractions import Fraction
from itertools import product

from nncheck.arithmetic.curves import SIGMOID, SOFTPLUS
from nncheck.arithmetic.linear_maps import Factor
from nncheck.arithmetic.vectors import Vector, negated
from nncheck.formats.onnx import FLOATS, Constant
from nncheck.models.operators.call import Call
from nncheck.models.tensors import Tensor, Variable

_DEFAULT_SLOPE = Fraction(10737418, 2**30)
_DEFAULT_EPSILON = Fraction(10995116, 2**40)
"""0.01 and 1e-5 as float32, which is what those attributes are."""
_NORM_ROUNDINGS = 7
"""Adding epsilon, the root, a reciprocal, two multiplications and two additions."""


def _numbers(x: Constant) -> list[Fraction]:
    exact = {value: Fraction(value, x.values.denominator) for value in set(x.values.values)}
    return [exact[value] for value in x.values.values]


def _operands(call: Call) -> tuple[Tensor, Tensor]:
    """Both in the shape of the result. Before opset 7 only the second could be broadcast."""
    a, b, build = call.input(0), call.input(1), call.build
    if a.kind != b.kind:
        call.fail("its inputs have different types")
    if call.opset >= 7:
        shape = build.common_shape(a.shape, b.shape)
        return build.broadcast(a, shape), build.broadcast(b, shape)
    spare = len(a.shape) - len(b.shape)
    axis = call.get("axis", spare)
    if not 0 <= axis <= spare or not (call.flag("broadcast") or a.shape == b.shape):
        call.fail(f"the shape {list(b.shape)} does not broadcast to {list(a.shape)}")
    return a, build.broadcast(build.reshaped(b, b.shape + (1,) * (spare - axis)), a.shape)


def _in_range(call: Call, x: Tensor) -> Tensor:
    """Integers would wrap around at run time."""
    integers = x.values.values if isinstance(x, Constant) and x.kind not in FLOATS else []
    if any(abs(integer) >= 2**31 for integer in integers):
        call.fail("an integer is over the limit of 31 bits")
    return x


def add(call: Call) -> Tensor:
    return _in_range(call, call.build.summed(*_operands(call)))


def _negated(call: Call, x: Tensor) -> Tensor:
    if isinstance(x, Constant):
        call.build.spend(x.shape)
        return x._replace(values=negated(x.values))
    return call.build.times(x, Fraction(-1))


def sub(call: Call) -> Tensor:
    a, b = _operands(call)
    return _in_range(call, call.build.summed(a, _negated(call, b)))


def neg(call: Call) -> Tensor:
    return _in_range(call, _negated(call, call.input()))


def _scaled(call: Call, x: Tensor, numbers: Iterable[Fraction], products: int) -> Tensor:
    result = call.build.scaled(x, list(map(Factor, numbers)))
    if isinstance(result, Constant):
        return call.build.folded(result)
    return call.build.rounded(result, products)


def mul(call: Call) -> Tensor:
    a, b = _operands(call)
    a, b = (b, a) if isinstance(b, Variable) else (a, b)
    if isinstance(b, Variable):
        call.fail("it multiplies two values that depend on the input, which is not linear")
    return _in_range(call, _scaled(call, a, _numbers(b), 1))


def div(call: Call) -> Tensor:
    a, b = _operands(call)
    if isinstance(b, Variable):
        call.fail("it divides by a value that depends on the input, which is not linear")
    if 0 in b.values.values:
        call.fail("it divides by zero")
    if isinstance(a, Constant) and a.kind not in FLOATS:
        call.build.spend(a.shape)
        quotients = [int(x / y) for x, y in zip(_numbers(a), _numbers(b), strict=True)]
        return _in_range(call, a._replace(values=Vector(quotients, 1, 0)))  # toward zero
    return _scaled(call, a, (1 / number for number in _numbers(b)), 2)  # perhaps by a reciprocal


def relu(call: Call) -> Tensor:
    return call.build.rectified(call.real(), Fraction(0))


def leaky_relu(call: Call) -> Tensor:
    return call.build.leaky(call.real(), call.get("alpha", _DEFAULT_SLOPE))


def sigmoid(call: Call) -> Tensor:
    return call.build.curved(call.real(), SIGMOID)


def softplus(call: Call) -> Tensor:
    return call.build.curved(call.real(), SOFTPLUS)


def softmax(call: Call) -> Tensor:
    """Over all elements. Before opset 13 it took in every axis from `axis` on."""
    x = call.real()
    (axis,) = call.axes([call.get("axis", 1 if call.opset < 13 else -1)], len(x.shape))
    if math.prod(x.shape[axis : None if call.opset < 13 else axis + 1]) != math.prod(x.shape):
        call.fail("only one softmax over the whole output is supported")
    call.build.ends_in_softmax = True
    return x


def tanh(call: Call) -> Tensor:
    return call.build.tanh(call.real())


def clip(call: Call) -> Tensor:
    """min(max(x, low), high), with max(x, c) = c + relu(x - c) and min(x, c) = c - relu(c - x)."""
    x, build = call.real(), call.build
    for index, name, sign in ((1, "min", 1), (2, "max", -1)):
        end: Tensor | None = None
        if call.opset < 11 and (number := call.attribute(name, Fraction)) is not None:
            end = Constant((), x.kind, Vector.of([number]))
        elif call.opset >= 11 and call.optional(index):
            end = build.reshaped(call.constant(index), ())
        if end:
            gap = build.times(build.added(x, _negated(call, end)), Fraction(sign))
            x = build.added(build.times(build.rectified(gap, Fraction(0)), Fraction(sign)), end)
    return x


def batch_normalization(call: Call) -> Tensor:
    """(x - mean) * gain / sqrt(variance + epsilon) + bias, along axis 1."""
    x, build = call.real(), call.build
    call.require_inference()
    call.attribute("momentum", Fraction)
    if call.flag("training_mode") or not call.flag("spatial", 1):
        call.fail("it is in training mode, or not spatial")
    gain, bias, mean, variance = parameters = [call.constant(index) for index in range(1, 5)]
    if len(x.shape) < 2 or any(p.shape != x.shape[1:2] or p.kind not in FLOATS for p in parameters):
        call.fail("its parameters must hold one float for each channel")
    epsilon, inner = call.get("epsilon", _DEFAULT_EPSILON), x.shape[2:]
    pairs = zip(_numbers(gain), _numbers(variance), strict=True)
    factors = [Factor(g, v + epsilon) for g, v in pairs]
    if any(factor.root <= 0 for factor in factors):
        call.fail("a variance plus epsilon is not positive")
    shape = (len(factors), *[1] * len(inner))
    centred = build.added(x, _negated(call, build.reshaped(mean, shape)))
    channels = [c for c in range(len(factors)) for _ in range(math.prod(inner))] * x.shape[0]
    scaled = build.scaled(centred, [factors[c] for c in channels])
    # A runtime may multiply x and the mean apart, and |x| + |mean| <= |x - mean| + 2 |mean|.
    means = [2 * abs(number) for number in _numbers(mean)]
    sizes = [
        abs(b) + m * Fraction(abs(factor.times(1, 32)) + 1, 2**32)
        for b, m, factor in zip(_numbers(bias), means, factors, strict=True)
    ]
    result = build.added(scaled, build.reshaped(bias, shape))
    hidden = 1 + math.ceil(max(means, default=0))
    return build.rounded(result, _NORM_ROUNDINGS, [sizes[c] for c in channels], hidden)


def _product(
    call: Call, a: Tensor, b: Tensor, a_turned: bool, b_turned: bool, alpha: Fraction = Fraction(1)
) -> Tensor:
    """Of stacks of matrices. One that is `turned` stands for its transpose."""
    build = call.build
    stack = build.common_shape(a.shape[:-2], b.shape[:-2])

    def lines(x: Tensor, by_columns: bool) -> tuple[Tensor, list[list[range]]]:
        """For each matrix, the places of each of its rows or columns."""
        x = build.broadcast(x, stack + x.shape[-2:])
        (height, width), size = x.shape[-2:], math.prod(x.shape[-2:])
        if not math.prod(x.shape):
            call.fail("an input is empty")
        return x, [
            [range(at + j, at + size, width) for j in range(width)]
            if by_columns
            else [range(at + i * width, at + (i + 1) * width) for i in range(height)]
            for at in range(0, math.prod(x.shape), size)
        ]

    (a, lefts), (b, rights) = lines(a, a_turned), lines(b, not b_turned)
    if len(lefts[0][0]) != len(rights[0][0]):
        call.fail(f"the shapes {list(a.shape)} and {list(b.shape)} cannot be multiplied")
    shape = (*stack, len(lefts[0]), len(rights[0]))
    build.spend(shape, len(lefts[0][0]))
    pairs = [pair for both in zip(lefts, rights, strict=True) for pair in product(*both)]
    if isinstance(b, Variable):
        a, b, pairs = b, a, [(right, left) for left, right in pairs]
    if isinstance(b, Variable):
        call.fail("it multiplies two values that depend on the input, which is not linear")
    values, denominator, _ = b.values
    weights = {line: values[line.start : line.stop : line.step] for line in {w for _, w in pairs}}
    factors = None if alpha == 1 else [Factor(alpha)] * len(pairs)
    result = build.linear(a, shape, [(x, weights[line]) for x, line in pairs], denominator, factors)
    return build.rounded(result, 1 + (alpha != 1))


def matmul(call: Call) -> Tensor:
    """A vector is a row on the left and a column on the right, and that axis is dropped again."""
    a, b, build = call.real(0), call.real(1), call.build
    if not a.shape or not b.shape:
        call.fail("it multiplies a scalar")
    left = a if a.shape[1:] else build.reshaped(a, (1, *a.shape))
    right = b if b.shape[1:] else build.reshaped(b, (*b.shape, 1))
    result = _product(call, left, right, False, False)
    *shape, rows, columns = result.shape
    return build.reshaped(result, shape + [rows] * (a is left) + [columns] * (b is right))


def gemm(call: Call) -> Tensor:
    """alpha * A * B + beta * C."""
    a, b, build = call.real(0), call.real(1), call.build
    if call.opset < 7:
        call.flag("broadcast")
    if len(a.shape) != 2 or len(b.shape) != 2:
        call.fail(f"the shapes {list(a.shape)} and {list(b.shape)} are not both matrices")
    alpha, beta = call.get("alpha", Fraction(1)), call.get("beta", Fraction(1))
    result = _product(call, a, b, call.flag("transA"), call.flag("transB"), alpha)
    if call.optional(2) is None:
        return result
    return build.summed(result, build.broadcast(build.times(call.real(2), beta), result.shape))
