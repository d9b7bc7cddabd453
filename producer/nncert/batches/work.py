"""What a worker does with one job. It saves the result itself, so a lost parent loses nothing."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Sequence
from pathlib import Path

import nncert
from nncert.batches.jobs import Job
from nncert.batches.results import Result, finished, save
from nncert.deadlines import time_limit
from nncheck.errors import BadInput
from nncheck.printing import first_rejection
from nncheck.verdicts import Report, prevailing

_ALONE = threading.Lock()
"""Z3 and torch's thread count belong to the whole process."""


def _detail(report: Report) -> str:
    figures = {key: value for claim in report.claims for key, value in claim.figures.items()}
    shown = [key for key in ("min_margin", "min_radius", "leaves") if key in figures]
    return first_rejection(report) or ", ".join(f"{key} {figures[key]}" for key in shown)


def _result(folder: Path, reports: Sequence[Report]) -> Result:
    written = {
        Path(report.certificate).relative_to(folder).as_posix(): report.statement_sha256 or ""
        for report in reports
        if report.verdict != "rejected"
    }
    detail = "; ".join(filter(None, map(_detail, reports)))
    return Result(prevailing(report.verdict for report in reports), 0, detail, written)


def _run(job: Job, folder: Path, device: str) -> Result:
    path = folder / "certs" / f"{job.name}.json"
    if job.function == "demo":
        proofs = nncert.demo(folder / "certs" / job.name, device=device, **job.arguments)
        return _result(folder, [proof.report for proof in proofs])
    if job.function == "robust":
        return _result(folder, [nncert.robust(output=path, device=device, **job.arguments).report])
    answer = nncert.verify(output=path, device=device, **job.arguments)
    if answer.report is None or answer.word == "unknown":
        return Result("undecided", detail=answer.word)
    return _result(folder, [answer.report])


def work(job: Job, folder: Path, device: str) -> Result:
    """A job that its time limit cannot stop ends the process. Its next try finds its result."""
    with _ALONE:
        if earlier := finished(folder, job):
            return earlier
        started = time.process_time()

        def saved(result: Result) -> Result:
            seconds = round(time.process_time() - started, 2)
            return save(folder, job, result._replace(seconds=seconds))

        limit = job.arguments["timeout"] if job.function == "verify" else math.inf
        try:
            with time_limit(limit, lambda: saved(Result("undecided", detail="timed-out")), 1):
                result = _run(job, folder, device)
        except BadInput as problem:
            result = Result("error", detail=str(problem))
        except Exception as problem:
            result = Result("error", detail=f"it stopped on {type(problem).__name__}: {problem}")
        return saved(result)
