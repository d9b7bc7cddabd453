from dataclasses import replace
from pathlib import Path

import pytest
import torch

import nncert
from nncert.circuits.synthesis import Observed, ranked
from nncert.cli import main
from nncert.models.bridge import to_module
from nncert.models.folder import load_model
from nncert.training import editing, installing, norm_removal
from nncert.training.loop import Examples, seeded
from nncert.training.recipe import load_recipe
from nncheck.formats.fields import Field
from nncheck.models.head_programs import HeadProgram
from support import LAYERNORM, RMSNORM, ROOT, random_model

pytestmark = pytest.mark.usefixtures("in_scratch")
SMALL = (ROOT / "producer" / "nncert" / "recipes" / "small.toml").read_text()
MODELS = ROOT / "weights" / "distilled"
BASE = MODELS / "small_norm_free"


def recipe(settings, tasks='["quote_close", "bracket_type"]'):
    text = SMALL.replace('["quote_close", "bracket_type"]', tasks)
    Path("r.toml").write_text(f"{text}\n[distillation]\n{settings}")
    return "r.toml"


def claims(row):
    return {claim.kind: claim for claim in row.report.claims}


def test_the_small_recipe_ends_in_load_bearing_programs(capsys):
    assert main(["distill", "small", "-o", "run"]) == 0
    table = capsys.readouterr().out
    assert all(
        f"\n{name} " in table for name in ("bandnorm", "norm_free", "programs", "calibrated")
    )
    for task in ("quote_close", "bracket_type"):
        healed = {claim.kind: claim for claim in nncert.check(f"run/programs/{task}.json").claims}
        assert [claim.verdict for claim in healed.values()] == ["proved"] * 7
        assert healed["load_bearing"].figures["right_when_cut"] <= 0.6 * 128
        assert nncert.check(f"run/calibrated/{task}.json").claims[-1].kind == "local_edit"
    module = nncert.load_module("run/programs")
    for layer, head in module.architecture.programs:
        assert not module.layers[layer].query.weight[8 * head : 8 * head + 8].any()


def test_plain_healing_leaves_a_program_that_is_bypassed():
    plain = recipe("ablation = 0\npenalty = 0")
    result = nncert.distill(plain, "run", model=BASE, methods=["healing"])
    bypassed = [claims(row) for row in result.rows if row.report.verdict == "refuted"]
    assert result.verdict == "refuted"
    for found in bypassed:
        assert found.pop("load_bearing").figures["right_when_cut"] > 0.6 * 128
        assert {claim.verdict for claim in found.values()} == {"proved"}


def test_an_interrupted_run_resumes_to_the_same_bytes(monkeypatch):
    quick = recipe("steps = 20\nnorm_steps = 1", '["quote_close"]')
    options = {"model": BASE, "methods": ["calibration"], "device": "cpu"}
    nncert.distill(quick, "whole", **options)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(editing.Editor, "calibrated", interrupt)
        with pytest.raises(KeyboardInterrupt):
            nncert.distill(quick, "parts", **options)
    monkeypatch.setattr(editing.Editor, "norm_free", interrupt)
    assert nncert.distill(quick, "parts", **options).verdict == "proved"
    for path in Path("whole").glob("*/*"):
        assert path.read_bytes() == Path("parts", *path.parts[1:]).read_bytes()
    nncert.prove("parts/calibrated", "quote_close", "parts/calibrated/quote_close.json")
    assert "local_edit" in claims(nncert.distill(quick, "parts", **options).rows[-1])
    with pytest.raises(nncert.BadInput, match="another recipe, seed or model"):
        nncert.distill(quick, "parts", seed=1, **options)
    with pytest.raises(nncert.BadInput, match="not an empty folder"):
        nncert.distill(quick, ".", **options)


