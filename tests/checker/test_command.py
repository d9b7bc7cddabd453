"""The checker as a process, and what it may depend on."""

import ast
import json
import multiprocessing
import os
import shutil
import subprocess
import sys

import pytest

from nncheck.claims.equivalence import Equivalence
from nncheck.cli import main
from support import ECHO, ROOT, Forgery, random_model

PROVED = str(ROOT / "certs" / "quote_close.json")
REFUTED = str(ROOT / "certs" / "refuted" / "undertrained.json")
WIDE = ECHO | {"domain": {"templates": [["any"] * 11], "slots": {"any": [0, 1]}}}


def test_a_copy_checks_in_isolation(tmp_path):
    for folder in ("checker", "certs", "weights"):
        shutil.copytree(ROOT / folder, tmp_path / folder)

    def run(*arguments):
        command = [sys.executable, "-I", "-S", "-O", "checker/check.py", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True).returncode

    assert run("certs/quote_close.json", "certs/bracket_type.json") == 0
    assert run("certs/refuted/undertrained.json") == 3
    forgery = Forgery.copy(tmp_path, "quote_close.json", "robustness")
    forgery.evidence[0]["radius"] = "100"
    assert run(forgery.write()) == 1


@pytest.mark.parametrize("path", sorted((ROOT / "checker").rglob("*.py")), ids=lambda p: p.name)
def test_the_checker_keeps_to_its_means(path):
    allowed = (sys.stdlib_module_names | {"nncheck"}) - {"pickle", "marshal", "ctypes"}
    for node in ast.walk(ast.parse(path.read_text())):
        assert not isinstance(node, ast.Assert)
        if isinstance(node, ast.Import):
            assert {alias.name.split(".")[0] for alias in node.names} <= allowed
        elif isinstance(node, ast.ImportFrom):
            assert node.module.split(".")[0] in allowed
        elif isinstance(node, ast.Name):
            assert node.id not in ("eval", "exec", "compile", "float", "__import__")
        elif isinstance(node, ast.Constant):
            assert not isinstance(node.value, float)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ([PROVED], 0),
        ([PROVED, REFUTED], 3),
        ([REFUTED, "missing.json", PROVED], 2),
        ([REFUTED, "--expect", "refuted"], 0),
        ([REFUTED, "--expect", "refuted", PROVED], 1),
        (["missing.json", "--expect", "refuted"], 2),
        ([REFUTED, "--expect", "refuted", "--expect-file", "0" * 64], 1),
        ([PROVED, "--expect-statement", "A" * 64], 1),
        ([PROVED, "--jobs", "0"], 2),
        ([PROVED, "--files", "missing"], 2),
    ],
)
def test_exit_statuses(arguments, status):
    assert main(arguments) == status


@pytest.mark.parametrize("arguments", [[], [PROVED, "--expect-file", "12"], [PROVED, "--nope"]])
def test_a_wrong_call_gets_one_line(arguments, capsys):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    assert stop.value.code == 2
    assert capsys.readouterr().err.count("\n") == 1


def test_json_is_one_object_a_line(capsys):
    main([PROVED, "missing.json", "--json"])
    good, bad = map(json.loads, capsys.readouterr().out.splitlines())
    claims = {claim["kind"]: claim for claim in good["claims"]}
    assert (good["verdict"], len(good["statement_sha256"])) == ("proved", 64)
    assert len(claims["equivalence"]["min_margin"].replace(".", "").lstrip("0")) == 12
    assert float(claims["robustness"]["min_radius"]) > 0.01
    assert (bad["verdict"], bad["claims"]) == ("error", [])


@pytest.fixture
def wide(tmp_path):
    model = random_model(1, context=11, layers=1)
    forgery = Forgery.about(tmp_path, model, "equivalence", task=WIDE)
    forgery.statement["claims"] += [{"kind": "invariance"}, {"kind": "robustness", "epsilon": "1"}]
    forgery.evidence += [{}, {}]
    return forgery


def test_jobs_do_not_change_the_result(wide):
    report = wide.check(jobs=2)
    assert report.verdict == "refuted"
    assert report == wide.check()


@pytest.mark.skipif(
    multiprocessing.get_start_method() != "fork", reason="the patch must be inherited"
)
def test_a_dead_worker_is_an_error(wide, monkeypatch):
    monkeypatch.setattr(Equivalence, "visit", lambda *_: os._exit(0))
    wide.expect("error", "a worker process died", jobs=2)


def test_an_exception_is_an_error(wide, monkeypatch):
    monkeypatch.setattr(Equivalence, "visit", lambda *_: 1 // 0)
    wide.expect("error", "ZeroDivisionError")
