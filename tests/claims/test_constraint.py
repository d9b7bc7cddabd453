"""Forged certificates about contracts."""

import copy
import json
from pathlib import Path

import pytest

import nncert
from nncert import Layer
from nncert.search import problems
from support import ROOT, expect

pytestmark = pytest.mark.usefixtures("in_scratch")
ABS = [Layer([[1]], activation="leaky_relu", slope=-1)]
SIGMOID = [Layer([[1]], activation="sigmoid")]


def proved(lines, network=ABS, verdict="proved", outputs="y"):
    Path("c.spec").write_text(f"inputs x\noutputs {outputs}\n{lines}")
    assert nncert.verify("c.spec", network, "c.json").verdict == verdict
    return json.loads(Path("c.json").read_text())


def check(body, states=None, evidence=None, **options):
    body = copy.deepcopy(body)
    if states:
        body["statement"]["claims"][0]["states"] = states
    if evidence is not None:
        body["evidence"] = [evidence]
    Path("forged.json").write_text(json.dumps(body))
    return nncert.check("forged.json", **options)


@pytest.mark.parametrize("branching", [False, True])
@pytest.mark.parametrize(
    "false",
    ["abs(x) <= 1 -> y < 1", "abs(x) <= 1.001 -> y <= 1", "abs(x) <= 1 -> y <= 0.999", "y <= 1"],
)
def test_a_proof_of_something_else(false, branching, monkeypatch):
    if branching:
        monkeypatch.setattr(problems, "_TINY_WEIGHTS", -1)
    body = proved("abs(x) <= 1 -> y <= 1")
    assert ("branches" in body["evidence"][0]) == branching
    assert check(body, false).verdict == "rejected"


def test_a_tree_refutes_an_exists_and_a_witness_proves_it():
    body = proved("y >= 0")
    expect(check(body, "exists y < 0"), "refuted", "there is no example")
    expect(check(body, "exists y == 2", {"example": {"input": ["-2"]}}), "proved", "x = -2 gives")
    expect(check(body, "exists y == 2", {"example": {"input": ["1"]}}), "rejected", "is not one")
    expect(check(body, "y == 2", {"example": {"input": ["2"]}}), "error", "unknown field")
    expect(check(body, "exists y > 0", {"counterexample": {"input": ["0"]}}), "error", "unknown")
    expect(check(body, evidence={}), "undecided", "no proof and no counterexample")


@pytest.mark.parametrize(
    ("witness", "verdict", "reason"),
    [
        ({"input": ["1"]}, "refuted", "x = 1 gives y = 1"),
        ({"input": ["1." + "0" * 400 + "1"]}, "rejected", "its input is not one"),
        ({"input": ["0." + "9" * 400]}, "rejected", "its input is not one"),
        ({"input": ["0"], "outputs": ["1"]}, "error", "unknown field"),
        ({"input": ["1", "1"]}, "error", "expected 1 entries"),
        (
            {"input": ["0"], "proof": {"core": [], "multipliers": []}},
            "rejected",
            "no contradiction",
        ),
    ],
)
def test_counterexamples(witness, verdict, reason):
    body = proved("assume x <= 1\ny < 1", verdict="refuted")
    expect(check(body, evidence={"counterexample": witness}), verdict, reason)


def test_an_empty_premise_proves_nothing():
    body = proved("x >= 1 and x <= 2 -> y >= 1")
    tree = {"core": ["c1", "c2"], "multipliers": ["1", "1"]}
    for point in ("1", "0", "1/2"):
        evidence = {"premises": [{"input": [point]}], "proof": tree}
        expect(check(body, "x >= 1 and x <= 0 -> y < 0", evidence), "rejected", "meets premise 1")
    evidence = {"premises": [], "proof": tree}
    expect(check(body, "x >= 1 and x <= 0 -> y < 0", evidence), "error", "expected 1 entries")
    expect(check(body, evidence={"proof": tree}), "error", "'premises' is missing")


