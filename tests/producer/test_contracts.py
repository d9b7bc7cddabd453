import json
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch

import nncert
from nncert import Contract, Layer
from nncert.cli import main
from nncert.search import problems
from nncert.testing import assert_proved
from support import ROOT

pytestmark = pytest.mark.usefixtures("in_scratch")
EXAMPLES = ROOT / "examples"
GATE = EXAMPLES / "and_gate"
COMMITTED = {
    "and_gate": ("and_gate/fuzzy.spec", "and_gate/network.toml"),
    "refuted/and_gate_exact": ("and_gate/exact.spec", "and_gate/network.toml"),
    "and_gate_piecewise": ("and_gate/exact.spec", "and_gate/piecewise.toml"),
    "xor": ("xor/xor.spec", "xor/network.toml"),
    "tanh": ("tanh/controller.spec", "tanh/network.toml"),
    "softmax": ("softmax/steering.spec", "softmax/network.toml"),
}


def spec(text):
    Path("c.spec").write_text(text)
    return "c.spec"


def verdicts(answer):
    return [claim.verdict for claim in answer.report.claims]


@pytest.mark.parametrize("name", COMMITTED)
def test_the_examples_are_what_the_committed_certificates_state(name):
    answer = nncert.verify(*(EXAMPLES / path for path in COMMITTED[name]))
    assert set(verdicts(answer)) == {"refuted" if "refuted" in name else "proved"}
    committed = nncert.check(ROOT / "certs" / f"{name}.json")
    assert committed.statement_sha256 == answer.report.statement_sha256


def test_a_small_contract_does_not_load_torch():
    files = f"{str(GATE / 'fuzzy.spec')!r}, {str(GATE / 'network.toml')!r}"
    code = f"import sys, nncert; print(nncert.verify({files}).word, 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "proved False\n"


def test_python_and_text_give_one_statement():
    contract = Contract()
    a, b, y = contract.input("a"), contract.input("b"), contract.output("y")
    tolerance = contract.constant("tolerance", 0.2)

    @contract.define
    def truthy(x):
        return abs(1 - x) <= tolerance

    @contract.define
    def falsy(x):
        return abs(x) <= tolerance

    for x in (a, b):
        contract.assume(truthy(x) | falsy(x))
    contract.require("both_on", (truthy(a) & truthy(b)).implies(truthy(y)))
    contract.require("one_off", (falsy(a) | falsy(b)).implies(falsy(y)))
    answer = assert_proved(contract, [Layer(np.array([[50.0, 50.0]]), ["-150/2"], "sigmoid")])
    committed = nncert.check(ROOT / "certs" / "and_gate.json")
    assert answer.report.statement_sha256 == committed.statement_sha256


def test_python_keeps_its_grouping_and_its_exact_numbers():
    contract = Contract()
    x, y = contract.input("x", 2), contract.output("y")
    assert str(1 - (y - 2) * Fraction(-1, 3) / 0.1) == "1 - (y - 2) * (-1 / 3) / 0.1"
    assert str(nncert.total(np.array([1, 2]) * x) >= -(y + 1)) == "sum([1, 2] * x) >= -(y + 1)"
    assert str(nncert.any_of(~(v > 0) for v in x) & (y == 1)) == (
        "(not x[0] > 0 or not x[1] > 0) and y == 1"
    )


def test_iteration_leaves_out_no_element():
    contract = Contract()
    x, y = contract.input("x", 3), contract.output("y")
    assert len(list(contract.constant("both", [x, 5 * x, y]))) == 7
    assert len(list(abs(y - np.float64(0.5)) + x)) == len(list(y * np.ones(3))) == 3
    with pytest.raises(TypeError, match="is not known here"):
        contract.define(small)


def small(v):
    return nncert.all_of(t <= 1 for t in abs(v - np.float64(0.5)))


def test_python_refuses_what_it_would_misread():
    contract = Contract()
    x, y = contract.input("x"), contract.output("y")
    for misread in (lambda: 0 <= x <= 1, lambda: x > 0 and y > 0, lambda: max(x, y)):
        with pytest.raises(TypeError, match="no truth value"):
            misread()
    with pytest.raises(TypeError, match="expected a condition"):
        contract.require("c", True)
    with pytest.raises(nncert.BadInput, match="is not a name"):
        contract.require("c: y > 0 or", y > 1)
    outer = x

    def near(x):
        return abs(x - outer) <= 1

    with pytest.raises(nncert.BadInput, match="hides the name x"):
        contract.define(near)


def test_the_helper_shows_the_counterexample():
    with pytest.raises(AssertionError) as caught:
        assert_proved(GATE / "exact.spec", GATE / "network.toml")
    assert "refuted: both_on" in str(caught.value)
    assert "a = 1, b = 1 gives y ~ 0.999999999986112" in str(caught.value)
    with pytest.raises(AssertionError, match="undecided"):
        assert_proved(GATE / "fuzzy.spec", GATE / "network.toml", timeout=1e-9)


def test_the_command(capsys):
    arguments = ["verify", str(GATE / "exact.spec"), "--network", str(GATE / "network.toml")]
    assert main([*arguments, "-o", "c.json"]) == 0
    assert capsys.readouterr().out.startswith("REFUTED  c.json\n")
    assert nncert.check("c.json").exit_status == 3
    assert [main([*arguments, "--expect", word]) for word in ("proved", "refuted")] == [1, 0]
    capsys.readouterr()
    main([*arguments, "--json"])
    assert json.loads(capsys.readouterr().out)["claims"][0]["inputs"] == {"a": "1", "b": "1"}


