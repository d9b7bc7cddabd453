"""The parts of an ONNX file that say what it computes. Field numbers are those of onnx.proto."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

from nncheck import limits
from nncheck.arithmetic.decimals import exactly
from nncheck.arithmetic.vectors import Vector
from nncheck.errors import BadInput, quoted
from nncheck.formats.files import File, decompressed
from nncheck.formats.protobuf import Message
from nncheck.formats.safetensors import StoredTensor

NEWEST_OPSET = 28
FLOATS = {1: "F32", 10: "F16", 11: "F64", 16: "BF16"}
INTEGERS = {6: "i", 7: "q", 9: "B"}
"""int32, int64 and bool, with their struct codes."""
_BOOL = 9
_SHOWN_ELEMENTS = 8
_SIZES = {1: 4, 10: 2, 11: 8, 16: 2, 6: 4, 7: 8, 9: 1}

# Functions, sparse tensors and subgraphs are not among these fields, so they are refused.
_MODEL = (1, 2, 3, 4, 5, 6, 7, 8, 14)
_GRAPH = (1, 2, 5, 10, 11, 12, 13, 16)
_NODE = (1, 2, 3, 4, 5, 6, 7, 9)
_ATTRIBUTE = (1, 2, 3, 4, 5, 7, 8, 13, 20)
_WITH_TENSORS = ("Constant", "ConstantOfShape")
_TENSOR = (1, 2, 4, 5, 7, 8, 9, 10, 12, 13, 14, 16)

Shape = tuple[int, ...]
External = Callable[[str], File]
"""From the location that a tensor names to the file that holds its data."""


class Constant(NamedTuple):
    shape: Shape
    kind: int
    """The ONNX element type."""
    values: Vector


class Node(NamedTuple):
    operator: str
    place: str
    inputs: list[str]
    outputs: list[str]
    attributes: Callable[[], dict[str, Any]]
    """Read once the operator is known to be supported."""


class Graph(NamedTuple):
    opset: int
    input: str
    shape: Shape
    kind: int
    constants: dict[str, Constant]
    nodes: list[Node]
    output: str
    declared: list[tuple[str, list[int | None]]]
    """The shapes that the file declares for its tensors, with None for an open size."""


def require_size(shape: Shape, place: str) -> int:
    if (
        len(shape) > 8
        or min(shape, default=0) < 0
        or math.prod(filter(None, shape)) > limits.ELEMENTS
    ):
        raise BadInput(f"{place}: the shape {quoted(list(shape))} is negative or over the limits")
    return math.prod(shape)


def _floats(data: memoryview, kind: int, place: str) -> Vector:
    values, shift = StoredTensor(place, FLOATS[kind], (len(data) // _SIZES[kind],), data).decode()
    return Vector(values, 1 << shift, 0)


def _external_data(tensor: Message, external: External) -> memoryview:
    pairs = [(entry.text(1), entry.text(2)) for entry in tensor.messages(13, (1, 2))]
    keys = dict(pairs)
    numbers = [keys.get("offset", "0"), keys.get("length", "0")]
    if (
        len(keys) != len(pairs)
        or not {"location"} <= keys.keys() <= {"location", "offset", "length", "checksum"}
        or not all(text.isascii() and text.isdigit() and len(text) < 20 for text in numbers)
    ):
        tensor.fail("its external data is not a location with an offset and a length")
    offset, length = map(int, numbers)
    data = memoryview(external(keys["location"]).data)[offset:]
    return data[:length] if "length" in keys else data


def _constant(tensor: Message, external: External) -> Constant:
    tensor.place += f": the tensor {quoted(tensor.text(8))}"
    shape, kind = tuple(tensor.integers(1)), tensor.integer(2)
    if kind not in _SIZES:
        tensor.fail(f"the element type {kind} is not supported")
    count, size, outside = require_size(shape, tensor.place), _SIZES[kind], tensor.integer(14)
    typed = {1: 4, 11: 10, 7: 7}.get(kind, 5)
    stores = [number for number in (4, 5, 7, 9, 10, 13) if number in tensor]
    if outside not in (0, 1) or stores not in ([[13]] if outside else [[], [9], [typed]]):
        tensor.fail("its data is stored twice, or in the wrong field")
    if outside:
        data = _external_data(tensor, external)
    elif 9 in tensor:
        data = tensor.data(9)
    elif typed in (4, 10):
        data = tensor.words(typed, size)
    else:
        numbers = tensor.integers(typed)
        try:
            data = memoryview(struct.pack(f"<{len(numbers)}{INTEGERS.get(kind, 'H')}", *numbers))
        except struct.error:
            tensor.fail("a value is outside the range of its type")
    if len(data) != count * size:
        tensor.fail(f"{len(data)} bytes do not match the shape {list(shape)}")
    if kind in FLOATS:
        return Constant(shape, kind, _floats(data, kind, tensor.place))
    values = struct.unpack(f"<{count}{INTEGERS[kind]}", data)
    if kind == _BOOL and not set(values) <= {0, 1}:
        tensor.fail("a boolean is neither 0 nor 1")
    return Constant(shape, kind, Vector(values, 1, 0))


def _attribute(entry: Message, external: External) -> Any:
    kind = entry.integer(20)
    field = {1: 2, 2: 3, 3: 4, 4: 5, 6: 7, 7: 8}.get(kind)
    if field is None or any(other in entry for other in {2, 3, 4, 5, 7, 8} - {field}):
        entry.fail(f"the attribute {quoted(entry.text(1))} has no single value of a known type")
    if kind == 1:
        (value,), denominator, _ = _floats(entry.word(field), 1, entry.place)
        return Fraction(value, denominator)
    if kind == 4:
        return _constant(entry.message(field, _TENSOR), external)
    if kind == 6:
        return _floats(entry.words(field, 4), 1, entry.place)
    return {2: entry.integer, 3: entry.text, 7: entry.integers}[kind](field)


def _node(node: Message, number: int, external: External) -> Node:
    domain = "" if node.text(7) in ("", "ai.onnx") else f"{node.text(7)}."
    operator = domain + node.text(4)
    node.place += f": the node {quoted(node.text(3) or number)} ({operator[:80]})"

    def attributes() -> dict[str, Any]:
        entries = node.messages(5, _ATTRIBUTE)
        if operator not in _WITH_TENSORS and any(5 in entry for entry in entries):
            node.fail("it has a tensor as an attribute")
        values = {entry.text(1): _attribute(entry, external) for entry in entries}
        if len(values) != len(entries):
            node.fail("an attribute is given twice")
        return values

    return Node(operator, node.place, node.texts(1), node.texts(2), attributes)


def _declared_type(value: Message) -> tuple[int, list[int | None] | None]:
    tensor = value.message(2, (1, 6)).message(1, (1, 2))
    axes = tensor.message(2, (1,)).messages(1, (1, 2, 3))
    if any(1 in axis and 2 in axis for axis in axes):
        value.fail("an axis has both a size and a name")
    sizes = [axis.integer(1) if axis.integer(1) > 0 else None for axis in axes]
    return tensor.integer(1), sizes if 2 in tensor else None


def _input_type(value: Message) -> tuple[Shape, int]:
    """A first axis of open size is the batch, and is taken as 1."""
    kind, sizes = _declared_type(value)
    if kind not in FLOATS or sizes is None or None in sizes[1:]:
        value.fail("the input must hold floats, and have a fixed size on all axes but the first")
    shape = tuple(size or 1 for size in sizes)
    require_size(shape, value.place)
    return shape, kind


def read_onnx(file: File, external: External) -> Graph:
    data = decompressed(file, max(len(file.data), limits.INFLATED_BYTES))
    try:
        model = Message(memoryview(data), file.name, _MODEL)
    except BadInput as problem:
        raise BadInput(f"{problem}; is it an ONNX file?") from None
    imports = model.messages(8, (1, 2))
    opsets = [entry.integer(2) for entry in imports if entry.text(1) in ("", "ai.onnx")]
    if 7 not in model or len(set(opsets)) != 1 or not 1 <= opsets[0] <= NEWEST_OPSET:
        model.fail(f"not an ONNX file with a graph and one opset from 1 to {NEWEST_OPSET}")
    graph = model.message(7, _GRAPH)
    tensors = graph.messages(5, _TENSOR)
    entries = graph.messages(1, _NODE)
    values = [a for n in entries if n.text(4) in _WITH_TENSORS for a in n.messages(5, _ATTRIBUTE)]
    stored = tensors + [value.message(5, _TENSOR) for value in values]
    if sum(require_size(tuple(t.integers(1)), t.place) for t in stored) > limits.STORED_ELEMENTS:
        graph.fail(f"its constants are over the limit of {limits.STORED_ELEMENTS} elements")
    constants = {tensor.text(8): _constant(tensor, external) for tensor in tensors}
    if len(constants) != len(tensors):
        graph.fail("two initializers have one name")
    inputs = [v for v in graph.messages(11, (1, 2, 3, 4)) if v.text(1) not in constants]
    outputs = graph.messages(12, (1, 2, 3, 4))
    if len(inputs) != 1 or len(outputs) != 1:
        graph.fail(f"{len(inputs)} inputs and {len(outputs)} outputs; one of each is supported")
    nodes = [_node(node, n, external) for n, node in enumerate(entries, 1)]
    shape, kind = _input_type(inputs[0])

    typed = [value for number in (11, 12, 13) for value in graph.messages(number, (1, 2, 3, 4))]
    declared = [(v.text(1), sizes) for v in typed if (sizes := _declared_type(v)[1]) is not None]
    for number, owners in ((14, [model]), (16, [graph, *stored]), (9, entries), (4, typed)):
        for owner in owners:  # notes change nothing, but with a damaged one no runtime loads it
            owner.messages(number, (1, 2))
    return Graph(
        opsets[0], inputs[0].text(1), shape, kind, constants, nodes, outputs[0].text(1), declared
    )


def _shown(value: Any) -> str:
    shape, values = (value.shape, value.values) if isinstance(value, Constant) else ((), value)
    if not isinstance(values, Vector):
        return exactly(value) if isinstance(value, Fraction) else repr(value)
    if len(values.values) > _SHOWN_ELEMENTS:
        return f"stored {list(shape) or [len(values.values)]}"
    return "{" + ", ".join(exactly(Fraction(v, values.denominator)) for v in values.values) + "}"


def describe_nodes(graph: Graph) -> list[str]:
    """One line for each. A long constant is shown by its shape."""
    lines = [f"opset {graph.opset}; the input is {graph.input!r}, and the output {graph.output!r}"]
    for node in graph.nodes:
        parts = [_shown(graph.constants.get(name, name)) for name in node.inputs]
        parts += [f"{key}={_shown(value)}" for key, value in node.attributes().items()]
        lines.append(f"{node.outputs[0]!r} = {node.operator}({', '.join(parts)})")
    return lines
