"""Networks over numbers or terms: ONNX through the onnx package, and written layers."""

import math
import operator
from functools import lru_cache

import numpy as np
import onnx
from onnx import helper, numpy_helper

from campaigns.forging.oracles.terms import curve, leaky, maximum, number, softmax


def each(function, *arrays):
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


class Reals:
    """What an arithmetic supplies to the operators."""

    number = staticmethod(number)
    leaky = staticmethod(leaky)
    maximum = staticmethod(maximum)
    curve = staticmethod(curve)
    softmax = staticmethod(softmax)
    divide = staticmethod(operator.truediv)

    def standardised(self, x, mean, variance, gain, bias):
        return (x - mean) * (gain * curve("inverse root", variance)) + bias

    def dot(self, a, b, bias=()):
        return sum([*map(operator.mul, a, b), *bias], number(0))


def _windows(x, kernel, given):
    """For each place of the output, the kernel's taps that lie on the input, with their places."""
    rank, axes = len(kernel), []
    pads = given.get("pads", [0] * 2 * rank)
    for axis, (size, taps) in enumerate(zip(x.shape[2:], kernel, strict=True)):
        step, gap = (given.get(name, [1] * rank)[axis] for name in ("strides", "dilations"))
        starts = range(-pads[axis], size + pads[rank + axis] - (taps - 1) * gap, step)
        axes.append([[s + k * gap for k in range(taps)] for s in starts])
    windows = np.empty([len(axis) for axis in axes], object)
    for at in np.ndindex(windows.shape):
        pairs = [
            (tap, tuple(axis[i][k] for axis, i, k in zip(axes, at, tap, strict=True)))
            for tap in np.ndindex(*kernel)
        ]
        windows[at] = [
            (tap, place)
            for tap, place in pairs
            if all(0 <= p < n for p, n in zip(place, x.shape[2:], strict=True))
        ]
    return windows


def _filled(shape, element):
    array = np.empty(shape, object)
    for at in np.ndindex(array.shape):
        array[at] = element(*at)
    return array


