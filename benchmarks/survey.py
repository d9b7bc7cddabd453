"""Every command on a small input and on one ten times the size: `python benchmarks/survey.py`.

Each is timed as a whole process, and as its function alone in a process that has its libraries.
Words after the script's name keep just the rows that hold one, and those that make their inputs.
"""

from __future__ import annotations

import importlib
import io
import os
import subprocess
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from measure import ROOT, header, measure, row

SCALES = (1, 10)
TASK = "model --task task.toml"
IMAGES = "robust net.onnx --image images.npy --label labels.npy --epsilon 0.001"
# What grows, and the arguments. OUT stands before the name of a result.
CASES = {
    "train": ("100 steps", "train recipe.toml --steps {steps} -o OUTmodel"),
    "import": ("1M parameters", "import gpt --layout gpt2 -o OUTimported"),
    "extract": ("450 inputs", f"extract {TASK} -o OUTcircuit.json"),
    "prove, circuit": ("450 inputs", f"prove {TASK} --circuit circuit.json -o OUTcert.json"),
    "prove, model": ("450 inputs", f"prove {TASK} -o OUTwhole.json"),
    "nncheck": ("450 inputs", "cert.json"),
    "nncheck --show": ("450 inputs", "--show cert.json"),
    "report": ("450 inputs", "report cert.json -o OUTpage.html"),
    "bundle": ("450 inputs", "bundle cert.json -o OUTbundle"),
    "probe": ("450 inputs", f"probe {TASK}"),
    "scan": ("450 inputs", f"scan {TASK}"),
    "boundary": ("450 inputs", f"boundary {TASK} -o OUTedge.json"),
    "equate": ("7 tokens", "equate left.prog right.prog -o OUTprograms.json"),
    "lean --no-build": ("7 tokens", "lean programs.json --no-build -o OUTlean"),
    "equate with a task": ("", "equate spec.prog task.toml -o OUTlink.json"),
    "chain": ("450 inputs", "chain link.json cert.json -o OUTchain.json"),
    "robust, 4 images": ("width 100", f"{IMAGES} -o OUTimages.json"),
    "robust --float32": ("width 100", f"{IMAGES} --float32 -o OUTfloat32.json"),
    "verify, query": ("width 100", "verify query.vnnlib --network net.onnx --timeout 60"),
    "export, query": ("width 100", "export query.vnnlib --network net.onnx -o OUTquery.smt2"),
    "verify, contract": ("5 constraints", "verify contract.spec --network net.toml"),
    "batch": ("5 instances", "batch list.csv --workers 1 -o OUTbatch"),
    "train-lm": ("10 steps", "train-lm lm.toml --text text.txt --steps {few} -o OUTlm"),
    "perplexity": ("40 kB", "perplexity lm --text text.txt --tokenizer bytes"),
}
MAKERS = ("train", "extract", "prove, circuit", "equate", "equate with a task", "train-lm")


def arguments(name: str, scale: int, prefix: str) -> tuple[str, list[str]]:
    text = CASES[name][1].format(steps=100 * scale, few=10 * scale).replace("OUT", prefix)
    return "nncheck" if name.startswith("nncheck") else "nncert", text.split()


def function_seconds(name: str, scale: int, prefix: str) -> float:
    package, words = arguments(name, scale, prefix)
    with redirect_stdout(io.StringIO()), redirect_stderr(errors := io.StringIO()):
        start = sum(os.times()[:4])
        if importlib.import_module(f"{package}.cli").main(words) in (1, 2):
            raise RuntimeError(f"{name}: {errors.getvalue()}")
    return sum(os.times()[:4]) - start


def main(words: list[str], folder: Path) -> None:
    """Processes come first, while this one is small: a child's peak memory starts at its own."""
    shown = [name for name in CASES if CASES[name][0] and any(w in name for w in words or [""])]
    runs, seconds = {}, dict[tuple[str, int], float]()
    for scale in SCALES:
        (folder / str(scale)).mkdir()
        os.chdir(folder / str(scale))
        subprocess.run(
            [sys.executable, ROOT / "benchmarks/survey_inputs.py", str(scale)], check=True
        )
        for name in filter([*shown, *MAKERS].__contains__, CASES):
            package, command = arguments(name, scale, "")
            runs[name, scale] = measure(sys.executable, "-m", package, *command)
    for scale, prefix in [(SCALES[0], "warm_"), *((scale, "again_") for scale in SCALES)]:
        os.chdir(folder / str(scale))
        seconds |= {(name, scale): function_seconds(name, scale, prefix) for name in shown}
    sizes = ["Process s", "Function s", "MB"]
    header("Command", "Small input", *sizes, *(f"×10: {size}" for size in sizes))
    for name in shown:
        keys = [(name, scale) for scale in SCALES]
        cells = [(runs[key].seconds, seconds[key], round(runs[key].megabytes)) for key in keys]
        row(name, CASES[name][0], *cells[0], *cells[1])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:], Path(scratch))
