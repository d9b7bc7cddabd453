"""Each operator against onnxruntime, on random shapes and attributes; and files to refuse."""

import re
from fractions import Fraction

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from networks import Sketch, enclosed, read, runtime
from nncheck.arithmetic.vectors import Vector
from nncheck.errors import BadInput


def pick(g, *options):
    return options[g.random.integers(len(options))]


def sizes(g, count, least=1, most=4):
    return g.random.integers(least, most + 1, count).tolist()


def any_shape(g, least=1):
    g.shape = sizes(g, g.random.integers(least, 5))
    return g.shape


def partner(g, shape):
    """A shape that broadcasts with this one."""
    return [pick(g, 1, n, n if n > 1 else 3) for n in shape[g.random.integers(len(shape) + 1) :]]


def elementwise(g):
    g.opset, operator = pick(g, 7, 14), pick(g, "Add", "Sub", "Mul", "Div")
    inputs = ["x", g.floats(*partner(g, any_shape(g)))]
    g(operator, *(inputs if operator == "Div" else pick(g, inputs, inputs[::-1])))


def residual(g):
    any_shape(g)
    g(pick(g, "Add", "Sub"), g("Neg", g("Relu", "x")), pick(g, "x", g("ReduceMean", "x")))


def leaky(g):
    any_shape(g)
    g("LeakyRelu", g("Dropout", g("Identity", "x")), **pick(g, {}, {"alpha": -1.5}, {"alpha": 3.0}))


def gemm(g):
    (m, k, n), (left, right) = sizes(g, 3), sizes(g, 2, 0, 1)
    shapes, side = [[k, m] if left else [m, k], [n, k] if right else [k, n]], pick(g, 0, 1)
    g.shape, inputs = shapes[side], [g.floats(*shape) for shape in shapes]
    inputs[side] = "x"
    bias = pick(g, [], [g.floats(*pick(g, [], [n], [m, 1], [m, n]))])
    scales = {"alpha": pick(g, 1.0, -0.3), "beta": pick(g, 1.0, 2.7)}
    g("Gemm", *inputs, *bias, transA=left, transB=right, **scales)


def matmul(g):
    (m, k, n), stack, side = sizes(g, 3), sizes(g, pick(g, 0, 1, 2)), pick(g, 0, 1)
    shapes = [pick(g, [k], [*stack, m, k]), pick(g, [k], [*partner(g, stack), k, n])]
    g.shape, inputs = shapes[side], [g.floats(*shape) for shape in shapes]
    inputs[side] = "x"
    g("MatMul", *inputs)


def window(g, rank, kernel):
    if pick(g, 0, 0, 1):
        mode = pick(g, "SAME_UPPER", "SAME_LOWER", "VALID")
        return {"auto_pad": mode, "strides": [min(k, pick(g, 1, 2)) for k in kernel]}
    pads = [int(g.random.integers(k)) for k in kernel * 2]
    return {"pads": pads, "strides": sizes(g, rank, 1, 3), "dilations": sizes(g, rank, 1, 2)}


def conv(g):
    rank, (groups, depth, each) = pick(g, 1, 2, 2, 3), sizes(g, 3, 1, 2)
    g.shape, kernel = [pick(g, 1, 2), groups * depth, *sizes(g, rank, 5, 6)], sizes(g, rank, 1, 3)
    weights, bias = g.floats(groups * each, depth, *kernel), pick(g, [], [g.floats(groups * each)])
    g("Conv", "x", weights, *bias, group=groups, **window(g, rank, kernel))


def average_pool(g):
    rank = pick(g, 1, 2)
    g.shape, kernel = [*sizes(g, 2, 1, 2), *sizes(g, rank, 5, 8)], sizes(g, rank, 1, 3)
    options = window(g, rank, kernel)
    options |= {"ceil_mode": pick(g, 0, 1)} if "pads" in options else {}
    g("AveragePool", "x", kernel_shape=kernel, count_include_pad=pick(g, 0, 1), **options)


