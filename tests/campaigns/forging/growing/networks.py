"""Seeds about feed-forward networks, with bounds just short of the true extremes."""

from contextlib import contextmanager
from fractions import Fraction
from itertools import product
from pathlib import Path
from random import Random
from unittest.mock import patch

import numpy as np

import nncert
from campaigns.forging.growing import read_case
from campaigns.forging.oracles.networks import read_onnx
from campaigns.forging.oracles.terms import number
from networks import Sketch
from nncert import Layer
from nncert.search import branching, problems


def _quarters(seed):
    draw = Random(seed)
    return lambda *shape: np.reshape(
        [draw.randint(-6, 6) / 4 for _ in range(np.prod(shape))], shape
    )


def _dense(seed, first="Relu", second="LeakyRelu", last=None):
    g, weights = Sketch([1, 2]), _quarters(seed)
    x = g(first, g("Gemm", "x", weights(3, 2), weights(3) / 2, transB=1))
    if second:
        slope = {"alpha": 0.25} if second == "LeakyRelu" else {}
        x = g(second, g("Add", g("MatMul", x, weights(3, 3)), weights(3) / 2), **slope)
    x = g("Gemm", x, weights(3, 2), weights(2) / 2)
    if last:
        g(last, x)
    return g.proto().SerializeToString()


def _windowed(seed):
    g, weights = Sketch([1, 1, 3]), _quarters(seed)
    x = g("Conv", g("Div", g("Sub", "x", 0.5), 0.5), weights(2, 1, 2), weights(2) / 2, pads=[1, 0])
    x = g("MaxPool", g("Clip", x, -0.5, 1.0), kernel_shape=[2])
    g("Gemm", g("Flatten", g("AveragePool", x, kernel_shape=[2])), weights(2, 3), weights(3) / 2)
    return g.proto().SerializeToString()


def _normed(seed):
    """With a residual branch, and a batch norm that takes a large mean away."""
    g, weights = Sketch([1, 2]), _quarters(seed)
    x = g("Gemm", "x", weights(2, 2), weights(2) / 2 + 1024)
    x = g("BatchNormalization", x, *weights(2, 2), [1024.0, 1024.0], abs(weights(2)) + 0.5)
    x = g("Concat", g("Add", g("Relu", x), "x"), x, axis=1)
    g("Gemm", g("Relu", x), weights(4, 2), weights(2) / 2)
    return g.proto().SerializeToString()


def _absolute():
    g = Sketch([1, 1])
    g("Mul", g("LeakyRelu", "x", alpha=-1.0), 1.0)
    return g.proto().SerializeToString()


def _cancelling(seed=None, power=16):
    """Over the reals its first three nodes change nothing. In float32 they round x coarsely."""
    g = Sketch([1, 2])
    x = g("Sub", g("Relu", g("Add", "x", 2.0**power)), "c0")
    g("MatMul", x, [[1.0, -1.0], [0.5, 0.0]])
    return g.proto().SerializeToString()


def _image(make, pixels, **options):
    """For the first network whose proof needs hints. It also holds a point beyond epsilon."""
    for seed in range(20):
        Path("net.onnx").write_bytes(data := make(seed))
        network, image = read_onnx(data), np.array(pixels, np.float32)
        for label in range(2):
            given = {"images": [image.reshape(network.shape)], "labels": [label], **options}
            made = nncert.robust("net.onnx", "cert.json", max_radius=True, device="cpu", **given)
            case = read_case()
            if made.report.verdict != "proved" or "beyond" not in case.evidence:
                continue
            if b"slopes" in case.files.get("bulk", b"") or make is _cancelling:
                yield "proved", case
                case = case.copy()
                case.claim["epsilon"] = made.report.claims[0].figures["counterexample_distance"]
                case.evidence = {"counterexample": case.evidence["beyond"]}
                case.files.pop("bulk", None)
                case.body.pop("bulk", None)
                yield "refuted", case
                return


@contextmanager
def _searching(form):
    """A tiny network would always get one exact tree."""
    weights = -1 if form in ("input splits", "neuron splits", "boxes", "branches") else 400
    with (
        patch.object(problems, "_TINY_WEIGHTS", weights),
        patch.object(branching, "FEW_INPUTS", 0 if form == "neuron splits" else 16),
    ):
        yield


