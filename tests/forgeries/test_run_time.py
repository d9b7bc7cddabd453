"""Lines 19 and 20: a check that does not run to its end, and input that attacks the checker."""

import gzip
import inspect
import json
import multiprocessing
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import nncheck
from campaigns.forging.cases import sha256
from forgeries.forged import Forged
from forgeries.kinds import (
    ALL,
    BRANCHING,
    EVALUATED,
    MODELS,
    NETWORKS,
    PINNING,
    PROGRAMS,
    QUERIES,
    TREES,
    line,
)
from nncheck import limits, network_checks
from nncheck.checking import check_certificate
from nncheck.claims import passes
from nncheck.claims.claim import Claim
from nncheck.proofs import branches

CHECKER = Path(nncheck.__file__).parent
forking = pytest.mark.skipif(
    multiprocessing.get_start_method() != "fork", reason="the patch must be inherited"
)


def transplanted(kind):
    """A false statement with the evidence for a true one, or if that needs none, the reverse."""
    true, false = Forged(kind), Forged(kind).load("refuted")
    if not any(true.body["evidence"]):
        true.body["evidence"] = false.body["evidence"]
        return true if any(false.body["evidence"]) else false
    if kind == "constraint":
        true.claim["states"] = "y[0] < 0"
        return true
    if "bulk" in true.files:
        false.files["bulk"] = true.files["bulk"]
    false.body["evidence"] = true.body["evidence"]
    false.evidence.pop("counterexample", None)
    if kind == "robustness":
        false.evidence["radius"] = false.claim["epsilon"]
    return false.pin()


@pytest.fixture(scope="module")
def optimised(tmp_path_factory):
    """For each kind, a forgery and the report of one process without assertions or packages."""
    cases = [transplanted(kind) for kind in ALL]
    paths = [case.write(tmp_path_factory.mktemp("optimised")) for case in cases]
    command = [sys.executable, "-I", "-S", "-OO", CHECKER.parent / "check.py", "--json", *paths]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    return dict(zip(ALL, zip(paths, map(json.loads, lines), strict=True), strict=True))


@line(19, ALL)
def test_a_forgery_without_assertions(forged, optimised):
    path, printed = optimised[forged.kind]
    refuted = forged.kind in ("load_bearing", "programs_only", "local_edit")
    report = forged.require(check_certificate(path), "refuted" if refuted else "rejected")
    assert printed == json.loads(json.dumps(report.as_json()))


def interrupted(forged, failing_call=None):
    """Count the checker's own calls, and raise in one of them."""
    calls, before = 0, sys.gettrace()

    def trace(frame, *_):
        nonlocal calls
        code = frame.f_code
        if code.co_filename.startswith(str(CHECKER)) and not code.co_flags & inspect.CO_GENERATOR:
            calls += 1
            if calls == failing_call:
                raise MemoryError("injected")

    sys.settrace(trace)
    try:
        return forged.check(), calls
    finally:
        sys.settrace(before)


