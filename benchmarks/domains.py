"""Softmax models on their whole domains: `python benchmarks/domains.py DATA`."""

import sys
import tempfile
from pathlib import Path

from measure import ROOT, check, header, nncert, row

CASES = [
    ("dyck/dyck10.pt", "dyck:10", "equivalence"),
    ("dyck/dyck16.pt", "dyck:16", "equivalence"),
    ("modadd/grokked.safetensors", "modadd:113", "equivalence"),
    ("modadd/flawed.safetensors", "modadd:113", "equivalence"),
    ("modadd/flawed.safetensors", "modadd:113", "accuracy"),
]
SCALING = """
candidates = [0, 1]
reference = "return 0"
domain.templates = [["first", { slot = "bit", times = 11 }]]
domain.slots = { bit = [0, 1], first = { start = 0, stop = COUNT } }
"""
RECIPE = """
tasks = ["task.toml"]
training = { steps = 20, learning_rate = 0.01, batch_size = 64 }
[model]
vocabulary = 20
context = 12
width = 16
layers = 2
heads = 2
mlp_width = 32
norm = { kind = "layernorm", epsilon = 1e-5 }
attention = { kind = "softmax", scale = "1/sqrt(8)" }
activation = "gelu"
"""


def run_case(name: str, model: Path, task: str | Path, claim: str) -> None:
    cert = model.with_name("cert.json")
    proving = nncert("prove", model, "--task", task, "--claims", claim, "-o", cert)
    checking = check(cert)
    found = checking.report()["claims"][0]
    figure = found.get("right") or found.get("min_margin") or len(found["counterexamples"])
    row(
        name,
        claim,
        found["verdict"],
        figure,
        proving.seconds,
        checking.seconds,
        round(checking.megabytes),
    )


def main(data: Path, scratch: Path) -> None:
    header("Model", "Claim", "Verdict", "Margin or count", "Prove s", "Check s", "Check MB")
    model = scratch / "model"
    for source, task, claim in CASES:
        layout = ROOT / "examples" / "layouts" / f"{task.partition(':')[0]}.toml"
        nncert("import", data / source, "--layout", layout, "-o", model)
        run_case(Path(source).stem, model, task, claim)
    (scratch / "recipe.toml").write_text(RECIPE)
    for count in (2, 20):
        (scratch / "task.toml").write_text(SCALING.replace("COUNT", str(count)))
        nncert("train", scratch / "recipe.toml", "-o", model)
        run_case(
            f"LayerNorm and GELU, {count * 2**11} inputs",
            model,
            scratch / "task.toml",
            "equivalence",
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