def _verified(form, text, network, suffix):
    Path(f"spec.{suffix}").write_text(text)
    if isinstance(network, bytes):
        Path("net.onnx").write_bytes(network)
        network = "net.onnx"
    with _searching(form):
        nncert.verify(f"spec.{suffix}", network, "cert.json", device="cpu", timeout=60)
    return read_case()


def _peak(data, spare):
    """The first output's largest value on a fine grid over [-1, 1]², and a little more."""
    grid = [number(Fraction(k, 16)) for k in range(-16, 17)]
    peak = max(read_onnx(data)(point)[0] for point in product(grid, grid))
    return f"{float(peak) + spare:.4f}"


def _query(assertions, inputs=2, outputs=2, kind=None):
    if kind:
        head = [
            "(vnnlib-version <2.0>)",
            f"(declare-network f (declare-input X {kind} [{inputs}])",
            f"  (declare-output Y {kind} [{outputs}]))",
        ]
        for side, k in product("XY", range(2)):
            assertions = [line.replace(f"{side}_{k}", f"{side}[{k}]") for line in assertions]
    else:
        sizes = {"X": inputs, "Y": outputs}
        head = [f"(declare-const {s}_{k} Real)" for s in sizes for k in range(sizes[s])]
    return "\n".join([*head, *(f"(assert {line})" for line in assertions)]) + "\n"


_SIDE = ["(>= X_1 -1.0)", "(<= X_1 1.0)"]
_BOX = ["(>= X_0 -1.0)", "(<= X_0 1.0)", *_SIDE]
_BOXES = [
    "(or (and (>= X_0 -1) (<= X_0 0)) (and (>= X_0 0.5) (<= X_0 1)) (and (>= X_0 3) (<= X_0 2)))",
    *_SIDE,
]


def _branching(form, kind=None):
    """For the first network whose tree has splits and hints, and is short."""
    for seed in range(100):
        data = _dense(seed)
        unsafe = f"(or (>= Y_0 {_peak(data, 0.02)}) (> (- Y_1 (* 0.5 X_0)) 40))"
        text = _query([*(_BOXES if form == "boxes" else _BOX), unsafe], kind=kind)
        case = _verified(form, text, data, "vnnlib")
        bulk = case.files.get("bulk", b"")
        marks = [b"sign"] if form == "exact" else [b"split", b"slopes"]
        if all(mark in bulk for mark in marks) and len(bulk) < 2500:
            return case
    raise LookupError(form)


def _queries():
    for form in ("input splits", "neuron splits", "boxes", "exact"):
        yield f"proved/{form}", _branching(form, "real" if form == "neuron splits" else None)
    relu, curved, softmax = (
        _dense(1),
        _dense(1, "Tanh", None),
        _dense(1, second=None, last="Softmax"),
    )
    for name, network, assertions in (
        ("refuted/point", relu, [*_BOX, f"(>= Y_0 {_peak(relu, -0.02)})"]),
        ("refuted/smooth", curved, [*_BOX, f"(>= Y_0 {_peak(curved, -0.02)})"]),
        ("proved/smooth", curved, [*_BOX, f"(>= Y_0 {_peak(curved, 0.1)})"]),
        ("proved/softmax", softmax, [*_BOX, f"(>= Y_0 {_peak(softmax, 0.03)})"]),
    ):
        yield name, _verified("", _query(assertions), network, "vnnlib")
    for name, unsafe in (("proved/tie", "(> Y_0 1)"), ("refuted/tie", "(>= Y_0 1)")):
        yield name, _verified("", _query([*_BOX[:2], unsafe], 1, 1), _absolute(), "vnnlib")


