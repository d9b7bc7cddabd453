import csv
import gzip
import json
import os
import random
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import msgpack
import pytest

import nncert
from networks import Sketch, random_classifier
from nncert.certificates import pin
from nncert.cli import main
from nncert.search import problems
from nncheck.formats.files import read_file
from support import DATA, ROOT, expect, needs_data

pytestmark = pytest.mark.usefixtures("in_scratch")
TRAPS = ROOT / "tests" / "traps"
WORDS = {"proved": "unsat", "refuted": "sat"}


def rows(folder):
    return list(csv.reader((folder / "instances.csv").read_text().splitlines()))


@pytest.mark.parametrize("branching", [False, True], ids=["exact", "branching"])
@pytest.mark.parametrize(("network", "spec", "limit", "expected"), rows(TRAPS))
def test_traps(network, spec, limit, expected, branching, capsys, monkeypatch):
    if branching:
        monkeypatch.setattr(problems, "_TINY_WEIGHTS", -1)
    status = main(
        [
            "verify",
            str(TRAPS / spec),
            "--network",
            str(TRAPS / network),
            "--timeout",
            limit,
            "-o",
            "c.json",
        ]
    )
    if expected == "error":
        assert (status, capsys.readouterr().out) == (2, "")
    else:
        assert (status, capsys.readouterr().out.split()[0]) == (0, WORDS[expected])
        assert nncert.check("c.json").verdict == expected


def write_query(centre, radius, outputs, unsafe):
    lines = [f"(declare-const Y_{j} Real)" for j in range(outputs)]
    for i, x in enumerate(centre):
        lines.append(
            f"(declare-const X_{i} Real) (assert (<= {x - radius:.6f} X_{i} {x + radius:.6f}))"
        )
    Path("q.vnnlib").write_text("\n".join([*lines, f"(assert {unsafe})"]))
    return "q.vnnlib"


def dense(inputs, seed, activation="Relu"):
    g = Sketch([1, inputs], seed=seed)
    x = g(activation, g("Gemm", "x", g.floats(inputs, 6), g.floats(6)))
    g("Gemm", g(activation, g("Gemm", x, g.floats(6, 5), g.floats(5))), g.floats(5, 2))
    return g.save(Path("n.onnx"))


@pytest.mark.parametrize("inputs", [2, 17], ids=["input splits", "neuron splits"])
@pytest.mark.parametrize("seed", range(3))
def test_branching_agrees_with_the_exact_search_near_the_boundary(inputs, seed, monkeypatch):
    network, lower, upper, leaves = dense(inputs, seed), -64.0, 64.0, 0
    for _ in range(11):
        middle = (lower + upper) / 2
        unsafe = f"(or (and (>= Y_0 {middle}) (<= (+ Y_1 X_0 X_1) 99)) (>= Y_1 999))"
        spec, answers = write_query([0] * inputs, 2 / inputs, 2, unsafe), []
        for tiny in (10**6, -1):
            monkeypatch.setattr(problems, "_TINY_WEIGHTS", tiny)
            answers.append(nncert.verify(spec, network, timeout=60))
        assert answers[0].word == answers[1].word in ("sat", "unsat")
        leaves = max(leaves, answers[1].report.claims[0].figures.get("leaves", 0))
        lower, upper = (middle, upper) if answers[0].word == "sat" else (lower, middle)
    assert -64 < lower < upper < 64
    assert leaves >= 2


@pytest.mark.parametrize("activation", ["Sigmoid", "Tanh", "Softplus"])
def test_cells_and_input_splits_agree_on_smooth_networks(activation, monkeypatch):
    network, lower, upper = dense(2, 0, activation), -16.0, 16.0
    for _ in range(8):
        middle, words = (lower + upper) / 2, set()
        for tiny in (10**6, -1):
            monkeypatch.setattr(problems, "_TINY_WEIGHTS", tiny)
            spec = write_query([0, 0], 2, 2, f"(>= Y_0 {middle})")
            words.add(nncert.verify(spec, network, timeout=60).word)
        (word,) = words
        assert word in ("sat", "unsat")
        lower, upper = (middle, upper) if word == "sat" else (lower, middle)
    assert -16 < lower < upper < 16


def test_many_disjunctions_are_not_multiplied_out():
    easy = " ".join(f"(or (>= Y_0 -{k}99) (>= Y_1 -{k}99))" for k in range(1, 41))
    spec = write_query([0.5] * 32, 0.01, 3, f"(and {easy} (or (>= Y_0 999) (>= Y_1 999)))")
    answer = nncert.verify(spec, random_classifier(0).save(Path("n.onnx")), timeout=60)
    assert (answer.word, answer.report.claims[0].figures["leaves"]) == ("unsat", 2)


