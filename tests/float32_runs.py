"""Float32 evaluations of small ONNX graphs, in many orders, with and without fused operations."""

from fractions import Fraction
from itertools import product

import mpmath
import numpy as np
from onnx import helper, numpy_helper


def rounded(number):
    """To nearest, through mpmath for normal numbers and on the fixed grid below them."""
    if abs(number) < Fraction(1, 2**126):
        return Fraction(round(number * 2**149), 2**149)
    sign, digits, exponent, _ = mpmath.libmp.from_rational(*number.as_integer_ratio(), 24, "n")
    return (-1) ** sign * int(digits) * Fraction(2) ** exponent


def exact(array):
    return np.vectorize(lambda x: Fraction(float(x)), otypes=[object])(array)


each = np.vectorize(rounded, otypes=[object])


def summed(random, pairs):
    """Of products, by a random tree of additions. A product that is added at once may be fused."""
    terms = [a * b for a, b in pairs]
    while len(terms) > 1:
        a, b = (terms.pop(random.randrange(len(terms))) for _ in range(2))
        terms.append(rounded(rounded(a) + (b if random.random() < 0.5 else rounded(b))))
    return rounded(terms[0])


def gemm(random, a, b, c=None, alpha=1, beta=1):
    result, alpha = np.empty([len(a), b.shape[1]], object), Fraction(alpha)
    for i, j in product(*map(range, result.shape)):
        pairs = [(rounded(alpha * x), w) for x, w in zip(a[i], b[:, j], strict=True)]
        if random.random() < 0.5 and alpha != 1:
            pairs = [(alpha, summed(random, zip(a[i], b[:, j], strict=True)))]
        result[i, j] = summed(random, pairs + ([] if c is None else [(Fraction(beta), c[j])]))
    return result


def batch_norm(random, x, gain, bias, mean, variance, epsilon):
    root = exact(np.sqrt(each(variance + Fraction(epsilon)).astype(np.float32)))
    if random.random() < 0.5:
        return each(each(each(each(x - mean) / root) * gain) + bias)
    scale = each(each(1 / root) * gain)
    return each(each(x * scale) + each(bias - each(mean * scale)))


def mean(random, x):
    total = summed(random, [(value, 1) for value in x.ravel()])
    return np.array([[rounded(total * random.choice([Fraction, rounded])(Fraction(1, x.size)))]])


OPERATORS = {
    "Add": lambda _, a, b: each(a + b),
    "Sub": lambda _, a, b: each(a - b),
    "Mul": lambda _, a, b: each(a * b),
    "Div": lambda random, a, b: each(a / b if random.random() < 0.5 else a * each(1 / b)),
    "Neg": lambda _, x: -x,
    "Relu": lambda _, x: np.maximum(x, Fraction(0)),
    "Clip": lambda _, x, low, high: np.minimum(np.maximum(x, low), high),
    "LeakyRelu": lambda _, x, alpha: np.where(x > 0, x, each(x * Fraction(alpha))),
    "MatMul": gemm,
    "Gemm": gemm,
    "BatchNormalization": batch_norm,
    "ReduceMean": mean,
}


def run(random, model, x):
    values = {t.name: exact(numpy_helper.to_array(t)) for t in model.graph.initializer}
    values[model.graph.input[0].name] = exact(x)
    for node in model.graph.node:
        attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        inputs = map(values.__getitem__, node.input)
        values[node.output[0]] = OPERATORS[node.op_type](random, *inputs, **attributes)
    return list(values[model.graph.output[0].name].ravel())
