import copy
import hashlib
import json
import random
from fractions import Fraction

import msgpack
import numpy as np
import pytest
from onnx.external_data_helper import set_external_data

import nncert
from networks import Sketch, random_classifier, runtime
from nncheck.printing import theorem
from support import ROOT, expect


class ImageForgery:
    def __init__(self, folder, onnx, claim, evidence, steps=None):
        self.folder, self.onnx, self.steps = folder, onnx, steps
        self.claim, self.evidence = (
            {"kind": "image_robustness", "clip": ["0", "1"], **claim},
            evidence,
        )

    @staticmethod
    def of(folder, certificate):
        body, beside = json.loads(certificate.read_text()), certificate.parent
        onnx = (beside / body["statement"]["network"]["onnx"]["path"]).read_bytes()
        with (beside / body["bulk"]["path"]).open("rb") as stream:
            steps = list(msgpack.Unpacker(stream))
        return ImageForgery(folder, onnx, body["statement"]["claims"][0], {}, steps)

    def pinned(self, name, data):
        (self.folder / name).write_bytes(data)
        return {"path": name, "sha256": hashlib.sha256(data).hexdigest()}

    def check(self, change=lambda body: None, **options):
        statement = {"network": {"onnx": self.pinned("n.onnx", self.onnx)}, "claims": [self.claim]}
        body = {"format": "nncert-certificate", "version": 1, "statement": statement}
        body["evidence"] = [dict(self.evidence)]
        if self.steps is not None:
            bulk = b"".join(map(msgpack.packb, self.steps))
            body["bulk"], body["evidence"][0]["steps"] = self.pinned("bulk", bulk), [0, len(bulk)]
        change(body)
        (self.folder / "forged.json").write_text(json.dumps(body))
        return nncert.check(self.folder / "forged.json", **options)


@pytest.fixture
def digit(tmp_path):
    return ImageForgery.of(tmp_path, ROOT / "certs" / "digit.json")


def two_pixels(folder, epsilon, evidence, steps=None, **claim):
    """The logits are the pixels, so the margin at (0.7, 0.1) lasts until epsilon is 0.3."""
    g = Sketch([1, 2])
    g("Relu", "x")
    claim = {"label": 0, "epsilon": epsilon, "image": ["0.7", "0.1"], **claim}
    return ImageForgery(folder, g.proto().SerializeToString(), claim, evidence, steps)


@pytest.mark.parametrize(
    ("epsilon", "evidence", "steps", "verdict", "reason"),
    [
        ("0.29", {}, None, "proved", "margin at least 0.0199"),
        ("0.2" + "9" * 30, {}, None, "undecided", "neither"),
        ("0.2" + "9" * 30, {"bits": 128}, None, "proved", ""),
        ("0.3", {"bits": 1024}, [], "rejected", "class 1: the margin's bound"),
        ("0.3", {"counterexample": ["0.4", "0.4"]}, None, "refuted", "(margin <= 0)"),
        (
            "0.4",
            {"counterexample": ["0.4" + "0" * 400 + "1", "0.4"]},
            None,
            "rejected",
            "still wins",
        ),
        (
            "0.2" + "9" * 30,
            {"counterexample": ["0.4", "0.4"]},
            None,
            "rejected",
            "pixel 0 is outside",
        ),
        ("1", {"counterexample": ["-0.1", "0"]}, None, "rejected", "pixel 0 is outside"),
        ("1", {"counterexample": ["0"]}, None, "error", "expected 2 entries"),
        ("1", {"counterexample": ["1", "0"], "logits": ["0", "1"]}, None, "error", "unknown field"),
        ("0.2", {"beyond": ["0.3", "0.3"]}, None, "proved", "beyond epsilon"),
        ("0.2", {"beyond": ["0.5", "0.3"]}, None, "rejected", "still wins"),
        ("0.2", {"beyond": ["0.7", "1.1"]}, None, "rejected", "outside"),
        ("0.2", {"bits": 33}, None, "error", "expected one of"),
        ("0.2", {"steps": [0, 0]}, None, "error", "pins no `bulk`"),
        ("-0.1", {}, None, "error", "must not be negative"),
    ],
)
def test_at_the_boundary(tmp_path, epsilon, evidence, steps, verdict, reason):
    expect(two_pixels(tmp_path, epsilon, evidence, steps).check(), verdict, reason)


@pytest.mark.parametrize(
    ("claim", "verdict", "reason"),
    [
        ({"label": 1}, "undecided", ""),
        ({"label": 2}, "error", "outside the limits"),
        ({"label": -1}, "error", "outside the limits"),
        ({"clip": ["1", "0"]}, "error", "outside the range 1 to 0"),
        ({"image": ["7", "0"]}, "error", "pixel 0 is 7"),
        ({"image": ["0.7"]}, "error", "1 pixels do not fit"),
        ({"kind": "robustness"}, "error", "unknown value"),
        ({"min_margin": "9"}, "error", "unknown field"),
        ({"normalisation": {"mean": ["0"], "std": ["-1"]}}, "error", "must be positive"),
        ({"normalisation": {"mean": ["0", "0"], "std": ["1"], "axis": 1}}, "error", "2 entries"),
        ({"normalisation": {"mean": ["0", "0"], "std": ["1", "0.1"], "axis": 1}}, "undecided", ""),
        ({"normalisation": {"mean": ["0", "0"], "std": ["1", "9"], "axis": 1}}, "proved", ""),
    ],
)
def test_forged_statements(tmp_path, claim, verdict, reason):
    expect(two_pixels(tmp_path, "0.1", {}, **claim).check(), verdict, reason)


