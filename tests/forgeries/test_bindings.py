"""Lines 6 to 8: a certificate that is about other files than it seems."""

import json
import os

import numpy as np
import pytest
from onnx.external_data_helper import set_external_data

from campaigns.forging.cases import sha256
from forgeries.kinds import ALL, FLOAT32, IMAGES, MODELS, NETWORKS, PINNING, PROGRAMS, QUERIES, line
from nncheck.checking import check_certificate
from nncheck.printing import theorem


@line(6, PINNING)
def test_a_changed_file_under_its_old_hash(forged, tmp_path):
    for role, data in forged.files.items():
        path = forged.write(tmp_path)
        (tmp_path / role).write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
        report = forged.require(check_certificate(path), "rejected", "but the statement pins")
        assert f"{role} has the SHA-256" in report.message


@line(6, PINNING)
def test_a_file_is_found_by_its_hash_and_not_its_name(forged, tmp_path):
    path, (first, second, *_) = forged.write(tmp_path), forged.files
    (tmp_path / first).rename(tmp_path / "renamed")
    forged.require(check_certificate(path), "error", "No such file")
    forged.require(check_certificate(path, files=[str(tmp_path)]), "proved")
    (tmp_path / "renamed").unlink()
    (tmp_path / first).write_bytes(forged.files[second])
    report = check_certificate(path, files=[str(tmp_path)])
    forged.require(report, "rejected", "no file under --files has the pinned hash")


CONSTANT_MODEL = {
    "equivalence": ("refuted", "the answer 1 does not win"),
    "edge_necessity": ("rejected", "cutting it changes no decision"),
    "robustness": ("rejected", "region 1, leaf"),
    "accuracy": ("refuted", "proved right on 2"),
    "load_bearing": ("refuted", "uncut: right on 2"),
    "local_edit": ("refuted", "of unembedding.weight differs"),
    "decisions": ("refuted", "1 does not win"),
    "chain": ("refuted", "not all of its links are proved"),
}


@line(6, CONSTANT_MODEL)
def test_a_constant_model_with_the_old_evidence(forged):
    with forged.tensors() as tensors:
        tensors["unembedding.weight"].fill(0)
        tensors["unembedding.bias"][:] = 1, 0, 0
    forged.expect(*CONSTANT_MODEL[forged.kind])


@line(6, ["invariance", "faithfulness", "minimality"])
def test_a_model_that_differs_in_one_place(forged):
    """Each claim would hold for a constant model."""
    with forged.tensors() as tensors:
        if forged.kind == "minimality":
            tensors["token_embedding.weight"][:2] = np.eye(2) * 99
            tensors["unembedding.weight"][:2] = np.eye(2)
        else:
            tensors["unembedding.weight"].fill(0)
            tensors["unembedding.bias"].fill(0)
    forged.expect(*(("rejected", "it is right on") if forged.evidence else ("refuted", "a tie")))


@line(6, ["programs_only"])
def test_a_model_without_its_program(forged):
    with forged.architecture() as architecture:
        del architecture["programs"]
    forged.expect("refuted", "attn_0_h_0 attends by its queries and keys")


@line(6, NETWORKS)
def test_another_network_with_the_old_evidence(forged):
    with forged.initializers() as arrays:
        arrays[-1][1 - forged.claim.get("label", 1)] += 1
    assert forged.is_false()
    forged.expect("rejected", "is not positive" if forged.kind in IMAGES else "no contradiction")


@line(6, PROGRAMS)
def test_another_program_with_the_old_evidence(forged):
    forged.link["left"][-1] += " + 1"
    forged.expect("rejected", "finish")


@line(6, ["chain"])
def test_a_link_to_another_reference(forged):
    forged.task["reference"][0] = "last = 1"
    forged.expect("rejected", "the chain breaks")


