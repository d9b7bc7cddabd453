"""Claims in float32, from the search to forgeries of them."""

import json
from fractions import Fraction

import numpy as np
import pytest

import nncert
from networks import Sketch, runtime
from nncert.cli import main
from nncheck.formats.files import read_file
from support import ROOT, expect

EXAMPLE = ROOT / "examples" / "float32"
NETWORK = EXAMPLE / "network.onnx"
DIGITS = ROOT / "weights" / "digits" / "network.onnx"
SEVEN = {"images": [ROOT / "examples" / "digits" / "seven.png"], "labels": [7]}

pytestmark = pytest.mark.usefixtures("in_scratch")


def query(tmp_path, *facts, inputs=1, kind="float32"):
    head = f"(declare-network f (declare-input X {kind} [{inputs}]) (declare-output Y {kind} [1]))"
    lines = ["(vnnlib-version <2.0>)", head, *(f"(assert {fact})" for fact in facts)]
    (tmp_path / "q.vnnlib").write_text("\n".join(lines))
    return tmp_path / "q.vnnlib"


def changed(path, change):
    body = json.loads(path.read_text())
    change(body)
    path.write_text(json.dumps(body))
    return nncert.check(path)


def test_safe_over_the_reals_and_unsafe_in_onnxruntime(capsys):
    assert runtime(NETWORK.read_bytes(), np.ones(1, np.float32)) == 0
    assert nncert.verify(EXAMPLE / "real.vnnlib", NETWORK).word == "unsat"
    assert main(["verify", str(EXAMPLE / "float32.vnnlib"), "--network", str(NETWORK)]) == 0
    word, declared, value, *_ = capsys.readouterr().out.splitlines()
    assert (word, declared) == ("sat", "X float32 [1]")
    assert runtime(NETWORK.read_bytes(), np.array([value], np.float32)) < 0.5


def test_a_real_proof_is_no_float32_proof(tmp_path):
    path, facts = tmp_path / "v1.vnnlib", "(assert (<= 1 X_0 3)) (assert (< Y_0 0.5))"
    path.write_text(f"(declare-const X_0 Real) (declare-const Y_0 Real) {facts}")
    real = nncert.verify(path, NETWORK, "c.json").report
    forged = changed(tmp_path / "c.json", lambda b: b["statement"].update(arithmetic="float32"))
    expect(forged, "rejected", "which is no contradiction")
    assert forged.statement_sha256 != real.statement_sha256
    assert nncert.verify(path, NETWORK, float32=True).word == "sat"


@pytest.mark.parametrize("kind", ["real", "float32"])
def test_the_query_type_is_the_arithmetic(tmp_path, kind):
    nncert.verify(EXAMPLE / f"{kind}.vnnlib", NETWORK, "c.json")

    def flip(body):
        if not body["statement"].pop("arithmetic", None):
            body["statement"]["arithmetic"] = "float32"

    expect(changed(tmp_path / "c.json", flip), "error", f"it is typed {kind}")


@pytest.fixture
def three(tmp_path):
    g = Sketch([3])
    g("MatMul", "x", np.ones([3, 1]))
    return g.save(tmp_path / "sum.onnx")


def test_a_violation_in_some_orders_only_is_undecided(tmp_path, three):
    fixed = ["(== X[0] 33554432)", "(== X[1] 1)", "(== X[2] -33554432)"]
    assert nncert.verify(query(tmp_path, *fixed, "(< Y[0] 0.5)", inputs=3), three).word == "unknown"
    assert nncert.verify(query(tmp_path, *fixed, "(< Y[0] -20)", inputs=3), three).word == "unsat"
    nncert.verify(query(tmp_path, *fixed, "(< Y[0] 20)", inputs=3), three, "c.json")
    expect(nncert.check("c.json"), "refuted")
    pin = read_file(query(tmp_path, *fixed, "(> Y[0] 0.5)", inputs=3), 999).sha256
    report = changed(
        tmp_path / "c.json", lambda b: b["statement"]["network"]["query"].update(sha256=pin)
    )
    expect(report, "undecided", "within the errors of float32")


