"""Whole-process times of the example contracts, and of larger networks with a contract."""

import random
import tempfile
from pathlib import Path

from measure import ROOT, check, header, nncert, row

EXAMPLES = [
    ("and_gate", "fuzzy", "network"),
    ("and_gate", "exact", "network"),
    ("and_gate", "exact", "piecewise"),
    ("xor", "xor", "network"),
    ("tanh", "controller", "network"),
    ("softmax", "steering", "network"),
]
SHAPES = [("relu", 2, 8), ("relu", 2, 16), ("relu", 4, 32), ("tanh", 2, 8), ("tanh", 4, 32)]
HULL = """inputs x[{inputs}]
outputs y
assume abs(x) <= 1
below: y <= {bound}
above: x[0] >= 0.5 or abs(x[1]) <= 0.1 -> y >= -{bound}
"""


def random_layers(activation: str, inputs: int, width: int) -> str:
    draw, tables = random.Random(width), []
    for before, size, kind in (
        (inputs, width, activation),
        (width, width, activation),
        (width, 1, "linear"),
    ):
        rows = [
            [round(draw.gauss(0, 1.5 / before**0.5), 3) for _ in range(before)] for _ in range(size)
        ]
        bias = [round(draw.gauss(0, 0.3), 3) for _ in range(size)]
        tables.append(f'[[layer]]\nweights = {rows}\nbias = {bias}\nactivation = "{kind}"\n')
    return "\n".join(tables)


def report(name: str, spec: Path, network: Path, cert: Path) -> None:
    run = nncert("verify", spec, "--network", network, "-o", cert, "--json", "--timeout", "120")
    verdicts = ", ".join(claim["verdict"] for claim in run.report()["claims"])
    row(name, verdicts, run.seconds, check(cert).seconds)


def main() -> None:
    header("Contract", "Verdicts", "Verify s", "Check s")
    with tempfile.TemporaryDirectory() as temporary:
        cert, spec, network = (Path(temporary, name) for name in ("c.json", "c.spec", "n.toml"))
        for folder, contract, layers in EXAMPLES:
            home = ROOT / "examples" / folder
            name = f"{folder}: {contract}, {layers}"
            report(name, home / f"{contract}.spec", home / f"{layers}.toml", cert)
        for activation, inputs, width in SHAPES:
            spec.write_text(HULL.format(inputs=inputs, bound=3))
            network.write_text(random_layers(activation, inputs, width))
            report(f"random {activation}, {inputs}-{width}-{width}-1", spec, network, cert)


if __name__ == "__main__":
    main()
