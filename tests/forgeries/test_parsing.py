"""Lines 9 to 11: files with more than one reading."""

import json

import msgpack
import numpy as np
import pytest
from onnx import helper

from forgeries.kinds import (
    ALL,
    BRANCHING,
    IMAGES,
    MODELS,
    NETWORKS,
    PROGRAMS,
    QUERIES,
    TREES,
    line,
)
from support import edge

NOT_NUMBERS = [
    ("NaN", "is not a number"),
    ("inf", "is not a number"),
    ("1_0", "is not a number"),
    ("٣", "is not a number"),
    (" 1", "is not a number"),
    ("1e999999999", "over the limit"),
    ("9" * 5000, "over the limit"),
    ("1/0", "zero denominator"),
    (True, "expected a number"),
    (0.01, "rationals are written as strings"),
    (float("nan"), "rationals are written as strings"),
    (float("inf"), "rationals are written as strings"),
]


def program_of(forged):
    return forged.link["left"] if forged.kind in PROGRAMS else forged.task["reference"]


@line(9, ALL)
def test_json_with_two_readings(forged):
    text = forged.text()
    for changed, reason in (
        (text.replace(b'"kind"', b'"kind": "other", "kind"'), "duplicate key 'kind'"),
        (text + b"{}", "Extra data"),
        (text[:-20], "not valid JSON"),
        (b"", "not valid JSON"),
    ):
        forged.require(forged.check(changed), "error", reason)


@line(9, ALL)
def test_an_unknown_field_anywhere(forged):
    statement = forged.statement
    tables = [forged.body, forged.claim, forged.evidence, *(forged.pins or {}).values()]
    tables += [
        statement[key] for key in ("model", "network", "task", "circuit") if key in statement
    ]
    for table in [statement, *tables]:
        table["extra"] = 1
        forged.require(forged.check(), "error", "unknown field 'extra'")
        del table["extra"]


@line(9, ALL)
def test_an_unknown_kind_or_version(forged):
    forged.claim["kind"] = "safety"
    forged.expect("error", "unknown value 'safety'")
    for version in (2, 0, True, "1"):
        forged.body["version"] = version
        forged.expect("error", "unknown version")


@line(9, MODELS)
def test_a_description_with_something_unknown(forged):
    text = forged.files["description"]
    for old, new, reason in (
        (b'"leaky_relu"', b'"swish"', "unknown value 'swish'"),
        (b'"scale"', b'"window": 2, "scale"', "unknown field 'window'"),
        (b'"scale"', b'"scale": "9", "scale"', "duplicate key 'scale'"),
        (b'"version": 1', b'"version": 2', "unknown version"),
    ):
        forged.files["description"] = text.replace(old, new)
        forged.expect("error", reason)


@line(9, NETWORKS)
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda m, n: setattr(n, "op_type", "Elu"), "this operator is not supported"),
        (lambda m, n: setattr(n, "domain", "other"), "this operator is not supported"),
        (lambda m, n: n.attribute.append(helper.make_attribute("gain", 2)), "'gain' is not supp"),
        (lambda m, n: n.attribute.append(n.attribute[0]), "an attribute is given twice"),
        (lambda m, n: setattr(m.opset_import[0], "version", 999), "one opset from 1 to"),
    ],
    ids=["operator", "domain", "attribute", "twice", "opset"],
)
def test_a_graph_with_something_unknown(forged, change, reason):
    with forged.onnx() as model:
        change(model, model.graph.node[0])
    forged.expect("error", reason)


@line(9, NETWORKS)
def test_a_record_with_two_readings(forged):
    with forged.records() as records:
        records[0]["loweR"] = []
    forged.expect("error", "unknown field 'loweR'")
    forged.files["bulk"] = forged.files["bulk"].replace(b"loweR", b"lower")
    forged.expect("error", "the keys of a table must be distinct")


@line(9, BRANCHING)
def test_records_after_the_last_leaf(forged):
    with forged.records() as records:
        last = msgpack.unpackb(msgpack.packb(records[-1]))
    with forged.trees() as trees:
        trees[-1].update(records=[last, last], children=[])
    forged.expect("rejected", "records follow a leaf")


@line(9, QUERIES)
@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("(assert (xor (< 0 1) (< 0 1)))", "found 'xor'"),
        ("(check-sat)", "'check-sat' is malformed"),
        ("(assert (< 0 1) (< 1 0))", "'assert' is malformed"),
        (")", "closes nothing"),
    ],
)
def test_a_query_with_something_unknown(forged, text, reason):
    forged.files["query"] += text.encode()
    forged.expect("error", reason)


@line(9, ["constraint"])
def test_a_contract_with_something_unknown(forged):
    forged.load("proved/tree").claim["states"] = "exp(y) <= 1"
    forged.expect("error", "'exp' is not an input")
    forged.pins["layers"][0]["activation"] = "swish"
    forged.expect("error", "unknown value 'swish'")


@line(9, [*MODELS, "equal_programs"])
def test_a_program_with_something_unknown(forged):
    program_of(forged)[-1] += " ** 2"
    forged.expect("error", "expected")


@line(10, MODELS)
def test_a_scale_that_is_no_number(forged):
    for value, reason in NOT_NUMBERS:
        with forged.architecture() as architecture:
            architecture["attention"]["scale"] = value
        forged.expect("error", reason)


@line(10, ["robustness", *IMAGES])
def test_an_epsilon_that_is_no_number(forged):
    for forged.claim["epsilon"], reason in NOT_NUMBERS:
        forged.expect("error", reason)


@line(10, TREES)
def test_a_multiplier_that_is_no_number(forged):
    for value, reason in NOT_NUMBERS:
        with forged.proof() as nodes:
            next(node for node in nodes if "core" in node)["multipliers"][0] = value
        forged.expect("error", reason)


