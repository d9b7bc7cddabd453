"""Text tasks and distillation from a checkpoint, on a tiny random GPT-2."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import GPT2Config, GPT2LMHeadModel

import nncert
from nncert.circuits import extraction
from nncert.cli import main
from nncert.task_files import load_task
from support import ROOT, expect

TASK = """[text]
tokenizer = "checkpoint"
templates = ["$name = $opener$word", "f($name, $opener$word)"]
words = { name = ["a", "bc", "def"], word = ["x", "yz"] }
closers = { "[" = "]", "{" = "}" }
"""
RECIPE = """checkpoint = "checkpoint"
layout = "gpt2"
task = "task.toml"
calibration = { heads = 2, steps = 40, learning_rate = 0.03, margin = 1, text_weight = 0 }
"""
TEXT = str(ROOT / "CHANGELOG.md")


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpt2")
    vocabulary = {piece: k for k, piece in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    tokenizer = Tokenizer(models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    torch.manual_seed(0)
    sizes = {"vocab_size": 256, "n_positions": 32, "n_embd": 32, "n_layer": 2, "n_head": 2}
    config = GPT2Config(**sizes, initializer_range=0.1, bos_token_id=0, eos_token_id=0)
    GPT2LMHeadModel(config).save_pretrained(folder)
    return folder


@pytest.fixture(autouse=True)
def wide(in_scratch, checkpoint, monkeypatch):
    monkeypatch.setattr("nncheck.claims.subject._WIDE", 32)
    monkeypatch.setattr(extraction, "_MANY_EDGES", 10)
    shutil.copytree(checkpoint, "checkpoint")
    Path("task.toml").write_text(TASK)


def test_a_text_task_is_frozen_as_tokens():
    task = load_task("task.toml")
    shown = {task.vocabulary.text(x): task.vocabulary.text([task.answer(x)]) for x in task.domain}
    assert len(shown) == 24
    assert (shown["'bc = {yz'"], shown["'f(a, [x)'"]) == ("'}'", "']'")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("$name =", "$nane =", "'nane' is no word list"),
        ("$name =", "$ =", r"'\$' is no word list"),
        ("= $opener", "= ", r"needs \$opener once"),
        ('"yz"', '"y["', "another opener follows"),
        ('"]"', '"]]"', "it is not one token"),
        ('"checkpoint"', '"nowhere"', "No such file"),
    ],
)
def test_bad_text_tasks(old, new, cause):
    Path("task.toml").write_text(TASK.replace(old, new))
    with pytest.raises(nncert.BadInput, match=cause):
        load_task("task.toml")


def test_the_whole_models_margins_agree_with_transformers():
    Path("t.toml").write_text('[text]\ntokenizer = "checkpoint"\ntemplates = ["ab", "abc d", "x"]')
    nncert.import_model("checkpoint", "model", layout="gpt2")
    (claim,) = nncert.prove("model", "t.toml", "c.json").report.claims
    reference = GPT2LMHeadModel.from_pretrained("checkpoint", attn_implementation="sdpa").double()
    for tokens, margin in zip(load_task("t.toml").domain, claim.figures["margins"], strict=True):
        best = reference(torch.tensor([tokens])).logits[0, -1].detach().topk(2).values
        assert float(margin) == pytest.approx(float(best[0] - best[1]), rel=1e-9)
    body = json.loads(Path("c.json").read_text())
    for decisions, verdict, reason in (
        (lambda d: [d[0] ^ 1, *d[1:]], "refuted", "does not win"),
        (lambda d: d[1:], "error", "expected 3 entries"),
        (lambda d: [256, *d[1:]], "error", "not a candidate"),
    ):
        forged = json.loads(json.dumps(body))
        (stated,) = forged["statement"]["claims"]
        stated["decisions"] = decisions(stated["decisions"])
        Path("forged.json").write_text(json.dumps(forged))
        expect(nncert.check("forged.json", files=["checkpoint"]), verdict, reason)


def test_from_the_checkpoint_to_a_certificate(capsys):
    Path("r.toml").write_text(RECIPE + "gates.perplexity_rise = 9")
    assert main(["distill", "r.toml", "--text", TEXT, "-o", "run"]) == 0
    assert "passes the gates (measured, not proved)" in capsys.readouterr().out
    assert sorted(p.name for p in Path("run/model").iterdir()) == [
        "model.json",
        "patch.safetensors",
    ]
    expect(nncert.check("run/cert.json"), "error", "model.safetensors")
    report = nncert.check("run/cert.json", files=["checkpoint"], prompts=True, jobs=2)
    assert [claim.verdict for claim in report.claims] == ["proved"] * 4
    assert 2 <= report.claims[0].figures["distinct_residuals"] <= 12
    assert "'f(def, {yz)'" in report.setting["prompts"]
    gates = json.loads(Path("run/gates.json").read_text())["measured"][-1]
    assert nncert.scan("run/model", "task.toml").right == gates["right"] == 24
    assert gates["load_bearing"] == (gates["right_without_head"] <= 0.6 * 24)


def test_no_certificate_is_written_if_a_gate_fails(monkeypatch):
    from nncert.training import grafting

    monkeypatch.setattr(grafting, "perplexity", lambda _, __, use=None: 10.2 if use else 10)
    Path("r.toml").write_text(RECIPE.replace("steps = 40", "steps = 1, max_steps = 80"))
    result = nncert.distill_checkpoint("r.toml", TEXT, "run")
    assert (result.report, [gates.passed for gates in result.gates]) == (None, [False] * 2)
    assert any(gates.right == gates.circuit_right == 24 for gates in result.gates)
    assert not any(Path("run").iterdir())


@pytest.mark.parametrize("task", ["quote_close", "bracket_type"])
def test_ranked_extraction_from_a_sample_holds_on_the_whole_domain(task, monkeypatch):
    monkeypatch.setattr(extraction, "_SAMPLE", 2)
    model = ROOT / "weights" / "distilled" / "small_norm_free"
    assert len(nncert.extract(model, task, "circuit.json").best.circuit) < 8
    claims = ["faithfulness", "edge_necessity"]
    assert (
        nncert.prove(model, task, "c.json", circuit="circuit.json", claims=claims).report.verdict
        == "proved"
    )
