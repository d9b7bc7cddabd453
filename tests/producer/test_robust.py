import csv
import json
import subprocess
import sys
import warnings
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import nncert
from networks import Sketch, enclosed, random_classifier
from nncert.claims.image_attempts import Attempt
from nncert.claims.image_robustness import ImageSearch
from nncert.cli import main
from nncert.models.onnx_files import load_network
from nncheck.formats.files import read_file
from support import DATA, ROOT, expect, needs_data

DIGITS = ROOT / "weights" / "digits"
SEVEN = ROOT / "examples" / "digits" / "seven.png"
ROBUST = ["robust", str(DIGITS / "network.onnx"), "-o", "cert.json"]
IMAGE = [*ROBUST, "--image", str(SEVEN), "--label", "7"]
PIXELS = np.asarray(Image.open(SEVEN))

pytestmark = pytest.mark.usefixtures("in_scratch")


def claim():
    return json.loads(Path("cert.json").read_text())["statement"]["claims"][0]


@pytest.mark.parametrize(
    ("options", "status", "lines"),
    [
        (["--epsilon", "8/255"], 0, ["verified", "proved by"]),
        (["--epsilon", "0.3"], 3, ["not verified", "counterexample that also fools onnxruntime"]),
        (["--epsilon", "0.1", "--timeout", "1e-9"], 4, ["not verified", "time-out"]),
        (["--max-radius"], 0, ["verified", "proved by"]),
    ],
)
def test_the_first_two_lines(options, status, lines, capsys):
    assert main([*IMAGE, *options]) == status
    first, second = capsys.readouterr().out.splitlines()[:2]
    assert (first, second[: len(lines[1])]) == tuple(lines)
    assert nncert.check("cert.json").exit_status == status


def test_the_same_inputs_give_the_same_bytes():
    def run():
        main([*IMAGE, "--max-radius"])
        return Path("cert.json").read_bytes(), Path("cert.msgpack").read_bytes()

    assert run() == run()


def test_a_wrong_label_is_refuted_by_the_image_itself():
    result = nncert.robust(ROBUST[1], "cert.json", images=[SEVEN], labels=[1], epsilon=0)
    assert expect(result.report, "refuted")["counterexample_distance"] == "0"


def test_certified_accuracy(capsys):
    np.save("x.npy", np.load(DIGITS / "images.npy")[:30, 0])
    np.save("y.npy", np.load(DIGITS / "labels.npy")[:30])
    assert main([*ROBUST, "--image", "x.npy", "--label", "y.npy", "--epsilon", "0.08"]) == 3
    proved = sum(found.verdict == "proved" for found in nncert.check("cert.json").claims)
    assert 10 < proved < 30
    assert f"certified accuracy {proved / 30:.2%} of 30 images" in capsys.readouterr().out


def test_every_way_to_give_an_image_states_the_same():
    Image.fromarray(PIXELS).convert("RGB").save("rgb.png")
    Image.fromarray(PIXELS.astype(np.uint16) * 257).save("deep.png")
    np.save("bytes.npy", PIXELS.ravel())
    ratios = " , ".join(f"{value}/255" for value in PIXELS.ravel())
    Path("a b_0.05.txt").write_bytes(f"\ufeff 7 \r\n\r\n{ratios},\r\n".encode())
    main([*IMAGE, "--epsilon", "0.05"])
    expected = claim()
    for options in (
        ["--image", name, "--label", "7", "--epsilon", "1/20"]
        for name in ("rgb.png", "deep.png", "bytes.npy")
    ):
        assert main([*ROBUST, *options]) == 0
        assert claim() == expected
    assert main([*ROBUST, "--spec", "a b_0.05.txt"]) == 0
    assert claim() == expected


@pytest.mark.parametrize("shape", [[1, 3, 2, 4], [1, 2, 4, 3]])
def test_colours_and_their_normalisation_go_where_the_network_has_them(shape):
    g, axis = Sketch(shape), shape.index(3)
    g("ReduceMean", "x", [a for a in (1, 2, 3) if a != axis])
    Image.new("RGB", (4, 2), (255, 51, 0)).save("red.png")
    options = {"images": ["red.png"], "labels": [1], "epsilon": 0}
    path = g.save(Path("n.onnx"))
    expect(nncert.robust(path, "cert.json", **options).report, "refuted")
    report = nncert.robust(path, "cert.json", **options, mean=[0.5, 0, 0], std=[1, 0.1, 1]).report
    assert float(expect(report, "proved")["min_margin"]) == pytest.approx(1.5)
    assert f"mean (0.5, 0, 0) and std (1, 0.1, 1) along axis {axis}" in report.claims[0].statement


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ([], "give from 1 to"),
        (["--image", str(SEVEN), "--label", "7"], "give --epsilon"),
        (["--image", str(SEVEN), "--epsilon", "0"], "1 images and 0 labels"),
        (["--image", str(SEVEN), "--label", "10", "--epsilon", "0"], "10 is outside the limits"),
        (["--image", str(SEVEN), "--label", "7", "--epsilon", "0,1"], "is not a number"),
        (
            ["--image", str(SEVEN), "--label", "7", "--epsilon", "0", "--std", "0"],
            "must be positive",
        ),
        (
            ["--image", str(SEVEN), "--label", "7", "--epsilon", "0", "--mean", "0,0,0"],
            "no single axis",
        ),
        (["--image", "big.npy", "--label", "7", "--epsilon", "0"], "outside the range 0 to 1"),
        (["--image", "small.npy", "--label", "7", "--epsilon", "0"], "does not clearly fit"),
        (["--image", "short_0.1.txt", "--label", "7", "--epsilon", "0"], "not a readable PNG"),
        (["--spec", "short_0.1.txt"], "2 pixels do not fit"),
        (["--spec", "gap_0.1.txt"], "pixels[1]"),
    ],
)
def test_bad_input(options, reason, capsys):
    np.save("big.npy", PIXELS * 1.0)
    np.save("small.npy", PIXELS[:4])
    Path("short_0.1.txt").write_text("7\n0,1")
    Path("gap_0.1.txt").write_text("7\n0,,1")
    assert main([*ROBUST, *options]) == 2
    assert reason in capsys.readouterr().err
    assert not Path("cert.json").exists()