class _Operators:
    def __init__(self, arithmetic, given):
        self._in, self._given = arithmetic, given

    def _scalar(self, name, default):
        return self._in.number(float(np.float32(self._given.get(name, default))))

    def Gemm(self, a, b, c=None):
        a, b = (x.T if self._given.get(f"trans{n}") else x for x, n in ((a, "A"), (b, "B")))
        shape, alpha = (len(a), b.shape[1]), self._scalar("alpha", 1)
        c = None if c is None else np.broadcast_to(c * self._scalar("beta", 1), shape)
        if alpha == 1 and c is not None:
            return _filled(shape, lambda i, j: self._in.dot(a[i], b[:, j], [c[i, j]]))
        product = self.MatMul(a, b) * alpha
        return product if c is None else product + c

    def MatMul(self, a, b):
        left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
        rows, columns = np.broadcast_arrays(
            left[..., None, :], right.swapaxes(-1, -2)[..., None, :, :]
        )
        result = _filled(rows.shape[:-1], lambda *at: self._in.dot(rows[at], columns[at]))
        return result.reshape(np.matmul(np.zeros(a.shape), np.zeros(b.shape)).shape)

    def Conv(self, x, kernel, bias=None):
        windows, depth = _windows(x, kernel.shape[2:], self._given), kernel.shape[1]
        per_group = len(kernel) // self._given.get("group", 1)

        def element(batch, output, *at):
            taps = [(c, tap, place) for c in range(depth) for tap, place in windows[at]]
            values = [x[batch, output // per_group * depth + c][place] for c, _, place in taps]
            weights = [kernel[output, c][tap] for c, tap, _ in taps]
            return self._in.dot(values, weights, [] if bias is None else [bias[output]])

        return _filled((len(x), len(kernel), *windows.shape), element)

    def _pooled(self, x, pool):
        windows = _windows(x, self._given["kernel_shape"], self._given)
        return _filled(
            (*x.shape[:2], *windows.shape),
            lambda batch, c, *at: pool([x[batch, c][place] for _, place in windows[at]]),
        )

    def MaxPool(self, x):
        return self._pooled(x, self._in.maximum)

    def AveragePool(self, x):
        whole = self._given.get("count_include_pad", 0) * math.prod(self._given["kernel_shape"])
        one = self._in.number(1)
        return self._pooled(
            x,
            lambda v: self._in.divide(
                self._in.dot(v, [one] * len(v)), self._in.number(whole or len(v))
            ),
        )

    def BatchNormalization(self, x, *parameters):
        gain, bias, mean, variance = (p.reshape(-1, *[1] * (x.ndim - 2)) for p in parameters)
        return each(
            self._in.standardised, x, mean, variance + self._scalar("epsilon", 1e-5), gain, bias
        )

    def Concat(self, *parts):
        return np.concatenate(parts, self._given["axis"])

    def Relu(self, x):
        return each(self._in.leaky, x)

    def LeakyRelu(self, x):
        return each(lambda value: self._in.leaky(value, self._scalar("alpha", 0.01)), x)

    def Clip(self, x, low=None, high=None):
        x = x if low is None else each(lambda v: self._in.maximum([v, low.item()]), x)
        return x if high is None else each(lambda v: -self._in.maximum([-v, -high.item()]), x)

    def Sigmoid(self, x):
        return each(lambda value: self._in.curve("sigmoid", value), x)

    def Tanh(self, x):
        return each(lambda value: self._in.curve("tanh", value), x)

    def Softplus(self, x):
        return each(lambda value: self._in.curve("softplus", value), x)

    def Softmax(self, x):
        return np.array(self._in.softmax(list(x.flat)), object).reshape(x.shape)

    def Flatten(self, x):
        return x.reshape(math.prod(x.shape[: self._given.get("axis", 1)]), -1)

    def Div(self, a, b):
        return each(self._in.divide, a, b)

    Add, Sub = staticmethod(operator.add), staticmethod(operator.sub)
    Mul, Neg = staticmethod(operator.mul), staticmethod(operator.neg)
    Identity = staticmethod(np.copy)


class OnnxNetwork:
    def __init__(self, data):
        self._graph = graph = onnx.load_from_string(data).graph
        self._constants = {t.name: numpy_helper.to_array(t) for t in graph.initializer}
        (self._input,) = (value for value in graph.input if value.name not in self._constants)
        self.shape = [axis.dim_value or 1 for axis in self._input.type.tensor_type.shape.dim]
        self.size = math.prod(self.shape)

    def __call__(self, inputs, arithmetic=None, logits=False):
        """With `logits`, a softmax is left out."""
        arithmetic = arithmetic or Reals()
        values = {
            name: each(arithmetic.number, a.astype(float)) for name, a in self._constants.items()
        }
        values[self._input.name] = np.array(inputs, object).reshape(self.shape)
        for node in self._graph.node:
            given = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
            name = "Identity" if logits and node.op_type == "Softmax" else node.op_type
            result = getattr(_Operators(arithmetic, given), name)(*map(values.get, node.input))
            values[node.output[0]] = np.asarray(result, object)
        return list(values[self._graph.output[0].name].flat)


read_onnx = lru_cache(maxsize=64)(OnnxNetwork)


def _through_points(z, layer):
    points = [list(map(number, point)) for point in layer["points"]]
    before, after = map(number, layer.get("end_slopes", (0, 0)))
    y = points[0][1] - before * leaky(points[0][0] - z) + after * leaky(z - points[-1][0])
    for (a, low), (b, high) in zip(points, points[1:], strict=False):
        y = y + (leaky(z - a) - leaky(z - b)) * ((high - low) / (b - a))
    return y


class WrittenNetwork:
    def __init__(self, layers):
        self._layers, self.size = layers, len(layers[0]["weights"][0])

    def __call__(self, x, logits=False):
        for layer in self._layers:
            kind, rows = layer["activation"], layer["weights"]
            pairs = zip(rows, layer.get("bias", [0] * len(rows)), strict=True)
            x = [Reals().dot(x, map(number, row), [number(bias)]) for row, bias in pairs]
            if kind in ("relu", "leaky_relu"):
                x = [leaky(z, number(layer.get("slope", 0))) for z in x]
            elif kind in ("sigmoid", "tanh"):
                x = [curve(kind, z) for z in x]
            elif kind == "piecewise_linear":
                x = [_through_points(z, layer) for z in x]
            elif kind == "softmax" and not logits:
                x = softmax(x)
        return x
