"""From a certificate file to a report: the checker's one entry point."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from functools import partial

from nncheck import limits
from nncheck.claims import CLAIMS
from nncheck.claims.claim import Claim
from nncheck.claims.passes import Progress, visit_domain
from nncheck.claims.subject import Subject
from nncheck.errors import BadInput, Rejected
from nncheck.formats.certificate import Certificate, parse_certificate
from nncheck.formats.files import File, open_pinned, read_file
from nncheck.models.model import Model
from nncheck.specs.task import Task
from nncheck.verdicts import Finding, Report, prevailing


def check_certificate(
    source: str | os.PathLike[str] | File,
    *,
    files: Sequence[str] = (),
    jobs: int = 1,
    expect_statements: Collection[str] = (),
    expect_files: Collection[str] = (),
    progress: Progress | None = None,
) -> Report:
    """Check a certificate, given by its path or its contents.

    Whatever goes wrong ends as a verdict that is not `proved`.
    """
    report = Report(source.name if isinstance(source, File) else os.fspath(source), "error")
    try:
        _require_options(files, jobs)
        file = source if isinstance(source, File) else read_file(source, limits.JSON_BYTES)
        certificate = parse_certificate(file)
        report = report._replace(statement_sha256=certificate.statement_sha256)
        _require_expected(certificate, expect_statements, expect_files)
        beside = os.path.dirname(file.name)
        description = open_pinned(certificate.description, beside, files, limits.JSON_BYTES)
        weights = open_pinned(certificate.weights, beside, files, limits.WEIGHT_BYTES)
        return _check_claims(certificate, file, description, weights, jobs, progress)
    except BadInput as problem:
        return report._replace(message=str(problem))
    except Rejected as problem:
        return report._replace(verdict="rejected", message=f"{report.certificate}: {problem}")
    except Exception as problem:
        cause = f"the check stopped on {type(problem).__name__}: {problem}"
        return report._replace(message=f"{report.certificate}: {cause}")


def _require_options(folders: Sequence[str], jobs: int) -> None:
    if not 1 <= jobs <= limits.JOBS:
        raise BadInput(f"--jobs {jobs} is outside the limits 1 to {limits.JOBS}")
    for folder in folders:
        if not os.path.isdir(folder):
            raise BadInput(f"--files {folder}: not a folder")


def _require_expected(
    certificate: Certificate, statements: Collection[str], files: Collection[str]
) -> None:
    found = certificate.statement_sha256
    if statements and found not in statements:
        raise Rejected(f"the statement has the SHA-256 {found}, not {' or '.join(statements)}")
    for digest in files:
        if digest not in (certificate.description.sha256, certificate.weights.sha256):
            raise Rejected(f"the statement pins no file with the SHA-256 {digest}")


def _read_claims(certificate: Certificate, description: File, weights: File) -> list[Claim]:
    model = Model(description, weights)
    circuit = model.graph.parse_circuit(certificate.circuit) if certificate.circuit else None
    subject = Subject(model, Task(certificate.task), circuit)
    return [
        CLAIMS[claim.tag("kind", CLAIMS)](subject, claim, evidence)
        for claim, evidence in certificate.claims
    ]


def _read_again(file: File, description: File, weights: File) -> list[Claim]:
    """For a worker process. It is handed the bytes that were hashed, and opens no file."""
    return _read_claims(parse_certificate(file), description, weights)


def _check_claims(
    certificate: Certificate,
    file: File,
    description: File,
    weights: File,
    jobs: int,
    progress: Progress | None,
) -> Report:
    """Each claim is settled by its evidence alone, or in the one pass over the domain."""
    claims = _read_claims(certificate, description, weights)
    findings: dict[int, Finding] = {}
    for number, claim in enumerate(claims):
        if finding := claim.check_evidence():
            findings[number] = finding
    waiting = [number for number in range(len(claims)) if number not in findings]
    if waiting:
        rebuild = partial(_read_again, file, description, weights)
        tallies = visit_domain(claims, waiting, rebuild, jobs, progress)
        for number, tally in zip(waiting, tallies, strict=True):
            findings[number] = claims[number].check_tally(tally)
    ordered = [findings[number] for number in range(len(claims))]
    return Report(
        file.name,
        prevailing(finding.verdict for finding in ordered),
        statement_sha256=certificate.statement_sha256,
        files={"description": description.sha256, "weights": weights.sha256},
        setting=claims[0].subject.describe(),
        claims=ordered,
    )
