"""A batch's folder: a record for each finished job, the certificates, and a summary."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nncert.batches.jobs import Job
from nncert.certificates import read_certificate
from nncert.inputs import read_text
from nncert.outputs import json_bytes, write_file
from nncheck.errors import BadInput, Rejected, printable

SUMMARY = "summary.csv"
COLUMNS = ("job", "verdict", "expected", "seconds", "detail", "certificate", "statement_sha256")


class Result(NamedTuple):
    verdict: str
    seconds: float = 0
    """CPU time of the search and the check."""
    detail: str = ""
    certificates: Mapping[str, str] = {}
    """The hash of each one's statement, by its path in the batch's folder."""

    def contradicts(self, job: Job) -> bool:
        return {self.verdict, job.expected} == {"proved", "refuted"}


def _record(folder: Path, job: Job) -> Path:
    return folder / "results" / f"{job.name}.json"


def save(folder: Path, job: Job, result: Result) -> Result:
    write_file(_record(folder, job), json_bytes(result._asdict()))
    return result


def finished(folder: Path, job: Job) -> Result | None:
    """An earlier result, unless it was an error, or a file that it rests on has changed."""
    try:
        result = Result(**json.loads(read_text(_record(folder, job))))
        for path, statement in result.certificates.items():
            certificate = read_certificate(folder / path)
            certificate.open_files((), {})
            certificate.open_bulk((), {})
            if certificate.statement_sha256 != statement:
                return None
    except (BadInput, Rejected, ValueError, TypeError):
        return None
    return None if result.verdict == "error" else result


def row(job: Job, result: Result) -> list[str]:
    paths, hashes = "; ".join(result.certificates), "; ".join(result.certificates.values())
    cells = job.title, result.verdict, job.expected, f"{result.seconds:.2f}", result.detail
    return list(map(printable, [*cells, paths, hashes]))


def write_summary(folder: Path, rows: Sequence[tuple[Job, Result]]) -> None:
    """An apostrophe keeps a spreadsheet from taking a name for a formula."""
    stream = io.StringIO()
    table = [
        ["'" * cell.lstrip().startswith(tuple("=+-@")) + cell for cell in row(*r)] for r in rows
    ]
    csv.writer(stream).writerows([COLUMNS, *table])
    write_file(folder / SUMMARY, stream.getvalue().encode("utf-8-sig"))
