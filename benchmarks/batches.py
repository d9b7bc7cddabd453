"""The first 100 instances of a list, on one worker, on two, and on two of which one is killed.

`python benchmarks/batches.py INSTANCES.csv [PATTERN]` takes the rows whose title matches.
"""

from __future__ import annotations

import re
import sys
import tempfile
import time

import psutil

import nncert
from measure import header, row


def kill_midway(done: int, total: int, *_: object) -> None:
    if done == total // 2:
        children = psutil.Process().children()
        next(child for child in children if "popen_loky" in " ".join(child.cmdline())).kill()


def main(instances: str, pattern: str = "") -> None:
    jobs = [job for job in nncert.instance_jobs(instances) if re.search(pattern, job.title)][:100]
    header("Workers", "Results", "Decided as expected", "Wall s", "Share of serial")
    times = []
    for name, workers, progress in (
        ("1", 1, None),
        ("2", 2, None),
        ("2, one killed", 2, kill_midway),
    ):
        with tempfile.TemporaryDirectory() as folder:
            start = time.monotonic()
            rows = nncert.batch(jobs, folder, workers=workers, progress=progress).rows
            times.append(time.monotonic() - start)
        right = sum(result.verdict == job.expected for job, result in rows)
        row(name, len(rows), right, times[-1], f"{times[-1] / times[0]:.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
