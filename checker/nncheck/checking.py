"""From a certificate file to a report: the checker's one entry point."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from functools import partial

from nncheck import limits
from nncheck.claims.equal_programs import EqualPrograms
from nncheck.claims.passes import Progress
from nncheck.errors import BadInput, Rejected
from nncheck.formats.certificate import EXTERNAL, Certificate, parse_certificate
from nncheck.formats.files import Bulk, File, hash_bulk, open_pinned, read_file
from nncheck.network_checks import check_network
from nncheck.transformer_checks import check_transformer
from nncheck.verdicts import Report, prevailing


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
    report = Report(source.name if isinstance(source, File) else os.fspath(source), "error")
    try:
        _require_options(files, jobs)
        file = source if isinstance(source, File) else read_file(source, limits.JSON_BYTES)
        certificate = parse_certificate(file)
        report = report._replace(statement_sha256=certificate.statement_sha256)
        _require_expected(certificate, expect_statements, expect_files)
        beside = os.path.dirname(file.name)
        in_memory = {file.sha256: file for file in held}

        whole = partial(read_file, limit=limits.WEIGHT_BYTES)
        pinned = {
            role: in_memory.get(pin.sha256) or open_pinned(pin, beside, files, whole)
            for role, pin in certificate.pins.items()
            if not role.startswith(EXTERNAL)
        }
        for role, pin in certificate.pins.items():
            if role not in pinned:  # data is where the ONNX file says, and nowhere else
                pinned[role] = open_pinned(pin, os.path.dirname(pinned["onnx"].name), (), whole)
        bulk = None
        if certificate.bulk and certificate.bulk.sha256 in in_memory:
            bulk = Bulk.of(in_memory[certificate.bulk.sha256])
        elif certificate.bulk:
            bulk = open_pinned(
                certificate.bulk, beside, files, partial(hash_bulk, limit=limits.BULK_BYTES)
            )
        if "network" in certificate.statement:
            setting, findings = check_network(certificate, pinned, bulk, jobs, progress)
        elif "model" in certificate.statement:
            setting, findings = check_transformer(certificate, pinned, jobs, progress, prompts)
        else:
            setting = {"numbers": ["integers without any limit on their size"]}
            findings = [EqualPrograms(claim).check(proof) for claim, proof in certificate.claims]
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
