import json

import numpy as np
import pytest
import safetensors.numpy

import nncert
from nncert.models.smt_weights import _names
from support import DATA, ROOT, needs_data

EXPECTED = [
    ("bandnorm", "quote_close", 0.0750060130631, None, 0.152566098361),
    ("bandnorm", "bracket_type", 0.0885292097401, None, 0.142700556994),
    ("norm_free", "quote_close", 3.72243135820, 0.275345212392, 89.8239021898),
    ("norm_free", "bracket_type", 3.52568429297, 0.204344466026, 80.9631807065),
    ("program_heads", "quote_close", 7.17827883050, 0.548703601790, 7.53389322553),
    ("program_heads", "bracket_type", 9.78741603638, 0.579561153186, 37.3761421624),
]


@needs_data
@pytest.mark.parametrize(("name", "task", "margin", "radius", "whole"), EXPECTED)
def test_the_published_circuits(tmp_path, name, task, margin, radius, whole):
    source, model, cert = DATA / "circuits" / name, tmp_path / "m", tmp_path / "cert.json"
    nncert.import_model(source / "smt_weights.json", model)
    report = nncert.prove(model, task, cert, circuit=source / f"{task}.json").report
    equivalence, *_, robustness = report.claims
    fragile = (name, task) == ("bandnorm", "bracket_type")
    assert [c.verdict for c in report.claims] == ["proved"] * 3 + [["proved", "refuted"][fragile]]
    assert float(equivalence.figures["min_margin"]) == pytest.approx(margin, rel=1e-10)
    if radius:
        assert float(robustness.figures["min_radius"]) == pytest.approx(radius, rel=1e-10)
    if fragile:
        assert float(robustness.figures["min_radius"]) == pytest.approx(0.000545, rel=0.012)
    assert ("raw token ids" in str(report.setting)) == (name == "program_heads")
    figures = nncert.prove(model, task, cert).report.claims[0].figures
    assert float(figures["min_margin"]) == pytest.approx(whole, rel=1e-10)


@pytest.fixture
def exported():
    tensors = safetensors.numpy.load_file(ROOT / "weights" / "small" / "model.safetensors")
    sizes = {
        "d_model": 16,
        "n_layers": 2,
        "n_heads": 2,
        "vocab_size": 32,
        "d_ff": 64,
        "head_dim": 8,
    }
    variants = {
        "norm_variant": "signed_l1_band_norm",
        "attn_variant": "sparsemax",
        "activation_variant": "leaky_relu",
    }
    arrays = {name: tensors[role].tolist() for role, name in _names(2).items()}
    return tensors, {**sizes, **variants, "half_low": 4.4, "half_high": 8.4, **arrays}


def test_import_keeps_every_bit(tmp_path, exported):
    tensors, data = exported
    (tmp_path / "w.json").write_text(json.dumps(data))
    stored = safetensors.numpy.load(nncert.import_model(tmp_path / "w.json", tmp_path).weights.data)
    assert all(np.array_equal(stored[role], tensors[role]) for role in tensors)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda d: d["wte"][3].pop(), r"wte\[3\]: expected 16 entries"),
        (lambda d: d.pop("lm_head"), "'lm_head' is missing"),
        (lambda d: d.update(extra=[1]), "unknown field 'extra'"),
        (lambda d: d.update(lm_head_bias=[float("nan")] * 32), "lm_head_bias"),
        (lambda d: d.update(lm_head_bias=[1e39] * 32), "too large for float32"),
        (lambda d: d.update(norm_variant="batch"), "unknown value 'batch'"),
    ],
)
def test_bad_files(tmp_path, exported, change, reason):
    change(exported[1])
    (tmp_path / "w.json").write_text(json.dumps(exported[1]))
    with pytest.raises(nncert.BadInput, match=reason):
        nncert.import_model(tmp_path / "w.json", tmp_path / "m")