def _float32_queries():
    for form in ("input splits", "neuron splits"):
        yield f"proved/{form}", _branching(form, "float32")
    relu = _dense(1)
    box = ["(>= X_0 0)", "(<= X_0 0.63)", "(>= X_1 0)", "(<= X_1 0.63)"]
    for name, network, assertions in (
        ("refuted/point", relu, [*_BOX, f"(>= Y_0 {_peak(relu, -0.02)})"]),
        ("proved/exact", _absolute(), [*_BOX[:2], "(> Y_0 1.001)"]),
        ("proved/cancelling", _cancelling(power=21), [*box, "(>= Y_0 1.55)"]),
        ("refuted/cancelling", _cancelling(), [*box, "(>= Y_0 0.92)"]),
    ):
        sizes = (1, 1) if "exact" in name else (2, 2)
        yield name, _verified("", _query(assertions, *sizes, "float32"), network, "vnnlib")


def _contracts():
    xor = [Layer([[1, 1], [1, 1]], [0, -1], "relu"), Layer([[1, -2]])]
    sigmoid = [Layer([[4, 4]], [-6], "sigmoid")]
    ramp = [Layer([[1, -1]], activation="piecewise_linear", points=[[-1, 0], [0, "1/4"], [1, 1]])]
    softmax = [Layer([[1, 0], [0, 1], [0, 0]], activation="softmax")]
    pair, near = "inputs a, b\noutputs y\n", "let near(v, c) = abs(v - c) <= 0.1\n"
    vectors, dense = "inputs x[2]\noutputs y[2]\n", _dense(0)
    boxed = f"{vectors}assume abs(x) <= 1\n"
    for name, network, text in (
        ("proved/tree", xor, f"{pair}{near}on: near(a, 1) and near(b, 0) -> 0.8 <= y <= 1"),
        ("proved/unbounded", xor, f"{pair}y <= 1\na + b < 0 <-> y == 0 and a < 0 - b"),
        ("proved/smooth", sigmoid, f"{pair}{near}near(a, 1) and near(b, 1) -> y > 0.76"),
        (
            "proved/pieces",
            ramp,
            f"{pair}assume 0 <= [a, b] <= 1\nabs(y - 0.25) <= 0.75 * max(a, b)",
        ),
        ("proved/example", xor, f"{pair}assume min(a, b) >= 0.5\nexists y == 1"),
        (
            "proved/softmax",
            softmax,
            "inputs x[2]\noutputs p[3]\nx[0] > max(x[1], 0) -> argmax(p) == 0",
        ),
        ("proved/branches", dense, f"{boxed}y[0] > -40\ny[0] < {_peak(dense, 0.02)}"),
        ("refuted/point", xor, f"{pair}{near}near(a, 1) and near(b, 0) -> y > 0.8"),
        ("refuted/tree", xor, f"{pair}assume a + b >= 1.5\nexists y > 0.5"),
        ("refuted/smooth", sigmoid, f"{pair}a == 0.5 and b == 1 -> y != 0.5"),
    ):
        yield name, _verified(name.split("/")[1], text, network, "spec")


def seeds():
    for form, make, pixels, options in (
        ("dense", _dense, [0.5, 0.25], {}),
        ("windows", _windowed, [0.5, 0.25, 0.875], {}),
        ("normed", _normed, [0.5, 0.25], {}),
        (
            "smooth",
            lambda seed: _dense(seed, "Sigmoid", None, "Softmax"),
            [0.5, 0.25],
            {"mean": ["0.5", "0.4"], "std": ["0.2", "0.25"]},
        ),
    ):
        for verdict, case in _image(make, pixels, **options):
            yield f"image_robustness/{verdict}/{form}", case
    yield from ((f"vnnlib/{name}", case) for name, case in _queries())
    for form, make, pixels, options in (
        ("dense", _dense, [0.5, 0.25], {"mean": ["0.1"], "std": ["0.9"]}),
        ("windows", _windowed, [0.5, 0.25, 0.875], {}),
        ("normed", _normed, [0.5, 0.25], {}),
        ("cancelling", _cancelling, [0.5, 0.25], {}),
    ):
        for verdict, case in _image(make, pixels, float32=True, **options):
            yield f"float32 image_robustness/{verdict}/{form}", case
    yield from ((f"float32 vnnlib/{name}", case) for name, case in _float32_queries())
    yield from ((f"constraint/{name}", case) for name, case in _contracts())
