"""VNN-LIB and ONNX in the plain forms that Marabou and other floating-point verifiers read.

Those take bounds on single variables and comparisons of two outputs, in ors of ands, with no
strict inequality. Any other sum becomes one more output.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from decimal import Context, Decimal
from fractions import Fraction
from itertools import product
from typing import Any, NamedTuple

from nncert.networks import Loaded
from nncheck import limits
from nncheck.claims.problems import Problem
from nncheck.errors import BadInput
from nncheck.formats.files import decompressed
from nncheck.models.network import Affine, Network, Rectifier, Smooth
from nncheck.models.readings import affine_layer
from nncheck.specs.constraints import Conjunction, Constraint
from nncheck.specs.formulas import Sum, input_box, mapped

STRICT_GAP = Fraction(1, 10**4)
_CASES = 2**14
_DENSE_WEIGHTS = 2**27


class PlainQuery(NamedTuple):
    text: str
    onnx: bytes
    notes: Sequence[str]
    """How it differs from the exact question."""


def _decimal(number: Fraction) -> str:
    text = f"{Context(prec=30).divide(Decimal(number.numerator), number.denominator):f}"
    return text if "." in text else f"{text}.0"


def _is_plain(constraint: Constraint) -> bool:
    terms, relation, bound = constraint
    two = len(terms) == 2 and not sum(terms.values()) and all(name[0] == "Y" for name in terms)
    return len(terms) == 1 or (two and not bound and relation != "<")


def _comparison(constraint: Constraint) -> str:
    terms, relation, bound = constraint
    if len(terms) == 2:
        return "(<= {} {})".format(*sorted(terms, key=lambda name: -terms[name]))
    ((name, c),) = terms.items()
    end = Fraction(bound) / c - STRICT_GAP * (relation == "<") * (1 if c > 0 else -1)
    return f"({'<=' if c > 0 else '>='} {name} {_decimal(end)})"


def _with_sums(problem: Problem) -> Problem:
    network, size = problem.network, problem.network.layers[-1].size
    rows: dict[tuple[tuple[str, Any], ...], int] = {}

    def plain(constraint: Constraint) -> Constraint:
        if _is_plain(constraint):
            return constraint
        row = rows.setdefault(tuple(sorted(constraint.terms.items())), size + len(rows))
        return constraint._replace(terms={f"Y_{row}": 1})

    formula = mapped(problem.formula, plain)
    if not rows:
        return problem
    places = {f"X_{i}": (0, i) for i in range(network.layers[0].size)}
    places |= {f"Y_{j}": (len(network.layers) - 1, j) for j in range(size)}
    sums: list[Sum] = [{f"Y_{j}": Fraction(1)} for j in range(size)]
    sums += [{name: Fraction(c) for name, c in row} for row in rows]
    last = affine_layer(sums, places, network.layers)
    return Problem(Network(network.input_shape, [*network.layers, last]), formula)


def _cases(formula: Conjunction) -> list[list[Constraint]]:
    found = [list(formula.constraints.values())]
    for cases in formula.disjunctions.values():
        more = [case for conjunction in cases().values() for case in _cases(conjunction)]
        if len(found) * len(more) > _CASES:
            raise BadInput(f"as an or of ands the formula is over the limit of {_CASES} cases")
        found = [a + b for a, b in product(found, more)]
    return found


def _assertions(problem: Problem) -> Iterator[str]:
    from nncert.search.problems import hull

    for i, ends in enumerate(
        zip(*hull(problem.formula, problem.network.layers[0].size), strict=True)
    ):
        for word, end in zip((">=", "<="), ends, strict=True):
            yield from [f"({word} X_{i} {_decimal(end)})"] if end is not None else []
    yield from map(_comparison, problem.formula.constraints.values())
    for name, cases in problem.formula.disjunctions.items():
        ands = (" ".join(map(_comparison, case)) for case in _cases(Conjunction({}, {name: cases})))
        yield "(or" + "".join(f"\n  (and {text})" for text in ands) + ")"


def _onnx(network: Network) -> tuple[bytes, bool]:
    """Dense layers in float32, and whether that changed a weight."""
    import numpy as np
    from onnx import TensorProto, helper, numpy_helper

    nodes: list[Any] = []
    constants: list[Any] = []
    rounded, sizes = False, [layer.size for layer in network.layers]
    if not network.has_rational_weights():
        raise BadInput("a network with BatchNormalization can be exported only with plain bounds")
    affine = [layer for layer in network.layers if isinstance(layer, Affine)]
    if sum(x.size * sizes[source] for x in affine for source, _ in x.terms) > _DENSE_WEIGHTS:
        raise BadInput(f"in dense form the network is over the limit of {_DENSE_WEIGHTS} weights")

    def node(operator: str, *inputs: str) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"t{len(nodes)}"]))
        return f"t{len(nodes) - 1}"

    def constant(shape: Sequence[int], entries: Mapping[Any, Fraction]) -> str:
        nonlocal rounded
        array = np.zeros(shape, np.float32)
        for place, number in entries.items():
            array[place] = number
            rounded = rounded or float(array[place]) != number
        constants.append(numpy_helper.from_array(array, f"c{len(constants)}"))
        return f"c{len(constants) - 1}"

    def scaled(x: str, size: int, factor: Fraction) -> str:
        return node("MatMul", x, constant([size, size], {(j, j): factor for j in range(size)}))

    names = ["X"]
    for layer in network.layers[1:]:
        if isinstance(layer, Smooth):
            x = node(layer.curve.name.title(), names[layer.source])
        elif isinstance(layer, Rectifier):
            x = node("Relu", z := names[layer.source])
            if layer.slope:  # not every tool takes every slope
                x = node(
                    "Add",
                    scaled(x, layer.size, 1 - layer.slope),
                    scaled(z, layer.size, layer.slope),
                )
        elif isinstance(layer, Affine):
            values, denominator, _ = layer.bias
            x = constant([layer.size], {j: Fraction(v, denominator) for j, v in enumerate(values)})
            rows = list(map(layer.row, range(layer.size)))
            for source in dict(layer.terms):
                weights = {
                    (i, j): w
                    for j, row in enumerate(rows)
                    for (k, i), w in row.items()
                    if k == source
                }
                product = node(
                    "MatMul", names[source], constant([sizes[source], layer.size], weights)
                )
                x = node("Add", product, x)
        names.append(x)
    ends = [(names[0], sizes[0]), (names[-1] if nodes else node("Identity", "X"), sizes[-1])]
    first, last = (helper.make_tensor_value_info(x, TensorProto.FLOAT, [1, n]) for x, n in ends)
    graph = helper.make_graph(nodes, "network", [first], [last], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    return model.SerializeToString(), rounded


def plain_query(problem: Problem, loaded: Loaded | None = None) -> PlainQuery:
    """With the user's own ONNX file, where it needs no more outputs."""
    problem, notes = _with_sums(problem), []
    if loaded and problem.network == loaded.network and list(loaded.files) == ["onnx"]:
        data = decompressed(loaded.files["onnx"], limits.INFLATED_BYTES)
    else:
        data, rounded = _onnx(problem.network)
        notes += ["weights are rounded to float32"] * rounded
    strict = mapped(problem.formula, lambda c: c if c.relation == "<" else None)
    if _has_comparison(strict):
        notes.append(f"strict inequalities are tightened by {_decimal(STRICT_GAP)}")
    box = zip(*input_box(problem.formula.constraints, problem.network.layers[0].size), strict=True)
    if any(lower is not None and upper is not None and lower > upper for lower, upper in box):
        notes.append("its input bounds contradict each other, so it is unsat for any network")
    sizes = {"X": problem.network.layers[0].size, "Y": problem.network.layers[-1].size}
    lines = [f"; {note}" for note in notes]
    lines += [f"(declare-const {side}_{k} Real)" for side in sizes for k in range(sizes[side])]
    lines += [f"(assert {text})" for text in dict.fromkeys(_assertions(problem))]
    return PlainQuery("\n".join([*lines, ""]), data, notes)


def _has_comparison(formula: Conjunction) -> bool:
    cases = (case for labelled in formula.disjunctions.values() for case in labelled().values())
    return bool(formula.constraints) or any(map(_has_comparison, cases))
