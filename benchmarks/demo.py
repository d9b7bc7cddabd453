"""Run `nncert demo` for several seeds: `python benchmarks/demo.py [COUNT]`."""

import sys
import tempfile
import time
from pathlib import Path

from measure import check, header, nncert, row


def main(seeds: int, scratch: Path) -> None:
    header("Seed", "Claims proved", "Wall s", "CPU s")
    for seed in range(seeds):
        folder, start = scratch / str(seed), time.monotonic()
        run = nncert("demo", "--seed", str(seed), "-o", folder)
        wall = time.monotonic() - start
        verdicts = [
            c["verdict"] for p in folder.glob("*.json") for c in check(p).report()["claims"]
        ]
        row(seed, f"{verdicts.count('proved')} of {len(verdicts)}", wall, run.seconds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(int(sys.argv[1]) if sys.argv[1:] else 5, Path(temporary))