@line(10, [*BRANCHING, *PROGRAMS])
def test_a_literal_that_is_no_number(forged):
    for text in ("nan", "inf", "1_0", "٣", "1e999999999", "True"):
        if forged.kind in QUERIES:
            forged.load("proved").add_assertion(f"(<= X0 {text})")
        elif forged.kind == "constraint":
            forged.claim["states"] = f"y[0] < {text}"
        else:
            forged.link["left"][0] = f"n = {text}"
        forged.expect("error", "٣" if text == "٣" else text[:3])


@line(10, ALL)
def test_a_boolean_is_no_integer(forged):
    if forged.kind in MODELS:
        forged.task["candidates"] = [False, True]
    elif forged.kind in BRANCHING:
        forged.evidence["bits"] = True
    else:
        forged.claim.update({"label": True} if forged.kind in IMAGES else {"alphabet": [0, True]})
    forged.expect("error", "expected an integer, found")


@line(10, [*MODELS, *NETWORKS])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_weight_that_is_no_number(forged, value):
    with forged.tensors() if forged.kind in MODELS else forged.initializers() as arrays:
        arrays["layers.0.up.bias" if forged.kind in MODELS else 0].flat[-1] = value
    forged.expect("error", "NaN or infinity")


@line(11, MODELS)
def test_tokens_that_do_not_fit(forged):
    for domain, reason in (
        ({"inputs": [[0, -1]]}, "-1 is outside the limits"),
        ({"inputs": [[3, 0]]}, "outside the model's vocabulary"),
        ({"inputs": [[0] * 4]}, "exceed the model's context"),
        ({"inputs": [[0]], "slots": {"a": [0]}}, "no template uses the slot 'a'"),
    ):
        forged.task["domain"] = domain
        forged.expect("error", reason)


@line(11, MODELS)
def test_edges_that_do_not_fit(forged):
    for edges, reason in (
        (["emb -> attn_9_h_0"], "no node 'attn_9_h_0'"),
        (["mlp_0 -> attn_0_h_0"], "does not lead forward"),
        (["attn_0_h_0 -> attn_0_h_1"], "does not lead forward"),
        (["emb -> logits"] * 2, "listed twice"),
    ):
        forged.statement["circuit"] = {"ablation": "zero", "edges": list(map(edge, edges))}
        forged.expect("error", reason)


@line(11, MODELS)
def test_tensors_that_do_not_fit(forged):
    name = "unembedding.bias"
    for change, reason in (
        (lambda t: t.update(extra=np.zeros(1)), "'extra' has no role"),
        (lambda t: t.pop(name), f"no tensor '{name}'"),
        (lambda t: t.update({name: np.zeros(2)}), "has the shape [2]"),
        (lambda t: t.update({name: np.zeros(3, np.int32)}), "not floats"),
    ):
        with forged.load("proved").tensors() as tensors:
            change(tensors)
        forged.expect("error", reason)


@line(11, MODELS)
def test_stored_bytes_with_two_readings(forged):
    data = forged.files["weights"]
    length = int.from_bytes(data[:8], "little")
    header, body = json.loads(data[8 : 8 + length]), data[8 + length :]
    shared = header | {"layers.0.key.bias": header["layers.0.query.bias"]}
    for text, rest, reason in (
        (json.dumps(shared), body, "tensors overlap or leave a gap"),
        (json.dumps(header), body + bytes(4), "tensors overlap or leave a gap"),
        (json.dumps(header).replace("0.key.bias", "0.query.bias"), body, "duplicate key"),
    ):
        forged.files["weights"] = len(text).to_bytes(8, "little") + text.encode() + rest
        forged.expect("error", reason)


@line(11, NETWORKS)
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda g, t: setattr(t, "raw_data", t.raw_data[4:]), "bytes do not match the shape"),
        (lambda g, t: t.float_data.extend([0] * 6), "its data is stored twice"),
        (lambda g, t: g.initializer.append(t), "two initializers have one name"),
        (lambda g, t: g.node.reverse(), "is not the first result of an earlier node"),
        (lambda g, t: g.node.append(g.node[-1]), "one that is taken"),
        (lambda g, t: t.dims.reverse(), "cannot be multiplied"),
    ],
    ids=["short", "stored twice", "named twice", "backward", "made twice", "turned"],
)
def test_a_graph_with_two_readings(forged, change, reason):
    with forged.onnx() as model:
        change(model.graph, model.graph.initializer[0])
    forged.expect("error", reason)


@line(11, NETWORKS)
@pytest.mark.parametrize(
    ("neurons", "reason"), [([-1], "outside the limits"), ([0, 0], "in rising order")]
)
def test_neurons_that_do_not_fit(forged, neurons, reason):
    with forged.records() as records:
        records[0]["lower"] = neurons
    forged.expect("error", reason)


def short_row(forged):
    forged.load("proved/tree").pins["layers"][0]["weights"][1].pop()


SHORTER = {
    "decisions": lambda f: f.claim["decisions"].pop(),
    "robustness": lambda f: f.evidence["regions"][0]["upper"].pop(),
    "constraint": short_row,
    **dict.fromkeys(IMAGES, lambda f: f.evidence["beyond"].pop()),
    **dict.fromkeys(QUERIES, lambda f: f.evidence["point"].pop()),
}


@line(11, SHORTER)
def test_a_list_that_is_one_short(forged):
    SHORTER[forged.kind](forged)
    forged.expect("error", "entries, found")


@line(11, TREES)
def test_more_multipliers_than_constraints(forged):
    with forged.proof() as nodes:
        next(node for node in nodes if "core" in node)["multipliers"].append("0")
    forged.expect("rejected", "constraints have")
