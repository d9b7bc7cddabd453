"""The claims about edited models, true and forged."""

import hashlib
import json
import shutil
from itertools import product

import numpy as np
import pytest
import safetensors.numpy
import torch

import nncert
from nncert.models.bridge import to_module
from nncert.models.operators import program_attention
from nncert.task_files import load_task
from nncheck.arithmetic.vectors import EXACT
from nncheck.errors import BadInput
from nncheck.models.evaluator import Evaluator
from nncheck.models.head_programs import HeadProgram
from support import BAND, ROOT, Forgery, expect, field, random_model, table_model

OPENER = {"feature": "key_token", "operator": "in", "value": "opener"}


def program(select, default="0"):
    rule = {"weight": "2", "conditions": [OPENER], **({"select": select} if select else {})}
    return {"classes": {"opener": [1, 3]}, "default_weight": default, "rules": [rule]}


@pytest.mark.parametrize(
    ("select", "tokens", "row"),
    [
        ("latest", [1, 0, 3, 0], [0, 0, 2, 0]),
        ("first", [0, 1, 3, 1], [0, 2, 0, 0]),
        ("", [1, 0, 3, 0], [2, 0, 2, 0]),
        ("latest", [0, 2, 0], [0, 0, 1]),
    ],
)
def test_selecting_rules(select, tokens, row):
    assert HeadProgram(field(program(select))).scores(tokens) == row


@pytest.mark.parametrize(("select", "default"), [*product(["latest", "first", ""], ["0", "1/3"])])
def test_torch_attends_as_the_checker_does(select, default):
    read, inputs = HeadProgram(field(program(select, default))), list(product(range(4), repeat=4))
    weights = program_attention(read, torch.tensor(inputs), torch.float64)
    for tokens, rows in zip(inputs, weights.tolist(), strict=True):
        for i, row in enumerate(rows):
            scores = read.scores(tokens[: i + 1])
            assert row == pytest.approx([s / sum(scores) for s in scores] + [0] * (3 - i))


@pytest.mark.parametrize(
    "changes", [{"classes": {}}, {"classes": {"opener": [1], "a\nb": [2]}}, {"select": "latest"}]
)
def test_bad_programs(changes):
    with pytest.raises(BadInput):
        HeadProgram(field(program("first") | changes))


@pytest.mark.parametrize("heads", [[(0, 1)], [(0, 0), (0, 1)], [(0, 0), (1, 1)]])
def test_a_cut_zeroes_the_values_and_keeps_the_output_bias(heads):
    model, tokens = random_model(1, programs={"0.1": program("latest")}), (1, 2, 3, 0)
    before = Evaluator(model, None, range(4), EXACT)(tokens).logits
    values, unit, _ = Evaluator(model.without_values(heads), None, range(4), EXACT)(tokens).logits
    module = to_module(model, torch.float64)
    nodes = [n for n in model.graph.nodes if n.kind == "attn" and (n.layer, n.head) in heads]
    silenced = module(torch.tensor([tokens]), silenced=nodes)[0].tolist()
    for layer, head in heads:
        for tensor in module.layers[layer].value.parameters():
            tensor[2 * head : 2 * head + 2] = 0
    assert [v / unit for v in values] == pytest.approx(module(torch.tensor([tokens]))[0].tolist())
    assert [v / unit for v in values] == pytest.approx(silenced)
    assert Evaluator(model, None, range(4), EXACT)(tokens).logits == before


def test_the_bound_on_a_cut_model_cannot_be_overstated(tmp_path):
    forged = Forgery.copy(tmp_path, "distilled/quote_close_programs.json", "load_bearing")
    (claim,) = forged.statement["claims"]
    figures = forged.expect("proved", "alone: right on")
    assert "edited model" in (statement := forged.check().claims[0].statement)
    assert "about its decisions, not about what information remains inside it" in statement
    for most, verdict in ((0, "proved"), (1, "refuted")):
        claim["at_most"] = figures["right_when_cut"] - most
        forged.expect(verdict)
    claim["at_most"] = 128
    forged.expect("error", "outside the limits")
    claim["at_most"], forged.evidence[0] = 70, {"right": 0}
    forged.expect("error", "unknown field")


def test_a_program_that_nothing_needs_is_not_load_bearing(tmp_path):
    claim, rows = {"kind": "load_bearing", "at_most": 2}, [[1, 0], [0, 1]]
    decorated = table_model(rows, rows, programs={"0.0": program("latest")})
    assert Forgery.about(tmp_path, decorated, claim).expect("refuted")["right_when_cut"] == 4
    never_right = table_model(rows, rows[::-1], programs={"0.0": program("latest")})
    Forgery.about(tmp_path, never_right, claim).expect("refuted", "uncut: right on 0")
    Forgery.about(tmp_path, table_model(rows, rows), claim).expect("error", "no program head")