@line(7, MODELS)
@pytest.mark.parametrize(
    "changes",
    [
        {"attention": {"kind": "sparsemax", "scale": "1"}},
        {"activation": {"kind": "leaky_relu", "slope": "0.02"}},
        {"heads": 1},
        {"vocabulary": 4},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_the_architecture_is_pinned(forged, changes):
    statement, file = forged.check().statement_sha256, forged.pins["description"]["sha256"]
    with forged.architecture() as architecture:
        architecture.update(changes)
    forged.expect("rejected", "the statement has the SHA-256", expect_statements=[statement])
    forged.expect("rejected", "pins no file with the SHA-256", expect_files=[file])


@line(7, MODELS)
def test_the_vocabulary_is_pinned(forged):
    forged.files["vocabulary"] = json.dumps({"a": 0, "b": 1, "c": 2}).encode()
    pinned = [forged.expect("proved").statement_sha256]
    forged.files["vocabulary"] = json.dumps({"b": 0, "a": 1, "c": 2}).encode()
    forged.expect("rejected", "the statement has the SHA-256", expect_statements=pinned)


@line(7, PINNING)
def test_no_pin_can_be_left_out(forged):
    for role in list(forged.pins):
        pin = forged.pins.pop(role)
        reason = "unknown value 'vnnlib'" if role == "query" else f"'{role}' is missing"
        forged.require(
            forged.check(), "error", "unknown field" if role == "base weights" else reason
        )
        forged.pins[role] = {"path": pin["path"]}
        forged.require(forged.check(), "error", "'sha256' is missing")
        forged.pins[role] = pin


@line(7, ["load_bearing", "local_edit"])
def test_a_patch_cannot_be_left_out(forged):
    del forged.load("proved/patched").pins["patch"]
    forged.require(forged.check(), "error", "must both name a patch")


@line(7, NETWORKS)
def test_external_weights_are_pinned(forged, tmp_path):
    with forged.onnx() as model:
        tensor = model.graph.initializer[0]
        (tmp_path / "outside").write_bytes(data := tensor.raw_data)
        set_external_data(tensor, "outside")
        tensor.ClearField("raw_data")
    forged.require(
        check_certificate(forged.pin().write(tmp_path)), "error", "does not pin its data"
    )
    forged.pins["data outside"] = {"sha256": sha256(data)}
    forged.require(check_certificate(path := forged.write(tmp_path)), "proved")
    report = check_certificate(path, expect_files=[forged.pins["onnx"]["sha256"]])
    forged.require(report, "rejected", "but not its weights")


@line(7, ALL)
def test_no_file_of_the_statement_is_read_twice(forged, tmp_path, monkeypatch):
    path, opened, real_open = forged.write(tmp_path), [], os.open
    monkeypatch.setattr(
        os, "open", lambda name, *rest: opened.append(name) or real_open(name, *rest)
    )
    forged.require(check_certificate(path), "proved")
    names = [name for name in map(os.path.basename, opened) if name != "bulk"]
    assert sorted(names) == sorted(["cert.json", *forged.files.keys() - {"bulk"}])


@line(8, PINNING)
def test_rounded_weights_are_another_file(forged):
    """The seed's weights are those of this model in half precision."""
    rounded, role = dict(forged.files), "weights" if forged.kind in MODELS else "onnx"
    with forged.tensors() if role == "weights" else forged.initializers() as arrays:
        for array in arrays.values() if role == "weights" else arrays:
            array *= np.float32(1 + 2**-20)
    pinned, forged.files = [sha256(forged.files[role])], rounded
    forged.expect("proved")
    forged.expect("rejected", "pins no file with the SHA-256", expect_files=pinned)


@line(8, PINNING)
def test_the_theorem_names_its_arithmetic(forged):
    text, float32 = theorem(forged.expect("proved")), forged.kind in FLOAT32
    assert ("exact values of the weights, not float32" in text) != float32
    assert ("IEEE float32" in text) == float32


@line(8, [kind for kind in PINNING if kind not in (*IMAGES, *QUERIES)])
def test_a_claim_about_the_reals_cannot_be_called_float32(forged):
    forged.statement["arithmetic"] = "float32"
    forged.expect("error", "unknown field" if forged.kind in MODELS else "float32 claims are about")


@line(8, FLOAT32)
def test_a_proof_about_the_reals_does_not_pass_for_float32(forged):
    """The network adds 2^25 and takes it away again."""
    with forged.load("proved/cancelling").initializers() as arrays:
        arrays[0][...] = 2**25
    refusal = ("undecided", "neither") if forged.kind in IMAGES else ("rejected", "contradiction")
    pinned = [forged.expect(*refusal).statement_sha256]
    del forged.statement["arithmetic"]
    if forged.kind in QUERIES:
        forged.expect("error", "it is typed float32")
        forged.rewrite("float32", "real")
    forged.evidence.pop("beyond", None)
    forged.evidence["bits"] = 128
    forged.expect("proved")
    forged.expect("rejected", "the statement has the SHA-256", expect_statements=pinned)


@line(8, FLOAT32)
def test_float32_has_no_stand_in_for_a_sigmoid(forged):
    with forged.onnx() as model:
        model.graph.node[1].op_type = "Sigmoid"
    forged.expect("error", "IEEE 754 does not fix its accuracy")


@line(8, ["image_robustness", "vnnlib", "constraint"])
def test_a_proof_about_straight_pieces_does_not_pass_for_a_sigmoid(forged):
    if forged.kind == "image_robustness":
        with forged.onnx() as model:
            model.graph.node[1].op_type = "Sigmoid"
        forged.expect("rejected", "is not positive")
        return
    with forged.proof():
        pinned = [forged.check().statement_sha256]
    if forged.kind == "constraint":
        forged.pins["layers"][0]["activation"] = "sigmoid"
    else:
        with forged.onnx() as model:
            model.graph.node[1].op_type = "Sigmoid"
    forged.expect("rejected", "is not in scope")
    forged.expect("rejected", "the statement has the SHA-256", expect_statements=pinned)
