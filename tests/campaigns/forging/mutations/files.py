"""Changes to the pinned files. The hashes are pinned anew afterwards."""

from fractions import Fraction

import numpy as np
from onnx import helper, numpy_helper

from campaigns.forging.mutations.values import mutate, nudged

_BAND = {"kind": "bandnorm", "low": "1", "high": "2"}
_NORMS = ["none", _BAND, *({"kind": kind, "epsilon": "1/8"} for kind in ("layernorm", "rmsnorm"))]
_OPERATORS = [
    ["Relu", "LeakyRelu", "Sigmoid", "Tanh", "Softplus", "Identity", "Neg"],
    ["Softmax", "Identity", "Sigmoid"],
    ["Add", "Sub", "Mul", "Div"],
    ["MaxPool", "AveragePool"],
    ["MatMul", "Gemm"],
]
_SUMS = ("Gemm", "MatMul", "Conv", "Add", "Mul")
_SCALES, _FLAGS = [0.5, -1.0, 0.0, 1.0, 1.01, 0.99, 2.0], [0, 1]
_WINDOWS = {
    "pads": [[0, 0], [1, 0], [0, 1], [1, 1]],
    "strides": [[1], [2]],
    "dilations": [[1], [2]],
    "kernel_shape": [[1], [2], [3]],
}
_ATTRIBUTES = {
    "Gemm": {"alpha": _SCALES, "beta": _SCALES, "transA": _FLAGS, "transB": _FLAGS},
    "LeakyRelu": {"alpha": _SCALES},
    "Conv": _WINDOWS,
    "MaxPool": _WINDOWS,
    "AveragePool": _WINDOWS | {"count_include_pad": _FLAGS},
    "BatchNormalization": {"epsilon": [0.0, 0.25, 1e-3, -0.25]},
    "Flatten": {"axis": [0, 1, 2]},
}


def _changed(draw, array):
    """One entry by a little or by its last bit; or whole rows, which makes ties."""
    array, roll = array.copy(), draw.random()
    flat, rows = array.reshape(-1), np.atleast_1d(array)
    at, i, j = draw.randrange(flat.size), draw.randrange(len(rows)), draw.randrange(len(rows))
    if roll < 0.65:
        flat[at] = float(nudged(draw, Fraction(float(flat[at]))))
    elif roll < 0.75:
        flat[at] = np.nextafter(flat[at], array.dtype.type(draw.choice([-np.inf, np.inf])))
    elif roll < 0.8:
        rows[[i, j]] = rows[[j, i]]
    elif roll < 0.85:
        rows[i] = rows[j]
    elif roll < 0.97:
        array *= draw.choice([0, -1, 2, 0.5, 1.0625, 0.9375, 2.0**-10, 2.0**10])
    else:
        flat[at] = draw.choice([-0.0, 1e-45, 3e38, -3e38, 1e20, np.inf, np.nan])
    return array


def _role(draw, case, *roles):
    return draw.choice([role for role in roles if role in case.files])


def weights(draw, case):
    with case.tensors(_role(draw, case, "weights", "base weights", "patch")) as tensors:
        names = sorted(tensors)
        name = draw.choice(names + [name for name in names if "embedding" in name] * 3)
        tensors[name] = _changed(draw, tensors[name])


def element_type(draw, case):
    with case.tensors(_role(draw, case, "weights", "base weights", "patch")) as tensors:
        name = draw.choice(sorted(tensors))
        tensors[name] = tensors[name].astype(draw.choice([np.float16, np.float64]))


def architecture(draw, case):
    with case.description(_role(draw, case, "description", "base description")) as description:
        table, roll = description["architecture"], draw.random()
        if roll < 0.1:
            table[draw.choice(["norm", "final_norm"])] = draw.choice(_NORMS)
        elif roll < 0.15:
            table["attention"]["causal"] = not table["attention"].get("causal", True)
        elif roll < 0.25:
            table.setdefault("read_out", {})["pooling"] = draw.choice(["last", "sum", "mean"])
        elif roll < 0.35:
            mutate(draw, description, ["architecture"])
        else:
            mutate(draw, table, [key for key in table if not isinstance(table[key], int)])


def roles(draw, case):
    """The same stored tensors, read otherwise."""
    with case.description(_role(draw, case, "description", "base description")) as description:
        table, roll = description["tensors"], draw.random()
        role = draw.choice(sorted(table))
        other = draw.choice([name for name in table if name[-4:] == role[-4:]])
        if roll < 0.3:
            table[role] = {"name": table[role], "transpose": True}
        elif roll < 0.6:
            description.setdefault("unused", []).append(table.pop(role))
        else:
            table[role], table[other] = table[other], table[role]


def initializer(draw, case):
    with case.onnx() as model:
        tensor = draw.choice(model.graph.initializer)
        changed = _changed(draw, numpy_helper.to_array(tensor))
        tensor.CopyFrom(numpy_helper.from_array(changed, tensor.name))


def attribute(draw, case):
    with case.onnx() as model:
        node = draw.choice([node for node in model.graph.node if node.op_type in _ATTRIBUTES])
        name, values = draw.choice(list(_ATTRIBUTES[node.op_type].items()))
        kept = [entry for entry in node.attribute if entry.name != name]
        kept += [helper.make_attribute(name, draw.choice(values))] * (draw.random() < 0.9)
        del node.attribute[:]
        node.attribute.extend(kept)


def operator(draw, case):
    with case.onnx() as model:
        node = draw.choice(model.graph.node)
        node.op_type = draw.choice(next(f for f in _OPERATORS if node.op_type in f))
        if not node.op_type.endswith("Pool"):
            del node.attribute[:]


def wiring(draw, case):
    with case.onnx() as model:
        graph, roll = model.graph, draw.random()
        node, names = draw.choice(graph.node), [name for n in graph.node for name in n.input]
        if roll < 0.15:
            node.input.reverse()
        elif roll < 0.3:
            node.input.pop()
        elif roll < 0.4:
            graph.output[0].name = node.output[0]
        else:
            node.input[draw.randrange(len(node.input))] = draw.choice(names)


def cancellation(draw, case):
    """A large number is added to a tensor and taken away again, which only float32 notices."""
    with case.onnx() as model:
        nodes, name = model.graph.node, f"large{len(model.graph.node)}"
        at = draw.choice([k for k, node in enumerate(nodes) if node.op_type in _SUMS])
        large = np.float32(draw.choice([-1, 1]) * 2 ** draw.randint(14, 25))
        model.graph.initializer.append(numpy_helper.from_array(np.array(large), name))
        result, nodes[at].output[0] = nodes[at].output[0], f"{name}a"
        nodes.insert(at + 1, helper.make_node("Add", [f"{name}a", name], [f"{name}b"]))
        nodes.insert(at + 2, helper.make_node("Sub", [f"{name}b", name], [result]))


MUTATIONS = {
    weights: 7,
    element_type: 0.3,
    architecture: 2,
    roles: 0.7,
    initializer: 7,
    attribute: 1,
    operator: 0.7,
    wiring: 0.5,
    cancellation: 1.5,
}