def test_an_input_is_never_overwritten():
    path = spec((GATE / "fuzzy.spec").read_text())
    with pytest.raises(nncert.BadInput, match="it is an input"):
        nncert.verify(path, GATE / "network.toml", path)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("assume a > 1\nassume a < 1\ny > 2", "line 4, column 8: no input meets the assumptions"),
        ("assume a > 1 and a <= 1\nexists y > 0", "no input meets the assumptions"),
        ("y > 0\nn: y >= 1 -> a > 0", "line 4, column 4: no input meets this premise"),
        ("assume a >= 0\n(a > 1 -> y > 0) and (a < 0 -> y > 0)", "column 23: no input within"),
        ("assume a > 1 and a < 0\nb > 0 -> y > 0", "no input within the assumptions"),
    ],
)
def test_an_empty_premise_is_an_error(lines, cause):
    with pytest.raises(nncert.BadInput, match=cause):
        nncert.verify(spec(f"inputs a, b\noutputs y\n{lines}"), GATE / "network.toml", "c.json")
    assert not Path("c.json").exists()
    with pytest.raises(nncert.BadInput, match=cause):
        nncert.export("c.spec", "q.vnnlib", network=GATE / "network.toml")


def test_what_is_exactly_true_of_smooth_functions():
    text = """inputs x
    outputs y
    -1 < y < 1
    x > 0 -> 0 < y <= x
    y == 0 -> x == 0
    x >= 3 -> y >= 0.995054753
    x >= 3 -> y >= 0.995054754
    exists y > 1 - 1e-30
    exists y >= 1
    """
    answer = nncert.verify(spec(text), [Layer([[1]], activation="tanh")], timeout=60)
    assert verdicts(answer) == ["proved"] * 4 + ["refuted", "proved", "refuted"]


@pytest.mark.parametrize("tiny", [10**6, -1], ids=["cells", "branching"])
def test_the_softmax_bound_is_sharp(tiny, monkeypatch):
    """At its largest p[0] is e / (e + 1/e + 1) = 0.66524."""
    monkeypatch.setattr(problems, "_TINY_WEIGHTS", tiny)
    text = "inputs x\noutputs p[3]\nassume abs(x) <= 1\np[0] <= 0.6653\np[0] <= 0.6652\nsum(p) == 1"
    answer = nncert.verify(spec(text), [Layer([[1], [-1], [0]], activation="softmax")], timeout=60)
    assert verdicts(answer) == ["proved", "refuted", "proved"]


def test_a_module_with_many_inputs_goes_to_branch_and_bound():
    torch.manual_seed(0)
    parts = torch.nn.Linear(20, 30), torch.nn.ReLU(), torch.nn.Linear(30, 4), torch.nn.Softmax(-1)
    module, contract = torch.nn.Sequential(*parts), Contract()
    x, p = contract.input("x", 20), contract.output("p", 4)
    share, best = module(torch.zeros(20)).detach().max(0)
    contract.assume(abs(x) <= 0.01)
    contract.require("wins", nncert.argmax(p) == int(best))
    contract.require("steady", abs(p[int(best)] - float(share)) <= 0.01)
    contract.require("sum", (nncert.total(abs(x)) <= 0.1).implies(nncert.maximum(p) <= 0.6))
    contract.require("frozen", abs(p[int(best)] - float(share)) <= 1e-4)
    contract.exists("sure", p[0] > 0.9)
    answer = nncert.verify(contract, module, "out/c.json", timeout=120)
    assert verdicts(answer) == ["proved"] * 3 + ["refuted"] * 2
    assert {path.name for path in Path("out").iterdir()} == {"c.json", "c.msgpack", "c.onnx"}
    assert nncert.check("out/c.json").claims == answer.report.claims


def test_a_query_about_a_written_softmax_network():
    declared = "".join(f"(declare-const {name} Real)" for name in ("X_0", "Y_0", "Y_1"))
    network = [Layer([[1], [0]], activation="softmax")]
    for bound, word in (("0.7311", "unsat"), ("0.7310", "sat")):
        path = spec(f"{declared} (assert (<= 0 X_0 1)) (assert (>= Y_0 {bound}))")
        assert (answer := nncert.verify(path, network)).word == word
    assert Fraction("0.7310") <= answer.values[1][0] < Fraction("0.7311")


@pytest.mark.parametrize("inputs", [2, 20], ids=["input splits", "neuron splits"])
def test_a_saturated_output_of_a_larger_network_meets_its_limit_exactly(inputs):
    random = np.random.default_rng(0)
    first, second, last = (
        random.normal(size=s).round(2) for s in [(30, inputs), (30, 30), (1, 30)]
    )
    network = [
        Layer(first, random.normal(size=30).round(2), "relu"),
        Layer(second, activation="relu"),
        Layer(last, activation="piecewise_linear", points=[(-1, -1), (1, 1)]),
    ]
    text = f"inputs x[{inputs}]\noutputs y\nassume abs(x) <= 1\nabs(y) <= 1\nabs(y) < 1"
    assert verdicts(nncert.verify(spec(text), network, timeout=60)) == ["proved", "refuted"]