def test_a_wrong_attempt_is_not_the_end(monkeypatch):
    attempts = ImageSearch.attempts
    monkeypatch.setattr(ImageSearch, "attempts", lambda s: iter([Attempt("luck"), *attempts(s)]))
    assert main([*IMAGE, "--epsilon", "0.3"]) == 3


@pytest.mark.parametrize("seed", range(6))
def test_the_checker_finds_what_the_search_saw(seed, monkeypatch):
    """No proof from floats may need a second try."""
    g, seen, attempts = random_classifier(seed), [], ImageSearch.attempts
    monkeypatch.setattr(ImageSearch, "attempts", lambda s: seen.append(s) or attempts(s))
    images = list(g.random.random([5, 2, 4, 4]))
    labels = [np.argmax([r.lower for r in enclosed(g.network(), x.ravel())]) for x in images]
    result = nncert.robust(
        g.save(Path("n.onnx")), "cert.json", images=images, labels=labels, epsilon=0.01
    )
    assert result.certified_accuracy > 0
    assert len(seen) == 5


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first = nn.Sequential(
            nn.ZeroPad2d((1, 0, 0, 1)), nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU()
        )
        self.branch = nn.Sequential(nn.Conv2d(4, 4, 3, padding="same", groups=2), nn.LeakyReLU(0.2))
        self.last = nn.Sequential(nn.Dropout(), nn.Linear(20, 300), nn.ReLU(), nn.Linear(300, 3))
        self.first[2].running_var.uniform_(0.5, 2)

    def forward(self, x):
        x = self.first((x - 0.5) / 0.25)
        x = x + self.branch(x)
        pooled = nn.functional.avg_pool2d(x, 2).permute(0, 2, 3, 1).reshape(x.size(0), -1)
        return self.last(torch.cat([pooled, nn.functional.adaptive_avg_pool2d(x, 1).flatten(1)], 1))


@pytest.mark.parametrize("dynamo", [False, True])
def test_both_exporters(dynamo):
    module, x = Residual().eval(), torch.rand(2, 2, 5, 5)
    options = {"dynamic_shapes": [{0: "n"}]} if dynamo else {"dynamic_axes": {"x": {0: "n"}}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(module, (x,), "n.onnx", input_names=["x"], dynamo=dynamo, **options)
    logits = module(x)[0].detach()
    ranges = enclosed(load_network(read_file("n.onnx", 10**9)).network, x[0].ravel().tolist())
    assert [float(r.lower) for r in ranges] == pytest.approx(logits.tolist(), abs=1e-5)
    report = nncert.robust(
        "n.onnx", "cert.json", images=[x[0]], labels=[logits.argmax()], epsilon=1e-3
    ).report
    expect(report, "proved")
    assert ("data n.onnx.data" in report.files) == dynamo
    if dynamo:
        data = Path("n.onnx.data").read_bytes()
        Path("n.onnx.data").write_bytes(bytes([data[0] ^ 1]) + data[1:])
        expect(nncert.check("cert.json"), "rejected", "n.onnx.data has the SHA-256")
        body = json.loads(Path("cert.json").read_text())
        del body["statement"]["network"]["data n.onnx.data"]
        Path("cert.json").write_text(json.dumps(body))
        expect(nncert.check("cert.json"), "error", "does not pin its data")


def test_a_module_is_exported_with_its_own_weights():
    module, x = Residual(), torch.rand(2, 5, 5)
    label = module.eval()(x[None]).argmax()
    module.train()
    report = nncert.robust(
        module, "cert.json", images=[x], labels=[label], epsilon=Fraction(1, 999)
    ).report
    assert module.training
    assert "1 BatchNormalization" in report.setting["network"][1]
    expect(nncert.check("cert.json"), "proved")


def test_the_digits_recipe():
    assert nncert.train("digits", "d", steps=150).accuracy > 0.8
    assert load_network(read_file("d/network.onnx", 10**9)).network.input_shape == (1, 1, 8, 8)


@needs_data
@pytest.mark.parametrize("name", ["fc_7", "conv_2"])
def test_course_cases(name):
    folder = DATA / "classifiers"
    for network, spec, _, expected in csv.reader(
        (folder / "instances.csv").read_text().splitlines()
    ):
        if f"/{name}/" in spec:
            expect(
                nncert.robust(folder / network, "cert.json", specs=[folder / spec]).report, expected
            )


def test_an_easy_image_needs_no_torch(tmp_path):
    arguments = [
        ROOT / "weights/digits/network.onnx",
        "--image",
        ROOT / "examples/digits/seven.png",
    ]
    arguments += ["--label", "7", "--epsilon", "0.08", "-o", tmp_path / "c.json"]
    script = (
        "import sys; sys.modules['torch'] = None; import nncert.__main__ as m; sys.exit(m.main())"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script, "robust", *arguments], text=True
    )
    assert printed.startswith("verified\nproved by DeepPoly")
