"""Seeds about transformers: random tiny ones, whose bias is moved until the claim barely stands."""

import json
from fractions import Fraction
from itertools import count
from pathlib import Path
from random import Random

import numpy as np
import safetensors.numpy

import nncert
from campaigns.forging.cases import Case, copied
from campaigns.forging.growing import read_case
from campaigns.forging.oracles import opinion
from campaigns.forging.oracles.terms import Unsure
from nncheck.models.architecture import Architecture
from nncheck.specs.task import Task
from support import BAND, ECHO, edge, field

_FIRST = [
    "first = -1",
    "for token in tokens:",
    "    if first < 0:",
    "        first = token",
    "return first % 2",
]
_MIXED = {
    "domain": {
        "templates": [[{"slot": "any", "times": [1, 2]}]],
        "slots": {"any": {"start": 0, "stop": 2}},
        "inputs": [[2, 1]],
        "filter": ["n = 0", "for token in tokens:", "    n += token + 1", "return abs(n - 3)"],
    },
    "candidates": [0, 1, 2],
    "reference": _FIRST,
    "invariance": _FIRST,
}
_PAIR = ECHO | {"domain": {"inputs": [[0, 1], [1, 0]]}}
_LATEST = {
    "classes": {"marks": [1, 2]},
    "default_weight": "1/4",
    "rules": [
        {
            "weight": "2",
            "select": "latest",
            "conditions": [
                {"feature": "key_token", "operator": "in", "value": "marks"},
                {"feature": "relative_distance", "operator": "<=", "value": 1},
            ],
        }
    ],
}
_PLAIN = {
    "vocabulary": 3,
    "context": 3,
    "width": 2,
    "layers": 1,
    "heads": 2,
    "mlp_width": 2,
    "norm": "none",
    "attention": {"kind": "sparsemax", "scale": "0.7"},
    "activation": {"kind": "leaky_relu", "slope": "1/8"},
}
_WIDER = {"width": 3, "head_width": 1}
_FORMS = {
    "plain": ({}, ECHO),
    "mixed": ({}, _MIXED),
    "bandnorm": (_WIDER | {"norm": BAND}, _PAIR),
    "smooth": (
        _WIDER
        | {"norm": {"kind": "layernorm", "epsilon": "1/8"}, "activation": "gelu"}
        | {"attention": {"kind": "softmax", "scale": "1/sqrt(2)"}},
        _PAIR,
    ),
    "hidden": (
        {"attention": {"kind": "sparsemax", "scale": "1", "causal": False}}
        | {"read_out": {"pooling": "mean", "hidden": 4}},
        _PAIR,
    ),
    "tanh": (
        {"final_norm": {"kind": "rmsnorm", "epsilon": "1/8"}}
        | {"read_out": {"hidden": 2, "activation": "tanh"}},
        _PAIR,
    ),
    "program": ({"programs": {"0.0": _LATEST}}, ECHO),
    "patched": ({"programs": {"0.0": _LATEST, "0.1": _LATEST | {"rules": []}}}, ECHO),
}
_PATH = ["emb -> attn_0_h_0", "attn_0_h_0 -> logits", "emb -> logits"]
_CIRCUITS = {
    "edge_necessity": _PATH,
    "minimality": _PATH,
    "faithfulness": [*_PATH, "emb -> mlp_0", "mlp_0 -> logits"],
    "invariance": [*_PATH, "attn_0_h_0 -> mlp_0", "mlp_0 -> logits"],
    "programs_only": _PATH,
}
_WANTED = [
    ({"kind": "equivalence"}, "plain mixed bandnorm smooth", "plain smooth"),
    ({"kind": "invariance"}, "plain mixed", "plain"),
    ({"kind": "edge_necessity"}, "plain bandnorm", "plain"),
    ({"kind": "faithfulness"}, "plain hidden", "plain"),
    ({"kind": "minimality"}, "plain program", "plain"),
    ({"kind": "accuracy", "at_least": 3, "at_most": 3}, "plain", "mixed"),
    ({"kind": "accuracy", "at_most": 2}, "mixed", ""),
    ({"kind": "accuracy", "at_least": 3}, "", "plain"),
    ({"kind": "decisions", "decisions": [0, 1, 0, 1]}, "plain", "plain"),
    ({"kind": "decisions", "decisions": [1, 0]}, "tanh", ""),
    ({"kind": "load_bearing", "at_most": 2}, "program patched", "program"),
    ({"kind": "programs_only"}, "program", "plain"),
    ({"kind": "local_edit"}, "program patched", "program"),
]


