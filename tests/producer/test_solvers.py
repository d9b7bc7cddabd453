"""Z3, cvc5 and Marabou, for real, on what we export."""

import importlib.util
from fractions import Fraction
from pathlib import Path

import pytest

import nncert
from nncert.cli import main
from nncert.models.folder import save_model
from nncert.solvers import running
from random_contracts import compare
from support import BAND, ROOT, random_model

pytestmark = pytest.mark.usefixtures("in_scratch")
needs_marabou = pytest.mark.skipif(
    not importlib.util.find_spec("maraboupy"), reason="Marabou has no build for this Python"
)
XOR, GATE, TRAPS = (
    ROOT / "examples" / "xor",
    ROOT / "examples" / "and_gate",
    ROOT / "tests" / "traps",
)
ALL = ["z3", "cvc5", "marabou"]
BOUNDED = """inputs a, b
outputs y
assume 0 <= a <= 1 and 0 <= b <= 1
holds: a + b >= 1.5 or a + b <= 0.5 -> y <= 0.6
fails: abs(a - b) >= 0.5 -> y >= 0.7
mixed: abs(y - a) + abs(y - b) <= 2.5
some: exists y > 0.9 and a > 2 * b
none: exists y < -0.1 or max(y, a) > 1.1
"""


@pytest.mark.parametrize("seed", range(40))
def test_random_contracts(seed, tmp_path):
    verdicts, _ = compare(seed, tmp_path)
    assert verdicts["nncert"] == verdicts["z3"] == verdicts["cvc5"] != "undecided"


@needs_marabou
def test_all_three_agree_on_a_contract():
    Path("c.spec").write_text(BOUNDED)
    answer = nncert.verify("c.spec", XOR / "network.toml", cross_check=ALL)
    expected = ["proved", "refuted", "proved", "proved", "refuted"]
    assert [claim.verdict for claim in answer.report.claims] == expected
    assert [opinion.says for opinion in answer.opinions] == [v for v in expected for _ in ALL]
    assert not any(opinion.disagrees for opinion in answer.opinions)


@needs_marabou
@pytest.mark.parametrize("name", ["near_miss", "touch_strict", "paired_boxes_unsafe", "version_2"])
def test_all_three_agree_on_a_query(name):
    answer = nncert.verify(TRAPS / f"{name}.vnnlib", TRAPS / "abs.onnx", cross_check=ALL)
    assert [opinion.says for opinion in answer.opinions][:2] == [answer.verdict] * 2
    assert answer.opinions[2].says in ("proved", "refuted")
    assert not answer.opinions[2].disagrees or name == "near_miss"  # it is within the tolerance


@needs_marabou
def test_a_disagreement_is_reported(capsys):
    """The only counterexamples are too close to the boundary for floats."""
    Path("c.spec").write_text(BOUNDED.partition("holds")[0] + "y <= 1 - 1e-12")
    arguments = ["verify", "c.spec", "--network", str(XOR / "network.toml"), "--expect", "refuted"]
    assert main([*arguments, "--cross-check", "z3,cvc5"]) == 0
    assert main([*arguments, "--cross-check", "marabou"]) == 1
    assert "DISAGREES  claim 1, marabou: proved (it computes in floats" in capsys.readouterr().out


def test_solvers_that_cannot_be_asked(monkeypatch):
    monkeypatch.setattr(running, "_command", lambda _: None)
    answer = nncert.verify(GATE / "fuzzy.spec", GATE / "network.toml", cross_check=ALL[1:])
    assert answer.verdict == "proved"
    assert "only state a piecewise-linear query" in answer.opinions[0].says
    assert answer.opinions[1].says == "not installed"
    with pytest.raises(nncert.BadInput, match="unknown value 'yices'"):
        nncert.verify(GATE / "fuzzy.spec", GATE / "network.toml", cross_check=["yices"])


@pytest.mark.parametrize(
    ("chosen", "word"), [("holds,mixed", "unsat"), ("holds,fails", "sat"), ("some", "sat")]
)
def test_the_export_command(chosen, word):
    Path("c.spec").write_text(BOUNDED)
    arguments = ["export", "c.spec", "--network", str(XOR / "network.toml"), "-o"]
    assert main([*arguments, "q.smt2"]) == main([*arguments, "q.txt", "--constraint", chosen]) == 2
    for name in ("q.smt2", "q.vnnlib"):
        assert main([*arguments, name, "--constraint", chosen]) == 0
    assert running.ask_z3(Path("q.smt2").read_text(), 60) == word
    assert nncert.verify("q.vnnlib", "q.onnx").word == word


def test_an_export_keeps_the_users_network():
    Path("abs.onnx").write_bytes(data := (TRAPS / "abs.onnx").read_bytes())
    Path("c.spec").write_text("inputs x\noutputs y\nabs(x) <= 1 -> y <= 2")
    assert nncert.export("c.spec", "abs.vnnlib", network="abs.onnx") == [
        "strict inequalities are tightened by 0.0001"
    ]
    Path("c.spec").write_text("inputs x\noutputs y\nabs(x) <= 1 -> y <= 2 - x")
    with pytest.raises(nncert.BadInput, match="it is an input"):
        nncert.export("c.spec", "abs.vnnlib", network="abs.onnx")
    assert Path("abs.onnx").read_bytes() == data


def test_the_argmax_of_a_softmax_is_piecewise_linear():
    folder = ROOT / "examples" / "softmax"
    files = {"source": folder / "steering.spec", "network": folder / "network.toml"}
    nncert.export(output="q.smt2", constraints=["never_wrong"], **files)
    assert running.ask_cvc5(Path("q.smt2").read_text(), 60) == "unsat"
    with pytest.raises(nncert.BadInput, match="only state a piecewise-linear query"):
        nncert.export(output="q.smt2", constraints=["confident"], **files)


@pytest.mark.parametrize("size", [0.2, 1.0])
@pytest.mark.parametrize(
    "changes", [{}, {"norm": BAND}, {"read_out": {"hidden": 3}}], ids=["linear", "band", "hidden"]
)
def test_residual_robustness_turns_where_the_certificate_says(changes, size):
    save_model(random_model(3, size, **changes), Path("model"))
    Path("t.toml").write_text(
        'candidates = [0, 1, 2]\n[domain]\ntemplates = [[1, "x"]]\nslots.x = [0, 3]'
    )
    options = {"claims": ["robustness"], "epsilon": "1e-6", "cross_check": ALL}
    proof = nncert.prove("model", "t.toml", "c.json", **options)
    assert [opinion.says for opinion in proof.opinions][:2] == ["proved"] * 2
    figures = proof.report.claims[0].figures
    for key, factor, word in (
        ("min_radius", 0.999, "unsat"),
        ("counterexample_distance", 1.001, "sat"),
    ):
        if key in figures:
            nncert.export("model", "q.smt2", task="t.toml", epsilon=Fraction(figures[key]) * factor)
            assert running.ask_z3(Path("q.smt2").read_text(), 60) == word
    assert "min_radius" in figures