def test_drift_is_reported_after_two_more_rounds(monkeypatch):
    monkeypatch.setattr(installing, "installed", lambda module, *_: (module, []))
    quick = recipe("steps = 1\nmax_steps = 1\nnorm_steps = 1", '["quote_close"]')
    result = nncert.distill(quick, "run", model=BASE, methods=["healing"])
    assert sum("drifted onto attn_" in remark for remark in result.remarks) == 3
    assert claims(result.rows[-1])["programs_only"].verdict == result.verdict == "refuted"


@pytest.mark.parametrize(
    "changes",
    [
        {"norm": LAYERNORM},
        {"norm": RMSNORM, "read_out": {"hidden": 3, "pooling": "mean", "norm_first": True}},
    ],
)
def test_the_fold_keeps_the_logits_or_stops(changes):
    loaded = load_recipe(recipe("steps = 1\nmax_steps = 1\nnorm_steps = 2"))
    model = random_model(0, 0.5, vocabulary=32, context=6, **changes)
    tasks = [Examples(task, loaded, torch.device("cpu")) for task in loaded.tasks.values()]

    def remove(tolerance):
        module = to_module(model, torch.float32).requires_grad_()
        strict = replace(
            loaded, distillation=replace(loaded.distillation, fold_tolerance=tolerance)
        )
        return module, norm_removal.without_norms(module, tasks, strict, None)

    faded, folded = remove(1e-3)
    assert not any("norm" in role for role in folded.state_dict())
    assert torch.allclose(tasks[0].logits(faded), tasks[0].logits(folded), atol=1e-3)
    with pytest.raises(nncert.BadInput, match="over the `fold_tolerance`"):
        remove(1e-12)


@pytest.mark.parametrize("select", ["latest", "first"])
def test_synthesis_finds_the_program_that_a_head_follows(select):
    tokens = torch.randint(0, 6, (200, 7), generator=torch.Generator().manual_seed(0))
    tokens[:, 3] = 5
    places = [[j for j, token in enumerate(row) if token >= 4] for row in tokens.tolist()]
    weights = torch.eye(7)[[row[-1 if select == "latest" else 0] for row in places]]
    observed = Observed(tokens, torch.full([200], 6), weights, torch.full([200], 1 / 200))
    best = ranked(observed, {"opener": (4, 5)})[0]
    text = str(HeadProgram(Field(best.as_json(), "")))
    assert best.overlap == 1
    assert text.startswith(f"1 at the {select} key with key_token in [4, 5] (named 'opener');")


def test_a_program_that_changes_a_decision_is_not_accepted(monkeypatch):
    loaded, model = load_recipe(recipe("", '["quote_close"]')), load_model(BASE)
    (circuit,) = editing.Editor(loaded, 0, "cpu").extracted(model).circuits.values()
    circuits = {Examples(loaded.tasks["quote_close"], loaded, torch.device("cpu")): circuit}
    module, found = to_module(model, torch.float32), installing.candidates
    only_bos = "1 at the latest key with key_token == 1"

    def blind(*arguments):
        return [c for c in found(*arguments) if [str(rule) for rule in c.rules] == [only_bos]]

    monkeypatch.setattr(installing, "candidates", blind)
    monkeypatch.setattr(installing, "_steer", lambda *_: None)
    with seeded(loaded, 0):
        assert installing.installed(module, circuits, loaded) == (module, [])


def test_the_boundary(capsys):
    model = str(MODELS / "small_programs")
    assert (
        main(["boundary", model, "--task", "quote_close", "-o", "c.json", "--samples", "300"]) == 3
    )
    assert "other positions" in capsys.readouterr().out
    assert nncert.check("c.json").verdict == "refuted"
    with pytest.raises(nncert.BadInput, match="no input to try"):
        nncert.boundary(model, "quote_close", "none.json", wider="quote_close")
    Path("wider.toml").write_text("candidates = [9, 10]\ndomain.inputs = [[1, 2, 5, 9, 5, 2]]")
    found = nncert.boundary(model, "quote_close", "wider.json", wider="wider.toml")
    assert found.variations["the wider domain"].tried == 1
    assert Path("wider.json").exists() == bool(found.variations["the wider domain"].failing)
    assert not Path("none.json").exists()