def test_one_class_always_wins(tmp_path):
    g = Sketch([1, 2])
    g("ReduceMean", "x")
    forgery = two_pixels(tmp_path, "0", {})
    forgery.onnx = g.proto().SerializeToString()
    expect(forgery.check(), "error", "one output")


def test_the_theorem_states_everything(digit):
    text = theorem(digit.check())
    for words in (
        "within 0.1 ",
        "from 0 to 1",
        "class 7 strictly exceeds",
        "not float32",
        "sha256",
    ):
        assert words in text


def hint(forgery):
    return forgery.steps[-1]["hints"][0]


@pytest.mark.parametrize(
    ("change", "verdict", "reason"),
    [
        (lambda f: f.claim.update(epsilon="0.3"), "rejected", "is not positive"),
        (lambda f: f.claim.update(label=1), "rejected", "is not positive"),
        (lambda f: f.steps.pop(), "rejected", "is not positive"),
        (lambda f: f.steps[-1].update(lower=[0], hints=[]), "rejected", "is not positive"),
        (
            lambda f: hint(f).update(slopes=b"\x81" * len(hint(f)["slopes"])),
            "rejected",
            "out of range",
        ),
        (lambda f: hint(f).update(slopes=hint(f)["slopes"][1:]), "error", "bytes, found"),
        (lambda f: hint(f).update(layer=0), "error", "no activation"),
        (lambda f: hint(f)["neurons"].reverse(), "error", "rising order"),
        (lambda f: f.steps[0].update(upper=[-1]), "error", "outside the limits"),
        (lambda f: f.steps[0].update(stable=[3]), "error", "unknown field 'stable'"),
        (lambda f: f.steps.append(f.steps[0]), "error", "asked for before"),
        (lambda f: f.steps.append({"solver": "unsat"}), "error", "unknown field"),
    ],
)
def test_forged_steps(digit, change, verdict, reason):
    expect(digit.check(), "proved")
    change(digit)
    expect(digit.check(), verdict, reason)


@pytest.mark.parametrize(
    ("change", "verdict", "reason"),
    [
        (lambda b: b["bulk"].update(sha256="0" * 64), "rejected", "the statement pins"),
        (lambda b: b["statement"]["network"]["onnx"].update(sha256="0" * 64), "rejected", "pins"),
        (lambda b: b["evidence"][0].update(steps=[0, 9]), "error", "cut short"),
        (
            lambda b: b["statement"]["network"].update(
                {"data bulk": {"sha256": b["bulk"]["sha256"]}}
            ),
            "error",
            "does not use",
        ),
        (lambda b: b["statement"].update(task={}), "error", "unknown field 'task'"),
    ],
)
def test_forged_bindings(digit, change, verdict, reason):
    expect(digit.check(change), verdict, reason)


def test_a_smaller_epsilon_is_another_statement(digit):
    pinned = [digit.check().statement_sha256]
    digit.claim["epsilon"] = "0.09"
    expect(digit.check(expect_statements=pinned), "rejected", "the statement has the SHA-256")


@pytest.mark.parametrize("seed", [0, 2, 3, 4, 5])  # networks whose decision can be changed
def test_no_mutation_proves_what_has_a_counterexample(tmp_path, seed):
    g, draw = random_classifier(seed), random.Random(seed)
    path, image = g.save(tmp_path / "net.onnx"), g.random.random(g.shape, np.float32)
    label = int(runtime(path.read_bytes(), image).argmax())
    result = nncert.robust(
        path, tmp_path / "c.json", images=[image], labels=[label], max_radius=True
    )
    figures = expect(result.report, "proved")
    forgery = ImageForgery.of(tmp_path, tmp_path / "c.json")
    forgery.claim["epsilon"] = figures["counterexample_distance"]
    assert Fraction(figures["epsilon"]) > Fraction(forgery.claim["epsilon"]) / 3
    original = forgery.steps
    for _ in range(25):
        forgery.steps = [copy.deepcopy(step) for step in original if draw.random() < 0.95]
        for entry in (entry for step in forgery.steps for entry in step["hints"]):
            rate = draw.choice([0, 0.05, 1])
            entry["slopes"] = bytes(
                draw.randint(0, 128) if draw.random() < rate else k for k in entry["slopes"]
            )
        if draw.random() < 0.3:
            draw.shuffle(forgery.steps)
        expect(forgery.check(), "rejected", "is not positive")


def test_external_data_is_bound_to_its_location_and_role(tmp_path):
    g = Sketch([1, 2])
    g("Sub", g("Add", "x", [9.0, 0.0]), [0.0, 0.5])
    model, pins = g.proto(), {}
    forgery = two_pixels(tmp_path, "0", {})
    for tensor, name in zip(model.graph.initializer, "ab", strict=True):
        pins[f"data {name}"] = {"sha256": forgery.pinned(name, tensor.raw_data)["sha256"]}
        set_external_data(tensor, name)
        tensor.ClearField("raw_data")
    forgery.onnx = model.SerializeToString()
    a, b = (pin["sha256"] for pin in pins.values())

    def check(pins, *expected):
        return forgery.check(
            lambda body: body["statement"]["network"].update(pins), expect_files=expected
        )

    onnx = check(pins).files["onnx"]
    expect(check(pins, onnx, f"data a={a}", f"data b={b}"), "proved")
    expect(check(pins, onnx, f"data a={a}"), "rejected", "add 'data b=HASH'")
    expect(check(pins, f"data a={b}"), "rejected", "pins no file")
    expect(check(pins, a), "rejected", "as onnx")  # a real model could be passed off as data
    expect(
        check(dict(zip(pins, reversed(pins.values()), strict=True))), "rejected", "has the SHA-256"
    )
    expect(check(pins | {"data ../a": pins["data a"]}), "error", "outside")
