"""Claims about float32, tried on samples in numpy's float32 with several permitted evaluations."""

import math
import operator
from functools import cached_property, reduce
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from campaigns.forging.oracles.network_claims import ImageRobustness, Vnnlib, normalised
from campaigns.forging.oracles.opinions import Opinion, dug
from campaigns.forging.oracles.terms import number

_SAMPLES = 24


def rounded(x):
    """A rational goes to an odd float64 first, so that it is not rounded twice."""
    wide = int(x.p) / int(x.q) if abs(x) < 2**200 else math.inf if x > 0 else -math.inf
    if math.isfinite(wide) and number(wide) != x and not np.float64(wide).view(np.int64) & 1:
        wide = math.nextafter(wide, math.inf if x > number(wide) else -math.inf)
    return np.float32(wide)


def _exact(x):
    return number(float(x))


def _in_pairs(terms):
    half = len(terms) // 2
    return _in_pairs(terms[:half]) + _in_pairs(terms[half:]) if half else terms[0]


class Evaluation(NamedTuple):
    order: str

    number = staticmethod(np.float32)
    maximum = staticmethod(max)

    def leaky(self, x, slope=0):
        return x if x >= 0 else x * np.float32(slope)

    def divide(self, a, b):
        return a * (np.float32(1) / b) if self.order == "backward" else a / np.float32(b)

    def standardised(self, x, mean, variance, gain, bias):
        if self.order == "forward":
            return (x - mean) / np.sqrt(variance) * gain + bias
        scale = self.divide(gain, np.sqrt(variance))
        return self.dot([x], [scale], [bias - mean * scale])

    def dot(self, a, b, bias=()):
        if self.order == "fused":
            total = bias[0] if bias else np.float32(0)
            for x, y in zip(a, b, strict=True):
                total = rounded(_exact(x) * _exact(y) + _exact(total))
            return total
        terms = [np.float32(0), *map(operator.mul, a, b), *bias]
        if self.order == "pairs":
            return _in_pairs(terms)
        return reduce(operator.add, terms[:: -1 if self.order == "backward" else 1])


EVALUATIONS = list(map(Evaluation, ["forward", "backward", "pairs", "fused"]))


class _InFloat32(Opinion):
    """`real` is the same claim over the reals, which says where to look."""

    complete = False

    def outputs(self, point, evaluation):
        raise NotImplementedError

    def violates(self, point, outputs):
        raise NotImplementedError

    def _runs(self, point):
        """Outputs, or None after an overflow."""
        for evaluation in EVALUATIONS:
            try:
                with np.errstate(over="raise", invalid="raise", divide="ignore"):
                    outputs = list(map(_exact, self.outputs(point, evaluation)))
            except (FloatingPointError, OverflowError, ValueError):
                outputs = None
            yield outputs

    def _near(self, point):
        """The float32 inputs of the region that are next to a point."""
        with np.errstate(over="ignore"):
            pairs = [(x, rounded(x)) for x in point]
        sides = [
            [y]
            if math.isinf(y) or _exact(y) == x
            else [y, np.nextafter(y, -np.inf if _exact(y) > x else np.inf)]
            for x, y in pairs
        ]
        finite = (list(map(_exact, ys)) for ys in product(*sides) if np.isfinite(ys).all())
        return islice(filter(self.in_region, finite), 1)

    @cached_property
    def sampled(self):
        script, sought = self.real.script, self.real.sought
        points = [*script.solutions(sought), *islice(script.samples(self.real.region), _SAMPLES)]
        points = dict.fromkeys(tuple(near) for point in points for near in self._near(point))
        return [(point, outputs) for point in points for outputs in self._runs(point)]

    def search(self):
        return not any(y is None or self.violates(x, y) for x, y in self.sampled)

    def witnessed(self, evidence):
        try:
            point = list(map(number, dug(evidence, "counterexample")))
        except (TypeError, ValueError, ZeroDivisionError):
            return False
        if len(point) != self.real.network.size or point not in self._near(point):
            return False
        return all(y is not None and self.violates(point, y) for y in self._runs(point))

    def in_region(self, point):
        return self.real.script.holds_at(self.real.region, point)

    def refutes(self, evidence):
        return self.witnessed(evidence)


class Float32Image(_InFloat32):
    def __init__(self, statement, claim, files):
        self.real, self._claim = ImageRobustness(statement, claim, files), claim

    def outputs(self, point, evaluation):
        network = self.real.network
        if evaluation.order == "forward":
            inputs = normalised(self._claim, map(rounded, point), network.shape, _constant)
        else:
            inputs = list(map(rounded, normalised(self._claim, point, network.shape)))
        return network(inputs, evaluation, logits=True)

    def _margin(self, logits):
        label = self._claim["label"]
        return logits[label] - max(logits[:label] + logits[label + 1 :])

    def violates(self, point, outputs):
        return self._margin(outputs) <= 0

    def overstated(self, figures):
        if "min_margin" not in figures:
            return []
        bound = number(figures["min_margin"])
        return ["min_margin"] * any(y is None or self._margin(y) < bound for _, y in self.sampled)


def _constant(text):
    return rounded(number(text))


class Float32Query(_InFloat32):
    def __init__(self, statement, claim, files):
        self.real = Vnnlib(statement, claim, files)

    def outputs(self, point, evaluation):
        return self.real.network(list(map(rounded, point)), evaluation)

    def violates(self, point, outputs):
        return self.real.query.formula(point, outputs)