def test_each_implication_needs_its_own_point():
    body = proved("(x > 0 -> y == x) and (x < 0 -> y == -x)")
    first, _ = body["evidence"][0]["premises"]
    evidence = body["evidence"][0] | {"premises": [first, first]}
    expect(check(body, evidence=evidence), "rejected", "meets premise 2")


@pytest.mark.parametrize("at", ["0", "2000"])
def test_a_tree_confirms_a_witness_where_enclosures_cannot(at):
    claim = "y != 0.5" if at == "0" else "y == 1"
    body = proved(f"x == {at} -> {claim}", SIGMOID, "refuted")
    witness = body["evidence"][0]["counterexample"]
    bare = {"counterexample": {"input": witness["input"]}}
    expect(check(body, evidence=bare), "undecided", "at the precision limit")
    moved = {"counterexample": witness | {"input": ["1e-300"]}}
    assert check(body, evidence=moved).verdict == "rejected"


def test_a_stand_in_for_the_sigmoid_is_another_statement():
    body = json.loads((ROOT / "certs" / "and_gate_piecewise.json").read_text())
    digest = check(body).statement_sha256
    (layer,) = body["statement"]["network"]["layers"]
    layer["points"][0][0] = "-9"
    expect(check(body, expect_statements=[digest]), "rejected", "the statement has the SHA-256")
    layer["activation"] = "sigmoid"
    expect(check(body), "error", "unknown field 'points'")
    del layer["points"]
    assert check(body).verdict == "rejected"


@pytest.mark.parametrize(
    ("states", "reason"),
    [
        ("y >= 0\ny >= 1", "expected one constraint"),
        ("assume y >= 0", "expected one constraint"),
        ("# y >= 0", "expected one constraint"),
        ("у >= 0", "ASCII"),
        ("y >= ٠", "expected a number"),
        ("y >= 1_0", "is not a number"),
        ("y >= -1e999999999", "over the limit"),
        ("a\u202eb: y >= 0", "expected an operator"),
    ],
)
def test_claims_that_could_mislead(states, reason):
    expect(check(proved("y >= 0"), states), "error", reason)


def test_the_theorem_is_printed_from_what_was_parsed():
    report = check(proved("y >= 0"), "((y)>=0) # and y >= 5")
    assert report.claims[0].statement == "For every real input, y >= 0"


def test_a_constraint_cannot_hide_among_the_definitions():
    body = proved("y >= 0")
    body["statement"]["contract"].append("y >= 5")
    expect(check(body), "error", "expected one line, no constraint")


def test_a_statement_has_one_network_and_one_spec():
    body, pin = proved("y >= 0"), {"path": "c.spec", "sha256": "0" * 64}
    body["statement"]["network"]["onnx"] = pin
    expect(check(body), "error", "unknown field 'onnx'")
    del body["statement"]["network"]["onnx"], body["statement"]["contract"]
    expect(check(body), "error", "unknown value 'constraint'")


def test_claims_cannot_trade_branches(monkeypatch):
    monkeypatch.setattr(problems, "_TINY_WEIGHTS", -1)
    body = proved("assume abs(x) <= 1\ny <= 1.5\ny >= -0.5")
    first, second = body["evidence"]
    start, stop = first["branches"]
    for span, reason in (([stop, start], "without a leaf"), ([start, start], "without a leaf")):
        body["evidence"] = [first | {"branches": span}, second]
        expect(check(body), "rejected", reason)
    body["evidence"] = [first, first]
    body["statement"]["claims"][1]["states"] = "y <= 0.5"
    assert [claim.verdict for claim in check(body).claims] == ["proved", "rejected"]


def test_logits_are_not_taken_for_probabilities():
    softmax = [Layer([[1], [0], [0]], [5, 5, 5], "softmax")]
    body = proved("x >= 0 -> p[0] >= p[1]", softmax, outputs="p[3]")
    for false in (
        "x >= 0 -> p[0] >= p[1] + 0.01",
        "x >= 0 -> p[0] >= 1",
        "x >= 0 -> p[0] >= 2 * p[1]",
    ):
        assert check(body, false).verdict == "rejected"
