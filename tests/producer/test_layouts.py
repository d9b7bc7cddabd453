"""Imports, against the forward pass of the library that saved the weights."""

import json
import re

import pytest
import safetensors.torch
import torch
import transformer_lens
import transformers

import nncert
from nncert.cli import main
from nncert.models.bridge import to_module
from nncheck.arithmetic.vectors import Precision
from nncheck.models.evaluator import Evaluator
from support import DATA, ROOT, Forgery, expect, needs_data

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
TOKENS = [3, 0, 4, 4, 1]
LAYOUTS = ROOT / "examples" / "layouts"


def randomised(module):
    torch.manual_seed(0)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return module.eval().requires_grad_(False)


def assert_same_logits(model, expected, tolerance=1e-9):
    logits = Evaluator(model, None, range(5), Precision(128))(TOKENS).logits
    expected = pytest.approx(expected[0, -1].tolist(), abs=tolerance)
    assert [value / logits.denominator for value in logits.values] == expected
    assert to_module(model, torch.float64)(torch.tensor([TOKENS]))[0].tolist() == expected


def gpt2(**options):
    sizes = {"vocab_size": 5, "n_positions": 6, "n_embd": 8, "n_layer": 2, "n_head": 2}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, **options)
    return randomised(transformers.GPT2LMHeadModel(config))


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        (torch.float32, {}),
        (torch.float16, {"activation_function": "gelu", "layer_norm_epsilon": 0.1}),
        (torch.bfloat16, {"tie_word_embeddings": False, "n_inner": 3}),
        (torch.float64, {"activation_function": "relu", "scale_attn_weights": False}),
    ],
)
def test_gpt2(tmp_path, dtype, options):
    module = gpt2(**options).to(dtype)
    module.save_pretrained(tmp_path / "hub")
    model = nncert.import_model(tmp_path / "hub", tmp_path / "m", layout="gpt2")
    assert model.weights.data == (tmp_path / "hub" / "model.safetensors").read_bytes()
    assert_same_logits(model, module.double()(torch.tensor([TOKENS])).logits)


def test_gpt2_from_a_torch_file_with_tied_weights(tmp_path):
    module = gpt2()
    torch.save(module.state_dict(), tmp_path / "w.pt")
    model = nncert.import_model(
        tmp_path / "w.pt", tmp_path / "m", layout="gpt2", settings={"n_head": 2}
    )
    assert_same_logits(model, module.double()(torch.tensor([TOKENS])).logits)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"normalization_type": None, "act_fn": "gelu", "use_attn_scale": False},
        {"normalization_type": "LNPre", "act_fn": "gelu_new", "attn_scale": 3.5},
        {"normalization_type": "RMS", "eps": 0.25, "attention_dir": "bidirectional"},
        {"attn_only": True, "act_fn": None},
    ],
    ids=str,
)
def test_transformer_lens(tmp_path, options):
    sizes = {"n_layers": 2, "d_model": 8, "n_ctx": 6, "d_head": 3, "n_heads": 2, "d_vocab": 5}
    config = transformer_lens.HookedTransformerConfig(
        **sizes, **{"act_fn": "relu", **options}, device="cpu"
    )
    module = randomised(transformer_lens.HookedTransformer(config))
    torch.save(module.state_dict(), tmp_path / "w.pt")
    (tmp_path / "config.json").write_text(json.dumps(config.to_dict(), default=str))
    model = nncert.import_model(tmp_path / "w.pt", tmp_path / "m", layout="transformer_lens")
    assert_same_logits(model, module(torch.tensor([TOKENS])), 1e-4)


class Payload:
    def __reduce__(self):
        return print, ("it ran",)


