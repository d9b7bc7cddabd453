"""Run an instances.csv through `nncert verify`, and through Marabou with and without proofs."""

import argparse
import gzip
import re
import shutil
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from measure import check, header, measure, nncert, row
from nncert.batches.instance_lists import read_instances

WORDS = {"unsat": "proved", "sat": "refuted"}


class Outcome(NamedTuple):
    verdict: str
    seconds: float
    """CPU time of the whole process."""


def plain(path: Path, scratch: Path) -> Path:
    if path.suffix != ".gz":
        return path
    (scratch / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    return scratch / path.stem


def marabou(command: str, network: Path, spec: Path, limit: float, *options: str) -> Outcome:
    run = measure(
        "timeout", "-s", "KILL", "--foreground", str(limit), command, network, spec, *options
    )
    found = re.search(r"^(unsat|sat)\s*$", run.output, re.MULTILINE)
    return Outcome(WORDS[found[1]] if found else "undecided", run.seconds)


def ours(network: Path, spec: Path, limit: float, scratch: Path) -> tuple[Outcome, list[object]]:
    """The check is also timed on its own, and the search is the rest of the process."""
    cert, start = scratch / "cert.json", time.monotonic()
    run = nncert("verify", spec, "--network", network, "--timeout", str(limit), "-o", cert)
    wall, word = time.monotonic() - start, run.output.partition("\n")[0] or "error"
    if word not in WORDS or wall > limit:
        return Outcome("late" if word in WORDS else word, run.seconds), [wall, "", "", "", ""]
    checking, size = check(cert), sum(path.stat().st_size for path in scratch.glob("cert.*"))
    costs = [
        wall,
        run.seconds - checking.seconds,
        checking.seconds,
        round(checking.megabytes),
        size // 1000,
    ]
    return Outcome(checking.report()["verdict"], run.seconds), list(costs)


def plot(solved: dict[str, list[float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure()
    axes = figure.subplots()
    for tool, seconds in solved.items():
        axes.plot(range(1, len(seconds) + 1), sorted(seconds), ".-", label=tool)
    axes.set(xlabel="instances solved", ylabel="CPU seconds for one instance", yscale="log")
    axes.legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("instances", type=Path, nargs="+")
    parser.add_argument("--match", default="", help="run only the rows that match this pattern")
    parser.add_argument("--limit", type=float, default=float("inf"), help="cap each time limit")
    parser.add_argument("--marabou", default=shutil.which("Marabou"), help="its command, or ''")
    parser.add_argument("--plot", type=Path, help="write a cactus plot")
    options = parser.parse_args()
    peers = {"Marabou": [], "Marabou with proofs": ["--prove-unsat"]} if options.marabou else {}
    solved: dict[str, list[float]] = {tool: [] for tool in ["nncert", *peers]}
    header(
        "Network", "Spec", "Expected", *solved, "Wall s", "Search s", "Check s", "Check MB", "kB"
    )
    rows = [row for path in options.instances for row in read_instances(path)]
    rows = [row for row in rows if re.search(options.match, ",".join(map(str, row)))]
    for network, spec, stated, expected in rows:
        paths, limit = (Path(network), Path(spec)), min(stated or options.limit, options.limit)
        with tempfile.TemporaryDirectory() as temporary:
            outcome, costs = ours(*paths, limit, Path(temporary))
            outcomes = {"nncert": outcome}
            for tool, flags in peers.items():
                net, query = (plain(path, Path(temporary)) for path in paths)
                outcomes[tool] = marabou(options.marabou, net, query, limit, *flags)
        cells = []
        for tool, (verdict, seconds) in outcomes.items():
            wrong = {verdict, expected} == {"proved", "refuted"}
            cells.append(f"{verdict}{' (CONTRADICTS)' * wrong} {seconds:.1f}")
            solved[tool] += [seconds] * (verdict in WORDS.values())
        row(paths[0].stem, paths[1].stem, expected, *cells, *costs)
    for tool, times in solved.items():
        print(f"{tool}: {len(times)} of {len(rows)} solved, in {sum(times):.1f} CPU s")
    if options.plot:
        plot(solved, options.plot)


if __name__ == "__main__":
    main()
