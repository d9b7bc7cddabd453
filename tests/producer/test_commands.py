import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import nncert
from nncert import outputs
from nncert.circuits.files import load_circuit
from nncert.claims.searches import SEARCHES
from nncert.cli import main
from nncert.models.folder import load_model, save_model
from nncert.search.survey import Survey
from support import ROOT, expect, table_model

MODEL = str(ROOT / "weights" / "small")
PROVE = ["prove", MODEL, "--task", "quote_close", "-o", "cert.json"]

pytestmark = pytest.mark.usefixtures("in_scratch")


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_the_demo_proves_four_claims_for_each_task(capsys):
    assert main(["demo", "-o", "new/demo", "--seed", "2"]) == 0
    assert "PROVED  new/demo/quote_close.json" in capsys.readouterr().out
    for task in ("quote_close", "bracket_type"):
        report = nncert.check(f"new/demo/{task}.json")
        assert [claim.verdict for claim in report.claims] == ["proved"] * 4
        assert "-> logits;" in Path(f"new/demo/circuits/{task}.dot").read_text()


def test_the_same_inputs_give_the_same_bytes():
    def run():
        assert main(["train", "small", "--steps", "20", "-o", "m"]) == 0
        assert main(["extract", "m", "--task", "bracket_type", "-o", "c.json"]) == 0
        main(["prove", "m", "--task", "bracket_type", "--circuit", "c.json", "-o", "cert.json"])
        return files()

    first = run()
    assert Path("cert.json") in first
    assert run() == first


def test_an_extracted_circuit_is_faithful_and_has_no_spare_edge():
    extraction = nncert.extract(MODEL, "bracket_type", "c.json")
    assert load_circuit("c.json", load_model(MODEL)) == extraction.best.circuit
    claims = ["faithfulness", "edge_necessity"]
    proof = nncert.prove(MODEL, "bracket_type", "cert.json", circuit="c.json", claims=claims)
    expect(proof.report, "proved")


def test_a_spare_edge_is_named():
    circuit = json.loads((ROOT / "certs" / "quote_close.json").read_text())["statement"]["circuit"]
    circuit["edges"].append({"source": "mlp_0", "target": "mlp_1"})
    Path("c.json").write_text(json.dumps(circuit))
    claims = ["edge_necessity", "minimality"]
    report = nncert.prove(MODEL, "quote_close", "cert.json", circuit="c.json", claims=claims).report
    assert report.claims[0].figures == {"redundant_edge": "mlp_0 -> mlp_1"}
    assert report.claims[1].verdict == "refuted"


def test_an_untrained_model_is_refuted_by_witnesses():
    nncert.train("small", "m", steps=3)
    claims = ["--claims", "equivalence, invariance"]
    assert main(["prove", "m", "--task", "bracket_type", *claims, "-o", "cert.json"]) == 3
    assert all(e["counterexamples"] for e in json.loads(Path("cert.json").read_text())["evidence"])


def test_a_task_and_recipe_of_the_users_own():
    example = ROOT / "examples" / "majority"
    assert main(["train", str(example / "recipe.toml"), "-o", "m"]) == 0
    claims = ["--claims", "equivalence,invariance,robustness"]
    assert main(["prove", "m", "--task", str(example / "task.toml"), *claims, "-o", "c.json"]) == 0


