"""Inputs for the speed survey, each written at a scale of 1 or 10 into the current folder."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnx
import safetensors.numpy

_TASK = '''
candidates = [0, 1]
reference = """
large = 0
for token in tokens:
    if token == 19:
        large = 1
return large
"""
invariance = """
large = 0
for token in tokens:
    large = max(large, token // 19)
return large
"""
[domain]
templates = [["first", "digit", "digit", 20]]
slots = {{ first = {{ start = 0, stop = {first} }}, digit = {{ start = 5, stop = 20 }} }}
'''
_RECIPE = """
tasks = ["task.toml"]
[model]
vocabulary = 21
context = 4
width = 16
layers = 2
heads = 2
mlp_width = 32
norm = { kind = "layernorm", epsilon = 1e-5 }
attention = { kind = "sparsemax", scale = 0.3 }
activation = "relu"
[training]
steps = 100
max_steps = 1000
margin = 3
learning_rate = 0.01
batch_size = 256
"""
_COUNTERS = {
    "left.prog": "s = 0\nfor t in tokens:\n    s += 3 * t\nreturn s % {n}",
    "right.prog": "r = 0\nfor t in tokens:\n    r = (r + t) % {n}\nreturn 3 * r % {n}",
}
_DRAW = np.random.default_rng(2027)


def _floats(*shape: int) -> np.typing.NDArray[np.float32]:
    return np.asarray(_DRAW.normal(size=shape) / shape[0] ** 0.5, np.float32)


def _checkpoint(layers: int) -> None:
    """In GPT-2's layout, with 0.8 million parameters in each layer."""
    shapes = {"ln_1": [256], "attn.c_attn": [256, 768], "attn.c_proj": [256, 256]}
    shapes |= {"ln_2": [256], "mlp.c_fc": [256, 1024], "mlp.c_proj": [1024, 256]}
    parts = {f"h.{k}.{name}": shape for k in range(layers) for name, shape in shapes.items()}
    tensors = {"wte.weight": _floats(1000, 256), "wpe.weight": _floats(64, 256)}
    for name, shape in (parts | {"ln_f": [256]}).items():
        tensors |= {f"{name}.weight": _floats(*shape), f"{name}.bias": _floats(shape[-1])}
    Path("gpt").mkdir()
    safetensors.numpy.save_file(tensors, "gpt/model.safetensors")
    Path("gpt/config.json").write_text(json.dumps({"n_head": 4}))


def _classifier(width: int, images: int) -> None:
    """A random network of three layers, images with its own labels, and a query about the first."""
    weights = [_floats(196, width), _floats(width, 64), _floats(64, 10)]
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        net (float[1, 196] x) => (float[1, 10] y)
        { a = MatMul(x, w0) b = Relu(a) c = MatMul(b, w1) d = Relu(c) y = MatMul(d, w2) }""")
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(w, f"w{k}") for k, w in enumerate(weights)
    )
    onnx.save(model, "net.onnx")
    pixels = _DRAW.integers(0, 256, [images, 196], np.uint8)
    logits = np.maximum(np.maximum(pixels / 255 @ weights[0], 0) @ weights[1], 0) @ weights[2]
    np.save("images.npy", pixels)
    np.save("labels.npy", logits.argmax(1))
    best, lines = logits[0].argmax(), [f"(declare-const Y_{j} Real)" for j in range(10)]
    for i, x in enumerate(pixels[0] / 255):
        lines += [f"(declare-const X_{i} Real) (assert (<= {x - 1e-3:.5f} X_{i} {x + 1e-3:.5f}))"]
    rivals = " ".join(f"(>= Y_{j} Y_{best})" for j in range(10) if j != best)
    Path("query.vnnlib").write_text("\n".join([*lines, f"(assert (or {rivals}))"]))


def _contract(constraints: int) -> None:
    layers = [(_floats(6, 3), "relu"), (_floats(6, 6), "relu"), (_floats(2, 6), "linear")]
    Path("net.toml").write_text(
        "".join(
            f'[[layer]]\nweights = {w.astype(float).round(2).tolist()}\nactivation = "{kind}"\n'
            for w, kind in layers
        )
    )
    head = "inputs x[3]\noutputs y[2]\nassume abs(x) <= 1\n"
    lines = [f"x[0] >= {k / constraints} -> abs(y[0] - y[1]) <= 0.6\n" for k in range(constraints)]
    Path("contract.spec").write_text(head + "".join(lines))
    for k, line in enumerate(lines):
        Path(f"part{k}.spec").write_text(head + line)
    Path("list.csv").write_text("".join(f"net.toml,part{k}.spec\n" for k in range(constraints)))


def write_inputs(scale: int) -> None:
    Path("task.toml").write_text(_TASK.format(first=2 * scale))
    Path("recipe.toml").write_text(_RECIPE)
    language = _RECIPE.partition("[model]")[2].partition("[training]")[0]
    language = language.replace("= 21", "= 256").replace("context = 4", "context = 64")
    training = "[training]\nsteps = 10\nlearning_rate = 0.01\n"
    Path("lm.toml").write_text(f'tokenizer = "bytes"\n[model]{language}{training}')
    Path("text.txt").write_text("\n".join(topics.values())[: 40_000 * scale], "utf-8")
    for name, text in _COUNTERS.items():
        Path(name).write_text(f"alphabet = range({7 * scale})\n" + text.format(n=7 * scale))
    Path("spec.prog").write_text(
        "count = 0\nfor token in tokens:\n    if token == 19:\n        count += 1\n"
        "return min(count, 1)"
    )
    _checkpoint(scale)
    _classifier(100 * scale, 4)
    _contract(5 * scale)


if __name__ == "__main__":
    write_inputs(int(sys.argv[1]))