def max_pool(g):
    rank = pick(g, 1, 2)
    g.shape, kernel = [*sizes(g, 2, 1, 2), *sizes(g, rank, 5, 8)], sizes(g, rank, 1, 3)
    options = window(g, rank, kernel)
    g("MaxPool", "x", kernel_shape=kernel, **options, ceil_mode=pick(g, 0, 1) * ("pads" in options))


def curves(g):
    any_shape(g)
    g(pick(g, "Sigmoid", "Tanh", "Softplus"), g("Mul", "x", pick(g, 1.0, 40.0)))


def clip(g):
    any_shape(g)
    g.opset, (low, high) = pick(g, 6, 13), g.floats(2)
    if g.opset == 6:
        g("Clip", "x", min=float(min(low, high)), max=float(max(low, high)))
    else:
        g("Clip", "x", *pick(g, [low], ["", high], [low, high]))


def means(g):
    rank = len(any_shape(g, 3))
    if pick(g, 0, 1):
        g("GlobalAveragePool", "x")
    else:
        g("ReduceMean", "x", g.random.permutation(rank)[:2] - rank, keepdims=pick(g, 0, 1))


def batch_norm(g):
    channels, g.opset = any_shape(g, 2)[1], pick(g, 7, 9, 15)
    variance = abs(g.floats(channels)) * pick(g, 1, 1e-5)
    g("BatchNormalization", "x", *g.floats(3, channels), variance, **pick(g, {}, {"epsilon": 0.1}))


def concat(g):
    shape = list(any_shape(g))
    axis = int(g.random.integers(-len(shape), len(shape)))
    shape[axis] = 2
    g("Concat", "x", g.floats(*shape), g("Relu", "x"), axis=axis)


def shapes(g):
    rank, g.opset = len(any_shape(g)), pick(g, 11, 13)
    x = g("Transpose", "x", **pick(g, {}, {"perm": g.random.permutation(rank).tolist()}))
    for operator in ("Unsqueeze", "Squeeze"):
        x = g(operator, x, axes=[-1, 0]) if g.opset == 11 else g(operator, x, [-1, 0])
    x = g("Flatten", x, axis=int(g.random.integers(-rank, rank + 1)))
    g("Transpose", g("Reshape", x, pick(g, [0, -1], [-1, 0, 1], [1, -1])))


def pad(g):
    g.shape, g.opset, mode = (
        sizes(g, 3, 3, 4),
        pick(g, 9, 13, 18),
        pick(g, "constant", "edge", "reflect"),
    )
    amounts, fill = sizes(g, 6, -1 if mode == "constant" else 0, 2), pick(g, 0.0, 1.5)
    if g.opset == 9:
        g("Pad", "x", pads=amounts, mode=mode, value=fill)
    elif g.opset == 13:
        g("Pad", "x", amounts, fill, mode=mode)
    else:
        g("Pad", "x", [amounts[0], amounts[3]], fill, [-2], mode=mode)


def selection(g):
    g.shape = sizes(g, 3, 4, 5)
    x = g("Slice", "x", *pick(g, ([1], [2**62], [-1]), ([-1, 0], [-99, 3], [2, 0], [-2, 1])))
    x = g("Gather", x, pick(g, -1, [0, 0], [[1], [-2]]), axis=pick(g, 0, -1))
    g("Expand", x, [2, 1, 1, 1, 1])


def computed_shape(g):
    any_shape(g, 2)
    batch = g("Unsqueeze", g("Gather", g("Shape", "x"), g("Constant", value_int=0)), [0])
    rest = g("Cast", g("Div", g("Constant", value_ints=[-3]), [2]), to=TensorProto.INT64)
    ones = g("ConstantOfShape", [1], value=numpy_helper.from_array(np.array([1])))
    x = g("Reshape", "x", g("Concat", batch, ones, rest, axis=0))
    g("Mul", g("Transpose", x), g("Constant", value_float=0.1))


