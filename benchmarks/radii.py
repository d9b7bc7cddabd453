"""Cases at each network's limit: `python benchmarks/radii.py DATA/classifiers`."""

import sys
import tempfile
from pathlib import Path

from measure import check, header, nncert, row


def main(data: Path, cert: Path) -> None:
    header("Network", "Proved radius", "Counterexample", "Check s", "Check MB")
    for number, network in enumerate(sorted(data.glob("nets/*.onnx"))):
        kind, name = network.stem.split("_", 1)
        others = [
            path for path in sorted(data.glob(f"specs/*/*_{kind}_*")) if path.parent.name != name
        ]
        for spec in others[number % len(others) :] + others:
            nncert("robust", network, "--spec", spec, "--max-radius", "--timeout", "20", "-o", cert)
            checking = check(cert)
            (found,) = checking.report()["claims"]
            if found["verdict"] == "proved":  # else the network gets this image wrong
                ends = found["epsilon"], f"{float(found.get('counterexample_distance', 'inf')):.3g}"
                row(network.stem, *ends, checking.seconds, round(checking.megabytes))
                break


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder, "cert.json"))