@line(19, ALL)
def test_an_exception_anywhere(forged):
    forged.expect("proved")  # it fills the caches, so that later checks make the same calls
    _, calls = interrupted(forged)
    for call in [*range(calls // 6, calls - 6, calls // 6), calls]:
        report, _ = interrupted(forged, call)
        forged.require(report, "error", "the check stopped on MemoryError: injected")


def die_in_workers(monkeypatch, owner, name):
    parent, original = os.getpid(), getattr(owner, name)
    monkeypatch.setattr(
        owner, name, lambda *given: original(*given) if os.getpid() == parent else os._exit(0)
    )


@forking
@line(19, EVALUATED)
def test_a_worker_that_dies_in_the_domain(forged, monkeypatch):
    verdict = "refuted" if "witnesses" in forged.evidence else "proved"
    monkeypatch.setattr(passes, "_PART", 1)
    die_in_workers(monkeypatch, Claim, "check_input")
    forged.load(verdict).expect(verdict)
    forged.expect("error", "a worker process died", jobs=2)


@forking
@line(19, BRANCHING)
def test_a_worker_that_dies_in_the_branches(forged, monkeypatch):
    monkeypatch.setattr(network_checks, "_PARALLEL_BYTES", 0)
    die_in_workers(monkeypatch, branches, "_close")
    forged.expect("proved")
    forged.expect("error", "a worker process died", jobs=2)


@line(20, ALL)
@pytest.mark.parametrize(
    "make",
    [os.mkfifo, os.mkdir, lambda path: os.symlink(os.devnull, path)],
    ids=["pipe", "folder", "device"],
)
def test_something_else_than_a_file(forged, make, tmp_path):
    if forged.kind in ("load_bearing", "local_edit"):
        forged.load("proved/patched")
    if forged.kind in MODELS:
        forged.files["vocabulary"] = b'{"a": 0}'
    path = forged.pin().write(tmp_path)
    for name in ["cert.json", *forged.files]:
        (tmp_path / name).rename(tmp_path / "aside")
        make(tmp_path / name)
        forged.require(check_certificate(path), "error", f"{name}: not a regular file")
        (tmp_path / name).rename(tmp_path / f"was {name}")
        (tmp_path / "aside").rename(tmp_path / name)


@line(20, NETWORKS)
def test_a_pipe_as_external_data_or_among_the_searched_files(forged, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    forged.pins["data pipe"] = {"sha256": sha256(b"")}
    forged.require(check_certificate(forged.write(tmp_path)), "error", "pipe: not a regular file")
    del forged.pins["data pipe"]
    forged.pins["onnx"]["sha256"] = sha256(b"")
    report = check_certificate(forged.write(tmp_path), files=[str(tmp_path)])
    forged.require(report, "rejected", "no file under --files has the pinned hash")


@line(20, PINNING)
def test_an_absolute_path(forged, tmp_path):
    for role in forged.files:
        pin = (forged.body if role == "bulk" else forged.pins)[role]
        pin["path"] = str(tmp_path / role)
        forged.require(forged.check(), "error", "expected a path relative to the certificate")
        pin["path"] = role


class _Payload:
    def __init__(self, path):
        self._path = str(path)

    def __reduce__(self):
        return os.mkdir, (self._path,)


@line(20, PINNING)
def test_a_pickle_is_not_loaded(forged, tmp_path):
    role, reason = (
        ("weights", "not a safetensors") if forged.kind in MODELS else ("onnx", "an ONNX")
    )
    forged.files[role] = pickle.dumps(_Payload(tmp_path / "ran"))
    forged.expect("error", reason)
    assert not (tmp_path / "ran").exists()


@line(20, [*MODELS, "equal_programs", "constraint"])
def test_python_is_not_run(forged, tmp_path):
    code = f"__import__('os').mkdir('{tmp_path / 'ran'}')"
    if forged.kind == "constraint":
        forged.claim["states"] = code
    else:
        lines = forged.link["left"] if forged.kind in PROGRAMS else forged.task["reference"]
        lines[-1] = f"return {code}"
    forged.expect("error", "line ")
    assert not (tmp_path / "ran").exists()


@line(20, ALL)
def test_json_without_a_bottom(forged):
    text = forged.text().replace(b'"evidence": ', b'"evidence": ' + b"[" * 10**5)
    forged.require(forged.check(text), "error", "nested too deeply")


@line(20, MODELS)
def test_a_domain_or_model_without_bound(forged):
    forged.task["domain"] = {"templates": [["a"] * 40], "slots": {"a": [0, 1]}}
    forged.expect("error", "the domain is over the limit")
    forged.task["domain"]["templates"] = [["a"] * 25]
    forged.expect("error", "exceed the model's context")
    with forged.architecture() as architecture:
        architecture["layers"] = 10**9
    forged.expect("error", "is outside the limits")


@line(20, PROGRAMS)
def test_a_register_without_bound(forged):
    forged.load("refuted").link["left"][2] = "    n = 1000 * n + 1"
    forged.body["evidence"][0] = {"counterexample": [0] * 1000}
    forged.expect("error", "over the limit")


@line(20, TREES)
def test_a_tree_without_a_bottom(forged):
    with forged.proof() as (root, *_):
        tree = dict(root)
        for _ in range(limits.PROOF_DEPTH + 1):
            tree = {"lemmas": [], "then": tree}
        root.clear()
        root.update(tree)
    forged.expect("error", "over the depth limit")


@line(20, NETWORKS)
def test_a_network_without_bound(forged):
    with forged.onnx() as model:
        model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 2**40
    forged.expect("error", "over the limits")


@line(20, NETWORKS)
def test_a_record_without_bound(forged):
    start = forged.evidence.get("branches", [0])[0]
    data = forged.files["bulk"]
    for opening, reason in ((b"\xdd\xff\xff\xff\xff", "cut short"), (b"\x91" * 20, "too deeply")):
        forged.files["bulk"] = (data[:start] + opening).ljust(len(data), b"\0")
        forged.expect("error", reason)


@line(20, QUERIES)
def test_a_query_without_bound(forged, monkeypatch):
    forged.add_assertion("(not " * 1000 + "(< 0 1)" + ")" * 1000)
    forged.expect("error", "the nesting is over the limit")
    monkeypatch.setattr(limits, "QUERY_BYTES", 2**16)
    forged.files["query"] = gzip.compress(b" " * 2**20)
    forged.expect("error", "its contents are over the limit")


@line(20, ["constraint"])
def test_definitions_that_double(forged, monkeypatch):
    monkeypatch.setattr(limits, "QUERY_TERMS", 2**12)
    forged.statement["contract"] += ["let d0 = y[0]"]
    forged.statement["contract"] += [f"let d{k + 1} = d{k} + d{k}" for k in range(40)]
    forged.claim["states"] = "d40 < 0"
    forged.expect("error", "operations on terms")
