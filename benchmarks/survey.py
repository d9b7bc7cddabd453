"""Every command on a small input and on one ten times the size: `python benchmarks/survey.py`.

Each is timed as a whole process, and as its function alone in a process that has its libraries.
Words after the script's name keep just the rows that hold one, and those that make their inputs.
"""

from __future__ import annotations

import io
import os
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout

import nncert.cli
import nncheck.cli
from measure import header, measure, row
from survey_inputs import write_inputs

TASK = "model --task task.toml"
IMAGES = "robust net.onnx --image images.npy --label labels.npy --epsilon 0.001"
# What grows, and the arguments. OUT is where a result goes, under the name after it.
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


def cpu_seconds() -> float:
    return sum(os.times()[:4])


def run(name: str, scale: int) -> list[object]:
    text = CASES[name][1].format(steps=100 * scale, few=10 * scale)
    package = nncheck if name.startswith("nncheck") else nncert
    whole = measure(sys.executable, "-m", package.__name__, *text.replace("OUT", "").split())
    for prefix in ["warm_"] * (scale == 1) + ["again_"]:  # the first call loads the libraries
        with redirect_stdout(io.StringIO()), redirect_stderr(errors := io.StringIO()):
            start = cpu_seconds()
            if package.cli.main(text.replace("OUT", prefix).split()) in (1, 2):
                raise RuntimeError(f"{name}: {errors.getvalue()}")
    return [whole.seconds, cpu_seconds() - start, round(whole.megabytes)]


def main(words: list[str]) -> None:
    shown = [name for name in CASES if CASES[name][0] and any(w in name for w in words or [""])]
    cells: dict[str, list[object]] = {name: [] for name in CASES if name in [*shown, *MAKERS]}
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            write_inputs(scale)
            for name in cells:
                cells[name] += run(name, scale)
    sizes = ["Process s", "Function s", "MB"]
    header("Command", "Small input", *sizes, *(f"×10: {size}" for size in sizes))
    for name in shown:
        row(name, CASES[name][0], *cells[name])


if __name__ == "__main__":
    main(sys.argv[1:])
