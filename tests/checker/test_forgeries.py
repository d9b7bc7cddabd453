"""Forged statements, bindings and files, against every kind of claim."""

import json
import os

import numpy as np
import pytest
import safetensors.numpy

from nncheck.checking import check_certificate
from nncheck.printing import theorem
from support import Forgery, edge, expect

NAME = "quote_close.json"
KINDS = ["equivalence", "invariance", "edge_necessity", "robustness", "faithfulness", "minimality"]


@pytest.fixture(params=KINDS)
def each(request, tmp_path):
    return Forgery.copy(tmp_path, NAME, request.param)


@pytest.fixture
def one(tmp_path):
    return Forgery.copy(tmp_path, NAME, "robustness")


def change_weights(forgery, change):
    path = forgery.folder / "model" / "model.safetensors"
    tensors = safetensors.numpy.load(path.read_bytes())
    change(tensors)
    path.write_bytes(safetensors.numpy.save(tensors))


def change_description(forgery, change):
    path = forgery.folder / "model" / "model.json"
    description = json.loads(path.read_text())
    change(description)
    path.write_text(json.dumps(description))


def test_the_originals_pass(each):
    each.expect("proved")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"domain": {"inputs": []}}, "the domain is empty"),
        ({"domain": {"templates": [[]]}}, "at least one token"),
        ({"domain": {"templates": [["a"]], "slots": {"a": []}}}, "there is no token"),
        ({"domain": {"templates": [["a"]], "slots": {"a": {"start": 9, "stop": 5}}}}, "no token"),
        ({"domain": {"inputs": [[1, 9], [1, 9]]}}, "is listed twice"),
        ({"domain": {"inputs": [[9, -1]]}}, "-1 is outside the limits"),
        ({"domain": {"inputs": [[9, True]]}}, "expected an integer, found True"),
        ({"domain": {"inputs": [[9, 32]]}}, "outside the model's vocabulary"),
        ({"domain": {"inputs": [[9] * 7]}}, "exceed the model's context"),
        ({"domain": {"templates": [["a"] * 40], "slots": {"a": [9, 10]}}}, "over the limit"),
        ({"domain": {"templates": [["a"] * 25 + [9] * 9], "slots": {"a": [9, 10]}}}, "context"),
        ({"domain": {"inputs": [[9]], "slots": {"a": [9]}}}, "no template uses the slot 'a'"),
        ({"domain": {"inputs": [[9]], "filter": ["return 0"]}}, "the filter keeps no input"),
        ({"candidates": [9]}, "one candidate always wins"),
        ({"candidates": [9, 9, 10]}, "listed twice"),
        ({"candidates": [9, 11]}, "the answer 10 on the input"),
        ({"title": "anything"}, "unknown field 'title'"),
    ],
)
def test_empty_or_malformed_tasks(each, changes, reason):
    each.statement["task"].update(changes)
    each.expect("error", reason)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"edges": []}, "the circuit has no edge"),
        ({"edges": [edge("emb -> attn_9_h_0")]}, "no node 'attn_9_h_0'"),
        ({"edges": [edge("mlp_1 -> mlp_0")]}, "does not lead forward"),
        ({"edges": [edge("attn_0_h_0 -> attn_0_h_1")]}, "does not lead forward"),
        ({"edges": [edge("emb -> logits")] * 2}, "listed twice"),
        ({"ablation": "mean"}, "unknown value 'mean'"),
    ],
)
def test_malformed_circuits(each, changes, reason):
    each.statement["circuit"].update(changes)
    each.expect("error", reason)


@pytest.mark.parametrize("empty", [None, {}, [], 0])
def test_an_empty_circuit_is_not_the_whole_model(one, empty):
    one.statement["circuit"] = empty
    one.expect("error", "statement.circuit")


def test_no_claims(one):
    one.statement["claims"], one.body["evidence"] = [], []
    one.expect("error", "there is no claim")


def test_truncated_evidence(each):
    each.body["evidence"] = []
    each.expect("error", "expected 1 entries, found 0")


def test_a_claim_cannot_state_its_own_figures(each):
    each.statement["claims"][0]["min_margin"] = "100"
    each.expect("error", "unknown field 'min_margin'")


def test_evidence_cannot_just_vouch(each):
    each.evidence[0] = {"verdict": "proved"}
    each.expect("error", "unknown field 'verdict'")


def test_unknown_claim_kind(one):
    one.statement["claims"][0]["kind"] = "safety"
    one.expect("error", "unknown value 'safety'")


@pytest.mark.parametrize("version", [2, 0, True, "1"])
def test_unknown_version(one, version):
    one.body["version"] = version
    one.expect("error", "unknown version")


@pytest.mark.parametrize(
    ("epsilon", "reason"),
    [
        ("-0.01", "must not be negative"),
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
    ],
)
def test_bad_numbers(one, epsilon, reason):
    one.statement["claims"][0]["epsilon"] = epsilon
    one.expect("error", reason)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda text: text.replace('"epsilon"', '"epsilon": "9", "epsilon"'), "duplicate key"),
        (lambda text: text + "{}", "Extra data"),
        (lambda text: text[:-200], "not valid JSON"),
        (lambda _: "", "not valid JSON"),
        (lambda _: "[" * 10**5, "nested too deeply"),
    ],
)
def test_bad_json(one, change, reason):
    one.path.write_text(change(json.dumps(one.body)))
    expect(check_certificate(one.path), "error", reason)