CASES = [elementwise, residual, leaky, gemm, matmul, conv, average_pool, means, batch_norm]
CASES += [concat, shapes, pad, selection, computed_shape, max_pool, clip, curves]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_operators_agree_with_onnxruntime(case):
    for seed in range(40):
        g = Sketch([], seed=seed)
        case(g)
        g("Flatten", g("Transpose", g.nodes[-1].output[0]), axis=0)  # so that the shape matters
        data, x = g.proto().SerializeToString(), g.floats(*g.shape)
        network, point = read(data), x.ravel().tolist()
        ranges = enclosed(network, point)
        expected = runtime(data, x).ravel().tolist()
        assert [float(r.lower) for r in ranges] == pytest.approx(expected, 1e-4, 1e-4), seed
        if network.is_rational():
            values, denominator, _ = network.exact(Vector.of(list(map(Fraction, point))))
            assert all(
                a <= Fraction(v, denominator) <= b for v, (a, b) in zip(values, ranges, strict=True)
            )


def test_old_broadcasting_and_defaults():
    g = Sketch([1, 2, 3], opset=6)
    g("LeakyRelu", g("Add", "x", [-1.0, 10.0], broadcast=1, axis=1))
    values, denominator, _ = g.network().exact(Vector([0] * 6, 1, 0))
    slope = Fraction(float(np.float32(0.01)))
    assert [Fraction(v, denominator) for v in values] == [-slope] * 3 + [10] * 3


@pytest.mark.parametrize("kind", [TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE])
def test_typed_fields_and_a_dynamic_batch(kind):
    g = Sketch(["batch", 2])
    g.constants.append(helper.make_tensor("w", kind, [2], [0.5, -3]))
    g("Mul", "x", "w")
    model = g.proto()
    model.graph.input[0].type.tensor_type.elem_type = kind
    values, denominator, _ = read(model.SerializeToString()).exact(Vector([2, 2], 1, 0))
    assert [v / denominator for v in values] == [1, -6]


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda g: g("Erf", "x"), "the node 'n0' (Erf): this operator is not supported"),
        (lambda g: g("Relu", g("Softmax", "x")), "only as the graph's output"),
        (lambda g: g("Softmax", "x", axis=0), "only one softmax over the whole output"),
        (lambda g: g("Relu", "x", domain="mine"), "(mine.Relu): this operator is not"),
        (lambda g: g("Relu", "x", slope=0.1), "the attribute 'slope' is not supported"),
        (lambda g: g("LeakyRelu", "x", alpha=1), "alpha has the wrong type"),
        (lambda g: g("LeakyRelu", "x", alpha=float("nan")), "NaN or infinity"),
        (lambda g: g("Relu", "x", "x"), "its input 2 is not supported"),
        (lambda g: g("Relu", "later"), "'later' is not the first result of an earlier node"),
        (lambda g: g("Mul", "x", "x"), "not linear"),
        (lambda g: g("MatMul", "x", g("Transpose", "x")), "not linear"),
        (lambda g: g("Div", 1.0, "x"), "not linear"),
        (lambda g: g("Div", "x", [1.0, 0.0]), "divides by zero"),
        (lambda g: g("Add", "x", [1.0, np.inf]), "NaN or infinity"),
        (lambda g: g("Add", "x", [1.0] * 3), "do not broadcast"),
        (lambda g: g("Add", "x", [1, 2]), "different types"),
        (lambda g: g("Gemm", "x", g.floats(3, 2)), "cannot be multiplied"),
        (lambda g: g("Gemm", "x", g.floats(2, 2), transB=2), "must be 0 or 1"),
        (lambda g: g("Reshape", "x", [3]), "cannot become"),
        (lambda g: g("Reshape", "x", [-1, -2]), "negative or over the limits"),
        (lambda g: g("Transpose", "x", perm=[0, 0]), "no order"),
        (lambda g: g("Gather", "x", [2], axis=1), "outside its axis"),
        (lambda g: g("Dropout", "x", 0.5, True), "training mode"),
        (lambda g: g("Cast", "x", to=TensorProto.FLOAT16), "could round"),
        (lambda g: g("BatchNormalization", "x", *-np.ones((4, 2))), "not positive"),
        (lambda g: g("Cast", g("Add", 1e8, 1.0), to=TensorProto.INT64), "could round"),
        (lambda g: g("Cast", g("Relu", g("Cast", "x", to=11)), to=1), "could round"),
        (lambda g: g("Div", 1.0, g.floats(9000, 2)), "a constant is over the limit"),
        (lambda g: g("Expand", "x", [10**9, 2]), "over the limits"),
        (lambda g: g("Pad", "x", [0, 2**40, 0, 0]), "over the limits"),
        (lambda g: g("Constant", value_float=1.0), "is not computed from the input"),
    ],
)
def test_refused_nodes(build, reason):
    g = Sketch([1, 2])
    build(g)
    with pytest.raises(BadInput, match=re.escape(reason)):
        g.network()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda m: m.graph.initializer.append(m.graph.initializer[0]), "have one name"),
        (lambda m: m.graph.node.append(m.graph.node[0]), "one that is taken"),
        (lambda m: m.graph.node[1].attribute.append(m.graph.node[1].attribute[0]), "given twice"),
        (lambda m: m.graph.initializer[0].float_data.extend([1, 2]), "stored twice"),
        (lambda m: m.graph.initializer[0].dims.append(2), "do not match the shape"),
        (lambda m: m.graph.output.append(m.graph.input[0]), "one of each"),
        (lambda m: m.graph.node[1].output.append(""), "more results"),
        (
            lambda m: m.graph.initializer.add(name="b", data_type=9, int32_data=[2]),
            "neither 0 nor 1",
        ),
        (lambda m: m.functions.add(name="Add"), "number 25 is unknown or not supported"),
        (lambda m: m.graph.sparse_initializer.add(), "number 15 is unknown or not supported"),
        (lambda m: m.opset_import.add(version=7), "one opset"),
        (lambda m: setattr(m.opset_import[0], "version", 99), "one opset"),
        (
            lambda m: setattr(m.graph.input[0].type.tensor_type.shape.dim[1], "dim_param", "n"),
            "fixed",
        ),
    ],
)
def test_files_with_no_single_reading(change, reason):
    g = Sketch([1, 2])
    g("LeakyRelu", g("Add", "x", [1.0, 2.0]), alpha=0.5)
    model = g.proto()
    change(model)
    with pytest.raises(BadInput, match=reason):
        read(model.SerializeToString())


