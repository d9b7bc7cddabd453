"""Small ONNX graphs for tests, and onnxruntime as the second opinion."""

from fractions import Fraction

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from nncert.models.onnx_files import load_network
from nncheck.arithmetic.vectors import Interval
from nncheck.formats.files import File
from nncheck.proofs.bounds import Bounds


class Sketch:
    """A graph that grows node by node. An array among a node's inputs becomes an initializer."""

    def __init__(self, shape, opset=19, seed=0):
        self.shape, self.opset, self.random = list(shape), opset, np.random.default_rng(seed)
        self.nodes, self.constants = [], []

    def floats(self, *shape):
        return np.asarray(self.random.normal(size=shape), np.float32)

    def __call__(self, operator, *inputs, **attributes):
        names = []
        for value in inputs:
            if not isinstance(value, str):
                array = np.asarray(value)
                array = array.astype(np.float32) if array.dtype.kind == "f" else array
                self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
            names.append(value if isinstance(value, str) else self.constants[-1].name)
        name = f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def proto(self):
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, self.shape)
        y = helper.make_tensor_value_info(self.nodes[-1].output[0], TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "test", [x], [y], self.constants)
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=9
        )

    def save(self, path):
        path.write_bytes(self.proto().SerializeToString())
        return path

    def network(self, float32=False):
        return read(self.proto().SerializeToString(), float32)


def read(data, float32=False):
    return load_network(File.of("test.onnx", data), float32).network


def enclosed(network, point, bits=128):
    point = list(map(Fraction, point))
    return Bounds(network, list(map(Interval, point, point)), bits).intervals(
        len(network.layers) - 1
    )


def runtime(data, x):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(data, options)
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def random_classifier(seed, curved=False):
    """With a convolution, a residual branch, a batch norm, pooling, and slopes of every kind."""
    g = Sketch([1, 2, 4, 4], seed=seed)

    def rectified(x):
        if curved and g.random.random() < 0.7:
            return g(str(g.random.choice(["Sigmoid", "Tanh", "Softplus"])), x)
        return g("LeakyRelu", x, alpha=float(g.random.choice([0, 0, 0.3, 1, 2.5, -0.7])))

    x = rectified(g("Conv", g("Div", g("Sub", "x", 0.5), 0.3), g.floats(3, 2, 2, 2), g.floats(3)))
    branch = g("Conv", x, g.floats(3, 3, 3, 3) / 3, pads=[1] * 4)
    if seed % 2:
        branch = g("BatchNormalization", branch, *g.floats(3, 3), abs(g.floats(3)) + 0.1)
    x = rectified(g("Add", x, branch))
    if seed % 3:
        x = rectified(g("AveragePool", x, kernel_shape=[2, 2], pads=[0, 1, 1, 0]))
    x = rectified(g("Gemm", g("Flatten", x), g.floats(27, 6) / 4, g.floats(6)))
    g("Gemm", x, g.floats(6, 3), g.floats(3))
    return g
