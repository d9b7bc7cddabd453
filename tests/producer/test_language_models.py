import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import nncert
from nncert.cli import main
from support import ROOT

pytestmark = pytest.mark.usefixtures("in_scratch")
TEXT = str(ROOT / "docs" / "format.md")
RECIPE = """tokenizer = "bytes"
[model]
vocabulary = 256
context = 16
width = 16
layers = 1
heads = 2
mlp_width = 32
norm = {norm}
attention = {{ kind = "sparsemax", scale = 0.35 }}
activation = {{ kind = "leaky_relu", slope = 0.01 }}
[training]
steps = 30
learning_rate = 0.02
batch_size = 8
micro_batch = 2
save_every = 10
"""
LAYERNORM = '{ kind = "layernorm", epsilon = 1e-5 }'
BAND = '{ kind = "bandnorm", low = 4.4, high = 8.4 }'


def recipe(norm=LAYERNORM, more='precision = "float32"\nnorm_steps = 3'):
    Path("r.toml").write_text(RECIPE.format(norm=norm) + more)
    return "r.toml"


def train(*arguments, **options):
    return nncert.train_language_model(*arguments, device="cpu", **options)


def test_two_processes_learn_what_one_does():
    alone = train(recipe(), TEXT, "one")
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    command = ["-m", "nncert", "train-lm", "r.toml", "--text", TEXT, "-o", "two", "--device", "cpu"]
    output = subprocess.check_output(
        [sys.executable, *launch, "--nproc-per-node", "2", *command],
        text=True,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )
    assert output.count("wrote two") == 1
    assert (alone.steps, alone.model.architecture.norm.kind) == (42, "none")
    one, two = (nncert.perplexity(name, TEXT, "bytes") for name in ("one", "two"))
    assert one == pytest.approx(two, rel=0.01)
    assert one < 60


@pytest.mark.parametrize("stop", [15, 35])
def test_an_interrupted_run_resumes_to_the_same_bytes(stop):
    def interrupt(done, _):
        if done == stop:
            raise KeyboardInterrupt

    whole, seen = train(recipe(), TEXT, "whole"), []
    with pytest.raises(KeyboardInterrupt):
        train("r.toml", TEXT, "parts", progress=interrupt)
    with pytest.raises(nncert.BadInput, match="another recipe, text, seed or start"):
        train("r.toml", TEXT, "parts", seed=1)
    parts = train("r.toml", TEXT, "parts", progress=lambda done, _: seen.append(done))
    assert (seen[0], parts.model.weights.sha256) == (stop - 4, whole.model.weights.sha256)
    assert sorted(os.listdir("parts")) == ["model.json", "model.safetensors"]


def test_bandnorm_in_bf16_from_a_start_with_other_operators():
    first = train(recipe(more=""), TEXT, "first")
    kept = train(recipe(BAND, ""), TEXT, "kept", start="first", steps=0)
    assert kept.model.weights.sha256 == first.model.weights.sha256
    assert train("r.toml", TEXT, "second", start="first").perplexity < first.perplexity
    Path("t.toml").write_text("candidates = {start = 0, stop = 256}\ndomain.inputs = [[116, 104]]")
    (claim,) = nncert.prove("second", "t.toml", "c.json").report.claims
    best = nncert.load_module("second")(torch.tensor([[116, 104]]))[0].topk(2).values
    assert float(claim.figures["margins"][0]) == pytest.approx(float(best[0] - best[1]), abs=1e-4)


def test_bad_input(capsys):
    Path("short.txt").write_text("too short")
    for settings, text, cause in (
        ((BAND,), TEXT, "BandNorm cannot fade"),
        ((), "short.txt", "the text needs over"),
        ((LAYERNORM, "precision = 'int8'"), TEXT, "unknown value 'int8'"),
    ):
        assert (
            main(["train-lm", recipe(*settings), "--text", text, "-o", "m", "--device", "cpu"]) == 2
        )
        assert cause in capsys.readouterr().err