def _drawn(draw, claim, form, edited_elsewhere=False):
    changes, task = _FORMS[form]
    architecture = _PLAIN | changes

    def array(shape):
        values = [draw.randint(-6, 6) / 4 for _ in range(np.prod(shape))]
        return np.array(values, np.float32).reshape(shape)

    tensors = {role: array(s) for role, s in Architecture(field(architecture)).shapes().items()}

    def model(architecture, prefix=""):
        description = {"format": "nncert-model", "version": 1, "architecture": architecture}
        text = json.dumps(description | {"tensors": {role: role for role in tensors}})
        return {
            f"{prefix}description": text.encode(),
            f"{prefix}weights": safetensors.numpy.save(tensors),
        }

    files = model(architecture)
    if form == "patched":
        parts = {"value.weight": (1, 2), "value.bias": (1,), "output.weight": (2, 1)}
        slices = {f"layers.0.heads.1.{part}": array(shape) for part, shape in parts.items()}
        files["patch"] = safetensors.numpy.save(slices)
    if claim["kind"] == "local_edit":
        tensors["layers.0.value.weight"][int(edited_elsewhere)] += 0.25
        files |= model(_PLAIN, "base ")
    statement = {"model": {}, "task": task, "claims": [claim]}
    if edges := _CIRCUITS.get(claim["kind"]):
        statement["circuit"] = {"ablation": "zero", "edges": list(map(edge, edges))}
    header = {"format": "nncert-certificate", "version": 1}
    return Case(copied(header | {"statement": statement, "evidence": [{}]}), files).pin()


def _truth(case):
    try:
        return opinion(case, 0).truth({})[0]
    except Unsure:
        return None


def _thinned(case):
    """One more step of 1/16 in a bias would change the truth, if any number of steps does."""
    truth, ends = _truth(case), {1: case, -1: case}
    for _ in range(64):
        for sign, last in ends.items():
            ends[sign] = last.copy()
            with ends[sign].tensors() as tensors:
                tensors["unembedding.bias"][0] += sign / 16
            if _truth(ends[sign].pin()) != truth:
                return last
    return case


def _varies(case):
    oracle = opinion(case, 0)
    return len({oracle.decision(x, oracle.edges) for x in oracle.inputs}) > 1


def found(claim, form, truth):
    cases = (_drawn(Random(attempt), claim, form, not truth) for attempt in count())
    cases = (case for case in cases if _truth(case) == truth)
    if claim["kind"] == "local_edit":
        return next(cases)
    if claim["kind"] in ("invariance", "faithfulness"):  # a constant model would meet them
        return next(filter(_varies, map(_thinned, filter(_varies, cases))))
    return _thinned(next(cases))


def with_evidence(case):
    claim, statement = case.claim, case.statement
    if claim["kind"] in ("load_bearing", "programs_only", "local_edit", "decisions"):
        return case
    Path("model").mkdir(exist_ok=True)
    Path("model/model.json").write_bytes(case.files["description"])
    Path("model/model.safetensors").write_bytes(case.files["weights"])
    Path("circuit.json").write_text(json.dumps(statement.get("circuit")))
    nncert.prove(
        "model",
        Task(field(statement["task"])),
        "cert.json",
        circuit="circuit.json" if "circuit" in statement else None,
        claims=[claim["kind"]],
        device="cpu",
        **{key: value for key, value in claim.items() if key != "kind"},
    )
    return read_case()


def _robustness(form):
    for attempt in count():
        case = _drawn(Random(attempt), {"kind": "robustness", "epsilon": "1/64"}, form)
        if not (_truth(case) and _varies(case)):
            continue
        case = with_evidence(case)
        finding = case.check().claims[0]
        branches = form not in ("bandnorm", "hidden") or '"sign' in json.dumps(case.evidence)
        if finding.verdict == "proved" and branches and len(case.text()) < 9000:
            break
    for verdict, figure, factor in (
        ("proved", "min_radius", Fraction(255, 256)),
        ("refuted", "counterexample_distance", Fraction(257, 256)),
    ):
        case = case.copy()
        case.claim["epsilon"] = f"{float(Fraction(finding.figures[figure]) * factor):.5g}"
        yield f"robustness/{verdict}/{form}", case


def seeds():
    for claim, *forms in _WANTED:
        for verdict, names in zip(("proved", "refuted"), forms, strict=True):
            for form in names.split():
                case = with_evidence(found(claim, form, verdict == "proved"))
                if (claim["kind"], verdict) == ("decisions", "refuted"):
                    inputs = case.check().claims[0].figures["counterexamples"]
                    case.evidence = {"counterexamples": inputs}
                yield f"{claim['kind']}/{verdict}/{form}", case
    for form in ("bandnorm", "plain", "hidden", "smooth", "tanh"):
        yield from _robustness(form)
