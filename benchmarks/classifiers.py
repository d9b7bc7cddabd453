"""Image robustness: `python benchmarks/classifiers.py DATA/classifiers/instances.csv`.

Further arguments, such as `--float32`, go to `nncert robust`.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from measure import check, header, nncert, row
from nncert.batches.instance_lists import read_instances


def main(instances: Path, cert: Path, options: list[str]) -> None:
    header(
        "Network", "Spec", "Verdict", "By", "Search s", "Whole s", "Check s", "Check MB", "Size kB"
    )
    totals = Counter[str]()
    seconds = {"search": 0.0, "check": 0.0}
    for network, spec, limit, expected in read_instances(instances):
        arguments = ("--spec", spec, "--timeout", str(limit), "--json", "-o", cert)
        cert.with_suffix(".msgpack").unlink(missing_ok=True)
        whole = nncert("robust", network, *arguments, *options)
        checking, (search,) = check(cert), whole.report()["searches"]
        verdict = checking.report()["verdict"]
        totals[verdict if verdict == expected else f"{verdict}, but expected {expected}"] += 1
        totals["fool onnxruntime"] += bool(search["fools_float32"])
        if expected == "proved":
            seconds["search"] += search["seconds"]
            seconds["check"] += checking.seconds
        size = sum(path.stat().st_size for path in cert.parent.iterdir()) // 1000
        costs = search["seconds"], whole.seconds, checking.seconds, round(checking.megabytes), size
        row(Path(network).stem, Path(spec).stem, verdict, search["method"], *costs)
    print(f"\n{dict(totals)}")
    print("Robust cases, CPU s in all: search {search:.1f}, check {check:.1f}".format(**seconds))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder, "cert.json"), sys.argv[2:])