@pytest.mark.parametrize(
    ("change", "options", "reason"),
    [
        (lambda s: s.update(extra=torch.zeros(1)), [], "'extra' is left over"),
        (lambda s: s.pop("transformer.h.1.ln_2.bias"), [], "'h.1.ln_2.bias' is missing"),
        (
            lambda s: s.update({"transformer.ln_f.bias": torch.zeros(7)}),
            [],
            "ln_f.bias' has the shape [7]",
        ),
        (
            lambda s: s.update({"transformer.h.0.attn.c_attn.bias": torch.zeros(7)}),
            [],
            "cannot be split",
        ),
        (lambda s: s["transformer.wpe.weight"].fill_(torch.nan), [], "wpe.weight' holds NaN"),
        (lambda s: s.update(epoch=3), [], "'epoch' is not a named tensor"),
        (lambda s: s.update(code=Payload()), [], "weights_only"),
        (len, ["--set", "activation_function=silu"], "'silu' is not supported"),
        (len, ["--set", "scale_attn_by_inverse_layer_idx=True"], "is not supported"),
        (len, ["--set", "n_head=3"], "has the shape"),
        (len, ["--set", "n_head"], "KEY=VALUE"),
        (len, ["--layout", "transformer_lens"], "needs 'act_fn'"),
        (len, ["--layout", "llama"], "no built-in layout"),
    ],
)
def test_bad_imports(tmp_path, capsys, change, options, reason):
    state = dict(gpt2().state_dict())
    change(state)
    torch.save(state, tmp_path / "w.pt")
    command = ["import", str(tmp_path / "w.pt"), "--layout", "gpt2", "--set", "n_head=2", *options]
    assert main([*command, "-o", str(tmp_path / "m")]) == 2
    output = capsys.readouterr()
    assert (reason in output.err, output.out) == (True, ""), output.err
    assert not (tmp_path / "m").exists()


def test_the_source_is_never_overwritten(tmp_path):
    gpt2().save_pretrained(tmp_path)
    with pytest.raises(nncert.BadInput, match="another tool's"):
        nncert.import_model(tmp_path, tmp_path, layout="gpt2")


@pytest.mark.parametrize(
    ("role", "changes", "reason"),
    [
        ("layers.0.query.weight", {"split": [3, 3]}, "3 is outside the limits"),
        ("layers.0.query.weight", {"split": [-1, 3]}, "-1 is outside the limits"),
        ("layers.0.query.weight", {"transpose": [0, 0]}, "has not the axes"),
        ("layers.0.query.weight", {"split": [0, 2]}, "but layers.0.query.weight needs [8, 8]"),
        ("layers.0.up.weight", {"transpose": False}, "but layers.0.up.weight needs [32, 8]"),
        ("layers.0.up.weight", {"name": "transformer.h.1.mlp.c_fc.weight"}, "has no role"),
    ],
)
def test_forged_views(tmp_path, role, changes, reason):
    gpt2().save_pretrained(tmp_path / "hub")
    model = nncert.import_model(tmp_path / "hub", tmp_path / "m", layout="gpt2")
    forgery, description = (
        Forgery.about(tmp_path, model, "invariance"),
        json.loads(model.description.data),
    )
    description["tensors"][role] |= changes
    (tmp_path / "model" / "model.json").write_text(json.dumps(description))
    forgery.repin()
    forgery.expect("error", reason)


def test_ignored_tensors_are_named_in_the_theorem(tmp_path):
    state = {name: t.clone() for name, t in gpt2().transformer.state_dict().items()}
    safetensors.torch.save_file(
        state | {"h.0.attn.bias": torch.ones(2)}, tmp_path / "w.safetensors"
    )
    model = nncert.import_model(
        tmp_path / "w.safetensors", tmp_path / "m", layout="gpt2", settings={"n_head": 2}
    )
    report = Forgery.about(tmp_path, model, "invariance").check()
    assert "stored, but not used: 'h.0.attn.bias'" in report.setting["model"]
    assert "used in part, or more than once: 'wte.weight'" in report.setting["model"]


def test_the_walkthrough(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, commands = (ROOT / "docs" / "your-model.md").read_text(), 0
    scope = {"__name__": "walkthrough"}
    for language, text in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(text, scope)
        elif language == "toml":
            (tmp_path / text.split()[1]).write_text(text)
        else:
            for line in text.splitlines():
                assert main(line.split()[1:]) == 0
                commands += 1
    assert commands >= 2
    assert [claim.verdict for claim in nncert.check("cert.json").claims] == ["proved"] * 2


@needs_data
def test_the_published_dyck_model(tmp_path):
    nncert.import_model(DATA / "dyck" / "dyck10.pt", tmp_path, layout=LAYOUTS / "dyck.toml")
    claims = ["equivalence", "robustness"]
    proof = nncert.prove(tmp_path, "dyck:10", tmp_path / "cert.json", claims=claims)
    figures = expect(proof.report, "proved")
    assert figures["min_margin"].startswith("6.39566873")
    assert figures["min_margin_at"] == list(map(int, "0001011110"))


@needs_data
def test_the_flawed_adder(tmp_path):
    source = DATA / "modadd" / "flawed.safetensors"
    nncert.import_model(source, tmp_path, layout=LAYOUTS / "modadd.toml")
    proof = nncert.prove(tmp_path, "modadd:113", tmp_path / "cert.json")
    assert len(expect(proof.report, "refuted")["counterexamples"]) == 7
