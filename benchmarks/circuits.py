"""Prove and check the six published circuits: `python benchmarks/circuits.py DATA/circuits`."""

import sys
import tempfile
from pathlib import Path

from measure import check, header, nncert, row


def main(data: Path, scratch: Path) -> None:
    header("Circuit", "Verdict", "Margin", "Radius", "Prove s", "Check s", "Check MB")
    total = 0.0
    for source in sorted(data.glob("*/smt_weights.json")):
        model, cert = scratch / source.parent.name, scratch / "cert.json"
        nncert("import", source, "-o", model)
        for task in ("quote_close", "bracket_type"):
            circuit = source.with_name(f"{task}.json")
            proving = nncert("prove", model, "--task", task, "--circuit", circuit, "-o", cert)
            checking = check(cert)
            report = checking.report()
            figures = report["claims"][0]["min_margin"], report["claims"][3]["min_radius"]
            costs = proving.seconds, checking.seconds, round(checking.megabytes)
            row(f"{model.name}, {task}", report["verdict"], *figures, *costs)
            total += proving.seconds + checking.seconds
    print(f"\nProving and checking: {total:.1f} CPU s in all")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
