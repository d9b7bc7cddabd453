"""A network that is written out by hand: dense layers with rational weights."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction

from nncheck import limits
from nncheck.arithmetic.curves import SIGMOID
from nncheck.arithmetic.decimals import exactly
from nncheck.arithmetic.vectors import Vector
from nncheck.formats.fields import Field
from nncheck.models.network import Network
from nncheck.models.tensors import Builder, Tensor, Variable

_FLOAT = 1
_SHOWN_NUMBERS = 200
_PARAMETERS = {
    **dict.fromkeys(["linear", "relu", "sigmoid", "tanh", "softmax"], ((), ())),
    "leaky_relu": (("slope",), ()),
    "piecewise_linear": (("points",), ("end_slopes",)),
}
"""What each activation needs, and what it may have."""


def _listed(numbers: Sequence[Fraction]) -> str:
    return f"[{', '.join(map(exactly, numbers))}]"


class WrittenLayer:
    """activation(weights · x + bias)."""

    def __init__(self, field: Field, inputs: int | None) -> None:
        self.place = field.place
        kind = field.tag("activation", _PARAMETERS)
        needed, optional = _PARAMETERS[kind]
        record = field.record("weights", "activation", *needed, optional=["bias", *optional])
        rows = record["weights"].items(most=limits.WIDTH)
        if not rows or not isinstance(rows[0].value, list) or not rows[0].value:
            record["weights"].fail("expected a row of weights for each neuron, as in [[1, -1]]")
        width = inputs or len(rows[0].items(most=limits.WIDTH))
        if width * len(rows) > limits.WRITTEN_WEIGHTS:
            field.fail(f"it is over the limit of {limits.WRITTEN_WEIGHTS} weights")
        self.activation, self.weights = kind, [row.rationals(width) for row in rows]
        field.require_short(weight for row in self.weights for weight in row)
        given = "bias" in record
        self.bias = record["bias"].rationals(len(rows)) if given else [Fraction(0)] * len(rows)
        self.slope = record["slope"].rational() if "slope" in record else Fraction(0)
        points = record["points"].items(most=limits.PIECES) if "points" in record else []
        self.points = [point.rationals(2) for point in points]
        if "points" in record and (
            not points
            or any(a[0] >= b[0] for a, b in zip(self.points, self.points[1:], strict=False))
        ):
            record["points"].fail("expected pairs [z, value] with z rising")
        sloped = "end_slopes" in record
        self.end_slopes = record["end_slopes"].rationals(2) if sloped else [Fraction(0)] * 2

    def apply(self, build: Builder, x: Tensor) -> Tensor:
        build.place, shape, width = self.place, (1, len(self.weights)), len(self.weights[0])
        build.spend(shape, width)
        values, denominator, _ = Vector.of([weight for row in self.weights for weight in row])
        rows = [(range(width), values[at : at + width]) for at in range(0, len(values), width)]
        z = build.linear(x, shape, rows, denominator)
        z = build.added(z, build.constant(shape, _FLOAT, Vector.of(self.bias)))
        functions: dict[str, Callable[[], Tensor]] = {
            "linear": lambda: z,
            "softmax": lambda: z,
            "relu": lambda: build.rectified(z, Fraction(0)),
            "leaky_relu": lambda: build.rectified(z, self.slope),
            "sigmoid": lambda: build.curved(z, SIGMOID),
            "tanh": lambda: build.tanh(z),
            "piecewise_linear": lambda: self._pieces(build, z),
        }
        build.ends_in_softmax = self.activation == "softmax"
        return functions[self.activation]()

    def _pieces(self, build: Builder, z: Tensor) -> Tensor:
        """The line of the first piece, plus a ReLU at each point for the change of slope there."""
        pairs = zip(self.points, self.points[1:], strict=False)
        first, last = self.end_slopes
        slopes = [first, *((b[1] - a[1]) / (b[0] - a[0]) for a, b in pairs), last]
        parts = [(z, first)] + [
            (build.rectified(build.shifted(z, -at), Fraction(0)), after - before)
            for (at, _), before, after in zip(self.points, slopes, slopes[1:], strict=False)
            if before != after
        ]
        return build.shifted(build.weighted(parts), self.points[0][1] - first * self.points[0][0])

    def describe(self, in_full: bool) -> list[str]:
        words = self.activation
        if self.activation == "leaky_relu":
            words += f" with the slope {exactly(self.slope)}"
        elif self.points:
            points = ", ".join(map(_listed, self.points))
            words += f" through {points}, with the end slopes {_listed(self.end_slopes)}"
        lines = [f"{len(self.weights[0])} -> {len(self.weights)}, {words}"]
        rows = zip(self.weights, self.bias, strict=True) if in_full else []
        return lines + [f"  weights {_listed(row)}, bias {exactly(bias)}" for row, bias in rows]


def read_layers(field: Field) -> list[WrittenLayer]:
    layers: list[WrittenLayer] = []
    for entry in field.items(most=limits.LAYERS):
        if layers and layers[-1].activation == "softmax":
            entry.fail("only the last layer can have a softmax")
        layers.append(WrittenLayer(entry, len(layers[-1].weights) if layers else None))
    return layers or field.fail("there is no layer")


def written_network(layers: Sequence[WrittenLayer]) -> Network:
    build = Builder((1, len(layers[0].weights[0])), _FLOAT)
    x: Tensor = build.input
    for layer in layers:
        x = layer.apply(build, x)
    return build.finished(x) if isinstance(x, Variable) else build.fail("its output is constant")


def describe_layers(layers: Sequence[WrittenLayer], whole: bool = False) -> list[str]:
    count = sum(len(x.bias) * (len(x.weights[0]) + 1) for x in layers)
    in_full = whole or count <= _SHOWN_NUMBERS
    lines = [line for layer in layers for line in layer.describe(in_full)]
    return lines + ["--show prints the weights"] * (not in_full)