def test_a_task_saved_on_windows_states_the_same():
    text = (ROOT / "producer" / "nncert" / "tasks" / "quote_close.toml").read_text()
    Path("t.toml").write_bytes(text.replace("\n", " \r\n").encode("utf-8-sig"))
    saved, clean = (nncert.prove(MODEL, t, "cert.json").report for t in ("t.toml", "quote_close"))
    assert saved.statement_sha256 == clean.statement_sha256


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ([*PROVE, "--claims", "safety"], "unknown value 'safety'"),
        ([*PROVE, "--claims", ""], "there is no claim"),
        ([*PROVE, "--claims", "minimality"], "a claim about a circuit"),
        ([*PROVE, "--epsilon", "-1"], "must not be negative"),
        ([*PROVE, "--epsilon", "nan"], "is not a number"),
        ([*PROVE, "--circuit", "missing.json"], "No such file"),
        ([*PROVE, "--circuit", "junk"], "not valid JSON"),
        ([*PROVE, "--task", "junk"], "not valid TOML"),
        ([*PROVE, "--task", "nothing"], "no built-in task"),
        ([*PROVE, "--device", "tpu"], "unknown device"),
        ([*PROVE, "--jobs", "0"], "outside the limits"),
        ([*PROVE, "-o", "."], "it is a folder"),
        ([*PROVE, "-o", "junk/cert.json"], "cannot write"),
        ([*PROVE, "-o", f"{MODEL}/model.json"], "it is an input"),
        (["prove", ".", "--task", "quote_close", "-o", "x"], "not a model folder"),
        (["prove", MODEL], "Missing option"),
        (["import", "junk", "-o", "m"], "junk"),
        (["train", "small", "-o", "junk"], "it is a file"),
        (["train", "small", "--steps", "-1", "-o", "m"], "steps: -1 is outside"),
        (["extract", MODEL, "--task", "quote_close", "-o", "c.dot"], "name the JSON file"),
        (["nonsense"], "No such command"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(arguments, reason, capsys):
    Path("junk").write_text("= junk")
    before = files()
    assert main(arguments) == 2
    error = capsys.readouterr().err
    assert reason in error
    assert error.count("\n") == 1
    assert files() == before


def test_wrong_evidence_is_never_written(monkeypatch):
    Path("cert.json").write_text("older")
    monkeypatch.setitem(SEARCHES, "equivalence", lambda _: {"counterexamples": [[1]]})
    assert main(PROVE) == 1
    assert files() == {Path("cert.json"): b"older"}


def test_an_interrupted_write_keeps_the_older_files(monkeypatch):
    nncert.train("small", "m", steps=0)
    before = files()
    monkeypatch.setattr(outputs.os, "fsync", lambda _: signal.raise_signal(signal.SIGTERM))
    assert main(["train", "small", "--steps", "1", "-o", "m"]) == 130
    assert files() == before


def test_an_interrupt_between_two_files_waits_for_both(monkeypatch):
    replace = Path.replace

    def interrupted(source, target):
        signal.raise_signal(signal.SIGINT)
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    try:
        assert main(["train", "small", "--steps", "0", "-o", "m"]) == 130
    finally:
        signal.signal(signal.SIGINT, before)
    assert sorted(path.name for path in files()) == ["model.json", "model.safetensors"]


def test_help_loads_no_heavy_library():
    script = "import sys, nncert.cli; nncert.cli.main(['--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "Usage: nncert" in loaded
    assert not {"torch", "z3", "numpy"} & set(loaded.split())


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--claims", "accuracy"], 0, "On exactly 64 of the 128"),
        (["--at-least", "60"], 0, "On at least 60 of"),
        (["--at-least", "65"], 3, "On at least 65 of"),
        (["--at-most", "64"], 0, "On at most 64 of"),
        (["--at-most", "63"], 3, "On at most 63 of"),
    ],
)
def test_accuracy_of_a_constant_circuit(options, status, words, capsys):
    Path("c.json").write_text('{"edges": [{"source": "emb", "target": "mlp_0"}]}')
    assert main([*PROVE, "--circuit", "c.json", *options]) == status
    assert words in capsys.readouterr().out


def test_a_float_miscount_is_corrected(monkeypatch):
    monkeypatch.setattr(Survey, "count_right", lambda _: 5)
    report = nncert.prove(MODEL, "quote_close", "cert.json", claims=["accuracy"]).report
    assert (report.verdict, report.claims[0].statement[:14]) == ("proved", "On exactly 128")


def test_float32_differences_are_reported(capsys):
    save_model(table_model([[1, 0], [1, 1 + 2**-40]], [[1, 0], [0, 1]]), "m")
    reference = "reference = 'x = 0\\nfor t in tokens: x = t\\nreturn x'".replace("'", '"')
    Path("t.toml").write_text(f"candidates = [0, 1]\ndomain.inputs = [[0], [1]]\n{reference}")
    assert main(["prove", "m", "--task", "t.toml", "-o", "cert.json"]) == 0
    assert (
        "(evidence, not proof): decisions that differ: 1, first on (1)" in capsys.readouterr().out
    )


def test_the_dyck_recipe_and_every_claim_on_it():
    assert nncert.train("dyck:6", "m").margin > 2
    nncert.extract("m", "dyck:6", "c.json")
    about_programs = ("load_bearing", "programs_only", "local_edit")
    claims = [kind for kind in SEARCHES if kind not in ("minimality", *about_programs)]
    report = nncert.prove(
        "m", "dyck:6", "x.json", circuit="c.json", claims=claims, epsilon=1e-5
    ).report
    expect(report, "proved")


def test_probes_find_depth_after_attention_and_not_in_the_control(capsys):
    assert (
        main(["probe", str(ROOT / "weights" / "dyck10"), "--task", "dyck:10", "-o", "p.json"]) == 0
    )
    probes = {(p["register"], p["site"]): p for p in json.loads(Path("p.json").read_text())}
    assert probes["depth", "emb"]["r2"] < 0.3
    assert probes["depth", "mlp_1"]["r2"] > 0.5
    assert probes["depth", "mlp_1"]["control_r2"] < 0.1
    assert "violations" in capsys.readouterr().out