def test_output_and_result_file_from_gzipped_files(capsys):
    for name in ("abs.onnx", "touch_closed.vnnlib"):
        Path(f"{name}.gz").write_bytes(gzip.compress((TRAPS / name).read_bytes()))
    main(["verify", "touch_closed.vnnlib.gz", "--network", "N=abs.onnx.gz", "--result", "r.txt"])
    word, inputs, x, outputs, y = capsys.readouterr().out.splitlines()
    assert (word, inputs, abs(Fraction(x)), outputs, y) == (
        "sat",
        "X real [1]",
        1,
        "Y real [1]",
        "1.0",
    )
    assert Path("r.txt").read_text() == f"sat\n((X_0 {x})\n (Y_0 1.0))\n"
    assert not list(Path().glob("*.json"))


def test_a_time_out_writes_no_certificate(capsys):
    spec, network = str(TRAPS / "near_miss.vnnlib"), str(TRAPS / "abs.onnx")
    assert main(["verify", spec, "--network", network, "--timeout", "1e-9", "-o", "c.json"]) == 0
    assert capsys.readouterr().out == "timed-out\n"
    assert not Path("c.json").exists()


def test_the_name_of_the_network_must_match():
    with pytest.raises(nncert.BadInput, match="its network is 'f', not 'g'"):
        nncert.verify(TRAPS / "version_2.vnnlib", TRAPS / "abs.onnx", name="g")


def test_what_the_standard_asks_a_solver(capsys):
    for arguments in (
        ["--name"],
        ["supports", "--vnnlib-versions"],
        ["supports", "--onnx-element-types"],
    ):
        assert main(arguments) == 0
    assert capsys.readouterr().out.split() == ["nncert", "1.0", "2.0", "real", "float32"]
    assert main(["supports", "--everything"]) == 2


def test_the_competition_script():
    script = ROOT / "examples" / "vnncomp" / "run_instance.sh"
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    arguments = ["v1", "test", TRAPS / "abs.onnx", TRAPS / "near_miss.vnnlib", "r.txt", "60"]
    subprocess.run([script, *arguments], check=True, capture_output=True, env=os.environ | path)
    assert Path("r.txt").read_text() == "unsat\n"


@needs_data
def test_the_competitions_test_suite():
    folder = DATA / "vnncomp" / "test"
    for network, spec, _, expected in rows(folder):
        assert nncert.verify(folder / spec, folder / network).word == WORDS[expected]


def mutated(value, draw):
    if isinstance(value, dict):
        return {
            k: v if k in ("layer", "split", "sizes") else mutated(v, draw) for k, v in value.items()
        }
    if isinstance(value, list):
        return [mutated(entry, draw) for entry in value]
    if isinstance(value, bytes):
        return bytes(draw.randint(0, 128) if draw.random() < 0.1 else k for k in value)
    return value + draw.randint(-99, 99) if isinstance(value, int) and value > 2**17 else value


@pytest.mark.parametrize("inputs", [2, 17])
def test_no_mutated_tree_proves_a_query_that_has_a_solution(inputs, monkeypatch):
    monkeypatch.setattr(problems, "_TINY_WEIGHTS", -1)
    network, lower, upper, draw = dense(inputs, 2), -64.0, 64.0, random.Random(0)
    for _ in range(12):
        middle = (lower + upper) / 2
        spec = write_query([0] * inputs, 2 / inputs, 2, f"(>= Y_0 {middle})")
        sat = nncert.verify(spec, network, f"{middle}.json").word == "sat"
        lower, upper = (middle, upper) if sat else (lower, middle)
    body = json.loads(Path(f"{upper}.json").read_text())
    with Path(body["bulk"]["path"]).open("rb") as stream:
        records = list(msgpack.Unpacker(stream))
    assert any("split" in record for record in records)
    spec = write_query([0] * inputs, 2 / inputs, 2, f"(>= Y_0 {lower})")
    body["statement"]["network"]["query"] = pin(read_file(spec, 10**6), "forged.json")
    for _ in range(40):
        Path("tree").write_bytes(b"".join(msgpack.packb(mutated(r, draw)) for r in records))
        body["bulk"] = pin(read_file("tree", 10**9), "forged.json")
        Path("forged.json").write_text(json.dumps(body))
        expect(nncert.check("forged.json"), "rejected", "no contradiction")