def test_damaged_files_are_refused_cleanly():
    g = Sketch([1, 1, 3, 3])
    g("Flatten", g("Relu", g("Conv", "x", g.floats(2, 1, 2, 2), pads=[1, 0, 0, 1], strides=[1, 2])))
    data, refused = g.proto().SerializeToString(), 0
    with pytest.raises(BadInput, match="more than once"):  # protobuf would merge the two graphs
        read(data + data)
    for place in range(len(data)):
        for damaged in (
            data[:place],
            *(data[:place] + b + data[place + 1 :] for b in (b"\0", b"\x7f", b"\xff")),
        ):
            try:
                read(damaged)
            except BadInput:
                refused += 1
    assert refused > 2 * len(data)


def test_a_false_declared_shape_is_refused_if_shapes_are_read():
    g = Sketch(["batch", 2])
    g("Reshape", "x", g("Shape", g("Relu", "x")))
    model = g.proto()
    model.graph.value_info.append(helper.make_tensor_value_info("n0", TensorProto.FLOAT, [2, 2]))
    with pytest.raises(BadInput, match="'n0' is declared as"):
        read(model.SerializeToString())


def test_empty_tensors_cost_their_other_axes():
    g = Sketch([1])
    g("Transpose", np.zeros([0, 2**24], np.float32))
    with pytest.raises(BadInput, match="connections"):
        g.network()


def test_constant_nodes_count_as_stored():
    g = Sketch([1])
    for _ in range(3):
        g("Constant", value=TensorProto(dims=[2**24], data_type=TensorProto.FLOAT))
    with pytest.raises(BadInput, match="its constants are over the limit"):
        g.network()


@pytest.mark.parametrize("damage", [b"\x72\x02\x0d\x0d", b"\x92\x80\x80\x80\x80\x00\x00"])
def test_damage_in_what_is_not_computed_with(damage):
    g = Sketch([1])
    g("Relu", "x")
    with pytest.raises(BadInput, match="cut short"):
        read(g.proto().SerializeToString() + damage)