@pytest.mark.parametrize(("bound", "key"), [("-1", "point"), ("9", "counterexample")])
def test_points_must_be_float32(tmp_path, three, bound, key):
    box = [f"(<= 0 X[{i}] 1)" for i in range(3)]
    nncert.verify(query(tmp_path, *box, f"(< Y[0] {bound})", inputs=3), three, "c.json")
    report = changed(tmp_path / "c.json", lambda b: b["evidence"][0][key].__setitem__(1, "0.1"))
    expect(report, "rejected", "its input 1 is not a float32 number")


def test_an_overflow_is_never_proved_away(tmp_path):
    g = Sketch([1])
    g("Div", g("Mul", "x", 2.0**100), 2.0**100)
    network, facts = g.save(tmp_path / "n.onnx"), ["(<= 0 X[0] 1e9)", "(> Y[0] 2e9)"]
    assert runtime(network.read_bytes(), np.array([1e9], np.float32)) == np.inf
    assert nncert.verify(query(tmp_path, *facts, kind="real"), network).word == "unsat"
    assert nncert.verify(query(tmp_path, *facts), network, timeout=20).word == "unknown"
    assert nncert.verify(query(tmp_path, "(< X[0] 0)", "(> Y[0] 1)"), network).word == "unknown"


def test_a_region_without_float32_points_is_refused(tmp_path):
    with pytest.raises(nncert.BadInput, match="X_0 has no float32 value"):
        nncert.verify(query(tmp_path, "(== X[0] 0.1)", "(< Y[0] 0)"), NETWORK)
    with pytest.raises(nncert.BadInput, match="pixel 1 has no float32 value"):
        nncert.robust(DIGITS, "c.json", epsilon=0, float32=True, **SEVEN)


def test_what_is_not_offered_in_float32(tmp_path):
    gate, g = ROOT / "examples" / "and_gate", Sketch([2])
    g("Softmax", "x")
    pair = tmp_path / "pair.vnnlib"
    pair.write_text(query(tmp_path, "(< Y[0] 0)", inputs=2).read_text().replace("[1])", "[2])"))
    for spec, network, options, reason in [
        (gate / "fuzzy.spec", gate / "network.toml", {"float32": True}, "contracts are about real"),
        (query(tmp_path, "(< Y[0] 0)", inputs=2), gate / "network.toml", {}, "needs an ONNX file"),
        (pair, g.save(tmp_path / "n.onnx"), {}, "the accuracy of a float32 softmax"),
        (EXAMPLE / "float32.vnnlib", NETWORK, {"cross_check": ["z3"]}, "about real arithmetic"),
    ]:
        with pytest.raises(nncert.BadInput, match=reason):
            nncert.verify(spec, network, **options)


def test_branching_in_float32():
    spec = ROOT / "weights" / "digits" / "stroke.vnnlib"
    assert nncert.verify(spec, DIGITS, float32=True).word == "unsat"


def test_images_in_float32(tmp_path):
    def margin(**options):
        report = nncert.robust(DIGITS, "c.json", epsilon="0.05", **SEVEN, **options).report
        return Fraction(expect(report, "proved")["min_margin"])

    same = {"mean": [0], "std": [1]}
    assert margin() - 1e-2 < margin(float32=True, **same) < margin(float32=True) < margin()
    found = nncert.robust(DIGITS, "c.json", max_radius=True, float32=True, timeout=4, **SEVEN)
    assert Fraction(expect(found.report, "proved", "beyond epsilon")["min_radius"]) > 0.05
    assert (
        nncert.robust(DIGITS, "c.json", epsilon="0.3", float32=True, **SEVEN)
        .searches[0]
        .fools_float32
    )
    report = changed(
        tmp_path / "c.json", lambda b: b["evidence"][0]["counterexample"].__setitem__(0, "0.1")
    )
    expect(report, "rejected", "its input 0 is not a float32 number")


def test_a_margin_that_float32_eats_is_not_proved(tmp_path):
    g = Sketch([1, 2])
    g("Add", "x", [2.0**25, 2.0**25])
    job = {"images": [np.array([1.0, 0.5])], "labels": [0], "epsilon": "0.1", "timeout": 2}
    assert nncert.robust(g.save(tmp_path / "n.onnx"), "c.json", **job).report.verdict == "proved"
    report = changed(tmp_path / "c.json", lambda b: b["statement"].update(arithmetic="float32"))
    expect(report, "undecided")
    assert nncert.robust("n.onnx", "c.json", float32=True, **job).report.verdict == "refuted"
