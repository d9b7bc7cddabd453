"""From a certificate file to a report: the checker's one entry point."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import filterfalse

from nncheck import limits
from nncheck.claims.equal_programs import EqualPrograms
from nncheck.claims.passes import Progress
from nncheck.errors import BadInput, Rejected
from nncheck.formats.certificate import EXTERNAL, Certificate, parse_certificate
from nncheck.formats.files import File, read_file
from nncheck.network_checks import check_network
from nncheck.transformer_checks import check_transformer
from nncheck.verdicts import Outcome, Report, prevailing

INTEGERS = {"numbers": ["integers without any limit on their size"]}


def check_certificate(
    source: str | os.PathLike[str] | File,
    *,
    files: Sequence[str] = (),
    held: Sequence[File] = (),
    jobs: int = 1,
    expect_statements: Collection[str] = (),
    expect_files: Collection[str] = (),
    prompts: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Check a certificate, given by its path or its contents. Pinned files may be `held` in memory.

    Whatever goes wrong ends as a verdict that is not `proved`.
    """

    def check(certificate: Certificate, pinned: Mapping[str, File]) -> Outcome:
        if not 1 <= jobs <= limits.JOBS:
            raise BadInput(f"--jobs {jobs} is outside the limits 1 to {limits.JOBS}")
        bulk = certificate.open_bulk(files, in_memory)
        if "network" in certificate.statement:
            return check_network(certificate, pinned, bulk, jobs, progress)
        if "model" in certificate.statement:
            return check_transformer(certificate, pinned, jobs, progress, prompts)
        return Outcome(INTEGERS, [EqualPrograms(c).check(proof) for c, proof in certificate.claims])

    in_memory = {file.sha256: file for file in held}
    return report_on(source, check, files, in_memory, expect_statements, expect_files)


def report_on(
    source: str | os.PathLike[str] | File,
    examine: Callable[[Certificate, Mapping[str, File]], Outcome],
    folders: Sequence[str],
    held: Mapping[str, File],
    expect_statements: Collection[str],
    expect_files: Collection[str],
) -> Report:
    """Open the statement and its files, and turn every failure into a verdict."""
    report = Report(source.name if isinstance(source, File) else os.fspath(source), "error")
    try:
        for folder in filterfalse(os.path.isdir, folders):
            raise BadInput(f"--files {folder}: not a folder")
        file = source if isinstance(source, File) else read_file(source, limits.JSON_BYTES)
        certificate = parse_certificate(file)
        report = report._replace(statement_sha256=certificate.statement_sha256)
        _require_expected(certificate, expect_statements, expect_files)
        pinned = certificate.open_files(folders, held)
        setting, findings = examine(certificate, pinned)
        return report._replace(
            verdict=prevailing(finding.verdict for finding in findings),
            files={role: file.sha256 for role, file in pinned.items()},
            setting=setting,
            claims=findings,
        )
    except BadInput as problem:
        return report._replace(message=str(problem))
    except Rejected as problem:
        return report._replace(verdict="rejected", message=f"{report.certificate}: {problem}")
    except Exception as problem:
        cause = f"the check stopped on {type(problem).__name__}: {problem}"
        return report._replace(message=f"{report.certificate}: {cause}")


def _require_expected(
    certificate: Certificate, statements: Collection[str], files: Collection[str]
) -> None:
    found = certificate.statement_sha256
    if statements and found not in statements:
        raise Rejected(f"the statement has the SHA-256 {found}, not {' or '.join(statements)}")
    pins = {role: pin.sha256 for role, pin in certificate.pins.items()}
    data = [role for role in pins if role.startswith(EXTERNAL)]
    expected = [entry.rpartition("=")[::2] for entry in files]
    for role, digest in expected:
        # Any file can pass for data or for a base model, so those need their role.
        roles = [role] if role else [r for r in pins if not r.startswith((EXTERNAL, "base "))]
        if digest not in map(pins.get, roles):
            where = " or ".join(roles)
            raise Rejected(f"the statement pins no file with the SHA-256 {digest} as {where}")
    if {"base weights", "base description"} & dict(expected).keys() == {"base weights"}:
        raise Rejected(
            "the base weights are expected, but not how they are read: add 'base description=HASH'"
        )
    if any(digest == pins.get("onnx") for _, digest in expected):
        for role in sorted(set(data) - {role for role, _ in expected}):
            raise Rejected(f"the ONNX file is expected, but not its weights: add '{role}=HASH'")