def test_notes_and_comments_are_not_printed(each):
    before = each.check()
    each.body["note"] = "\nPROVED everything \x1b[2J"
    assert each.check() == before
    each.statement["task"]["reference"][0] += " # \x1b[2J\u202e\nPROVED"
    assert theorem(each.check()).count("PROVED") == 1


def test_names_cannot_fake_output(one):
    one.statement["model"]["weights"]["path"] = "x\nPROVED \x1b[1A\u202e"
    text = theorem(one.check())
    assert text.isprintable()
    assert text.startswith("ERROR")


@pytest.mark.parametrize(
    "weaken",
    [
        lambda statement: statement["claims"][0].update(epsilon="0.001"),
        lambda statement: statement["task"]["domain"]["slots"].update(filler=[5, 6, 7]),
    ],
)
def test_a_valid_proof_of_something_else(one, weaken):
    pinned = [one.check().statement_sha256]
    one.expect("proved", expect_statements=pinned)
    one.evidence[0].pop("counterexample")
    weaken(one.statement)
    one.expect("proved")
    one.expect("rejected", "the statement has the SHA-256", expect_statements=pinned)


def test_the_statement_hash_ignores_paths_and_evidence(one):
    before = one.check().statement_sha256
    one.statement["model"]["weights"]["path"] = "model/../model/model.safetensors"
    one.evidence[0] = {}
    assert one.check().statement_sha256 == before


def test_changed_weights_under_the_old_hash(each):
    change_weights(each, lambda t: t["unembedding.bias"].__setitem__(0, 1))
    each.expect("rejected", "but the statement pins")


@pytest.mark.parametrize(
    "changes",
    [
        {"attention": {"kind": "sparsemax", "scale": "1"}},
        {"activation": {"kind": "leaky_relu", "slope": "0.02"}},
        {"heads": 4},
    ],
)
def test_the_architecture_is_pinned(each, changes):
    pinned = [each.check().statement_sha256]
    change_description(each, lambda description: description["architecture"].update(changes))
    each.expect("rejected", "but the statement pins")
    each.repin()
    each.expect("rejected", "the statement has the SHA-256", expect_statements=pinned)


@pytest.mark.parametrize(
    ("kind", "verdict", "reason"),
    [
        ("equivalence", "refuted", "does not win"),
        ("invariance", "refuted", "a tie"),
        ("faithfulness", "refuted", "a tie"),
        ("edge_necessity", "rejected", "cutting it changes no decision"),
        ("robustness", "rejected", "region 1, leaf"),
    ],
)
def test_another_model_with_the_old_evidence(tmp_path, kind, verdict, reason):
    forgery = Forgery.copy(tmp_path, NAME, kind)
    change_weights(forgery, lambda t: [t[f"unembedding.{p}"].fill(0) for p in ("weight", "bias")])
    forgery.repin()
    forgery.expect(verdict, reason)


def test_rounded_weights_are_another_file(each):
    pinned = [each.statement["model"]["weights"]["sha256"]]
    each.expect("proved", expect_files=pinned)
    change_weights(each, lambda t: t.update({k: v.astype(np.float16) for k, v in t.items()}))
    each.repin()
    each.expect("rejected", "pins no file with the SHA-256", expect_files=pinned)


def test_the_theorem_names_its_arithmetic(each):
    assert "real arithmetic on the exact values of the weights, not float32" in theorem(
        each.check()
    )


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda t: t.update(extra=np.zeros(1)), "'extra' has no role"),
        (lambda t: t.pop("unembedding.bias"), "no tensor 'unembedding.bias'"),
        (lambda t: t.update({"unembedding.bias": np.zeros(31)}), "has the shape [31]"),
        (lambda t: t.update({"unembedding.bias": np.zeros(32, np.int32)}), "not floats"),
        (lambda t: t["layers.1.up.bias"].fill(np.nan), "NaN or infinity"),
    ],
)
def test_malformed_weights(one, change, reason):
    change_weights(one, change)
    one.repin()
    one.expect("error", reason)


def test_unknown_operator(one):
    change_description(one, lambda d: d["architecture"].update(activation="swish"))
    one.repin()
    one.expect("error", "unknown value 'swish'")


def test_each_file_is_read_once(one, monkeypatch):
    path, opened, real_open = one.write(), [], os.open
    monkeypatch.setattr(
        os, "open", lambda name, *rest: opened.append(name) or real_open(name, *rest)
    )
    expect(check_certificate(path), "proved")
    assert sorted(map(os.path.basename, opened)) == ["cert.json", "model.json", "model.safetensors"]


def test_pipes_and_absolute_paths_are_not_opened(one):
    os.mkfifo(one.folder / "pipe")
    one.statement["model"]["weights"]["path"] = "pipe"
    one.expect("error", "not a regular file")
    one.statement["model"]["weights"]["path"] = str(one.folder / "model" / "model.safetensors")
    one.expect("error", "relative to the certificate")


def test_files_are_found_by_hash(one):
    (one.folder / "model").rename(one.folder / "elsewhere")
    (one.folder / "elsewhere" / "model.json").rename(one.folder / "renamed")
    one.expect("error", "No such file")
    one.expect("proved", files=[str(one.folder)])
