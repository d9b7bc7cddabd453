"""From an ONNX graph to a network. Each operator is one function, with its real-number meaning."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from nncheck.errors import quoted
from nncheck.formats.onnx import FLOATS, Graph
from nncheck.models.network import Network
from nncheck.models.operators import arithmetic, shapes, windows
from nncheck.models.operators.call import Call
from nncheck.models.rounded import Float32Builder
from nncheck.models.tensors import Builder, Tensor, Variable

OPERATORS: dict[str, Callable[[Call], Tensor]] = {
    "Add": arithmetic.add,
    "AveragePool": windows.average_pool,
    "BatchNormalization": arithmetic.batch_normalization,
    "Cast": shapes.cast,
    "Clip": arithmetic.clip,
    "Concat": shapes.concat,
    "Constant": shapes.constant,
    "ConstantOfShape": shapes.constant_of_shape,
    "Conv": windows.conv,
    "Div": arithmetic.div,
    "Dropout": shapes.dropout,
    "Expand": shapes.expand,
    "Flatten": shapes.flatten,
    "Gather": shapes.gather,
    "Gemm": arithmetic.gemm,
    "GlobalAveragePool": windows.global_average_pool,
    "Identity": shapes.identity,
    "LeakyRelu": arithmetic.leaky_relu,
    "MatMul": arithmetic.matmul,
    "MaxPool": windows.max_pool,
    "Mul": arithmetic.mul,
    "Neg": arithmetic.neg,
    "Pad": shapes.pad,
    "ReduceMean": windows.reduce_mean,
    "Relu": arithmetic.relu,
    "Reshape": shapes.reshape,
    "Shape": shapes.shape,
    "Sigmoid": arithmetic.sigmoid,
    "Slice": shapes.slice_,
    "Softmax": arithmetic.softmax,
    "Softplus": arithmetic.softplus,
    "Squeeze": shapes.squeeze,
    "Sub": arithmetic.sub,
    "Tanh": arithmetic.tanh,
    "Transpose": shapes.transpose,
    "Unsqueeze": shapes.unsqueeze,
}


REAL_ONLY = ("Sigmoid", "Softmax", "Softplus", "Tanh")
"""IEEE 754 does not say how closely a runtime must compute these."""


def _require_float32(build: Builder, tensors: Iterable[Tensor | None]) -> None:
    for kind in {FLOATS.get(tensor.kind, "F32") for tensor in tensors if tensor} - {"F32"}:
        build.fail(f"it has {kind} values, so a float32 claim would not be about it")


def build_network(graph: Graph, name: str, float32: bool = False) -> Network:
    """A final softmax is no layer, so whoever reads it in float32 must refuse it."""
    build = (Float32Builder if float32 else Builder)(graph.shape, graph.kind)
    tensors: dict[str, Tensor | None] = {**graph.constants, graph.input: build.input}
    for node in graph.nodes:
        build.place = node.place
        if node.operator not in OPERATORS:
            build.fail("this operator is not supported")
        if float32 and node.operator in REAL_ONLY and node.operator != "Softmax":
            build.fail("IEEE 754 does not fix its accuracy, so it has no float32 claim")
        for source in filter(None, node.inputs):
            if tensors.get(source) is None:
                build.fail(f"its input {quoted(source)} is not the first result of an earlier node")
        inputs = [tensors[source] if source else None for source in node.inputs]
        outputs = list(filter(None, node.outputs))
        if not outputs or outputs[0] != node.outputs[0] or not tensors.keys().isdisjoint(outputs):
            build.fail("its result has no name, or one that is taken")
        if len(set(outputs)) != len(outputs) or len(node.outputs) > 1 + (
            node.operator == "Dropout"
        ):
            build.fail("it has more results than are supported")
        if node.operator == "Softmax" and outputs != [graph.output]:
            build.fail("a softmax is supported only as the graph's output")
        call = Call(build, graph.opset, inputs, node.attributes())
        tensors |= dict.fromkeys(outputs)
        tensors[outputs[0]] = OPERATORS[node.operator](call)
        call.require_all_read()
    build.place, output = name, tensors.get(graph.output)
    _require_float32(build, tensors.values() if float32 else ())
    if not isinstance(output, Variable):
        build.fail(f"the output {quoted(graph.output)} is not computed from the input")
    if any(node.operator == "Shape" for node in graph.nodes):  # runtimes believe declared shapes
        for source, sizes in graph.declared:
            shape = tensor.shape if (tensor := tensors.get(source)) else None
            if shape is not None and (
                len(shape) != len(sizes)
                or any(n not in (None, m) for m, n in zip(shape, sizes, strict=True))
            ):
                build.fail(f"{quoted(source)} is declared as {sizes[:9]}, but is {list(shape)}")
    return build.finished(output)