@pytest.mark.parametrize(
    ("changes", "edges", "verdict", "reason"),
    [
        ({}, ["emb -> attn_0_h_1", "attn_0_h_1 -> logits"], "proved", "its heads: attn_0_h_1"),
        ({}, ["attn_1_h_1 -> logits"], "refuted", "attn_1_h_1 attends by its queries"),
        ({}, ["emb -> attn_0_h_0", "emb -> logits"], "refuted", "attn_0_h_0 attends by"),
        ({"final_norm": BAND}, ["emb -> mlp_0"], "refuted", "logits reads through bandnorm"),
        ({"norm": BAND, "final_norm": "none"}, ["mlp_0 -> logits"], "refuted", "mlp_0 reads"),
        ({}, None, "error", "there is none"),
    ],
)
def test_programs_only(tmp_path, changes, edges, verdict, reason):
    model = random_model(0, programs={"0.1": program("first")}, **changes)
    Forgery.about(tmp_path, model, "programs_only", edges=edges).expect(verdict, reason)


@pytest.fixture
def calibrated(tmp_path):
    forged = Forgery.copy(tmp_path, "distilled/quote_close_calibrated.json", "local_edit")
    shutil.copytree(ROOT / "weights" / "distilled" / "small_norm_free", tmp_path / "base")
    return forged


def check_against_base(forged, **options):
    forged.repin()
    for role, name in (("description", "model.json"), ("weights", "model.safetensors")):
        digest = hashlib.sha256((forged.folder / "base" / name).read_bytes()).hexdigest()
        forged.statement["model"][f"base {role}"] = {"path": f"base/{name}", "sha256": digest}
    return forged.check(**options)


def test_only_the_program_heads_values_and_outputs_may_differ(calibrated):
    path = calibrated.folder / "model" / "model.safetensors"
    tensors = safetensors.numpy.load(path.read_bytes())
    programs = json.loads(path.with_name("model.json").read_text())["architecture"]["programs"]
    for role, tensor in tensors.items():
        for end, head in ((0, 0), (-1, 1)):
            changed = tensor.copy()
            changed.reshape(-1).view(np.uint32)[end] ^= 1
            path.write_bytes(safetensors.numpy.save(tensors | {role: changed}))
            free = role.endswith(("value.weight", "value.bias", "output.weight"))
            free = free and f"{role.split('.')[1]}.{head}" in programs
            expect(check_against_base(calibrated), *(["proved"] if free else ["refuted", role]))


def test_equal_values_with_other_bits_differ(calibrated):
    for folder, zero in (("model", 0.0), ("base", -0.0)):
        path = calibrated.folder / folder / "model.safetensors"
        tensors = safetensors.numpy.load(path.read_bytes())
        bias = np.full_like(tensors["unembedding.bias"], zero)
        path.write_bytes(safetensors.numpy.save(tensors | {"unembedding.bias": bias}))
    expect(check_against_base(calibrated), "refuted", "unembedding.bias")


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ('"0.35"', '"0.36"', "differ in scale"),
        (
            '1.query.weight": "layers.1.query.weight"',
            '1.query.weight": {"name": "layers.1.query.weight", "transpose": true}',
            "layers.1.query.weight",
        ),
    ],
)
def test_the_descriptions_must_agree(calibrated, old, new, reason):
    path = calibrated.folder / "base" / "model.json"
    path.write_text(path.read_text().replace(old, new))
    expect(check_against_base(calibrated), "refuted", reason)


def test_an_architecture_may_be_spelt_otherwise(calibrated):
    path = calibrated.folder / "base" / "model.json"
    path.write_text(path.read_text().replace('"0.35"', '"7/20"'))
    expect(check_against_base(calibrated), "proved")


def test_a_base_model_is_needed_and_cannot_pass_for_the_model(calibrated):
    calibrated.expect("error", "the base model that it came from")
    digest = check_against_base(calibrated).files["base weights"]
    expect(check_against_base(calibrated, expect_files=[digest]), "rejected", "pins no file")
    pins = [f"{role}={sha}" for role, sha in check_against_base(calibrated).files.items()]
    expect(check_against_base(calibrated, expect_files=pins[-1:]), "rejected", "how they are read")
    expect(check_against_base(calibrated, expect_files=pins), "proved")


def test_the_committed_boundary_is_outside_the_domain():
    report = nncert.check(ROOT / "certs" / "refuted" / "boundary.json")
    domain = load_task("quote_close").domain
    inputs = report.claims[0].figures["counterexamples"]
    assert report.verdict == "refuted"
    assert not any(tuple(tokens) in domain for tokens in inputs)
