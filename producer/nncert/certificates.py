"""Certificate files: how they are put together, read, and handed to the checker."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nncert.inputs import PathLike
from nncert.outputs import json_bytes, prepare_file_path
from nncheck import limits
from nncheck.checking import check_certificate
from nncheck.errors import BadInput
from nncheck.formats.certificate import EXTERNAL, FORMAT, VERSION, Certificate, parse_certificate
from nncheck.formats.files import File, read_file
from nncheck.verdicts import Report


def pin(file: File, certificate: PathLike) -> dict[str, str]:
    source = Path(file.name)
    path = os.path.relpath(
        source.parent.resolve() / source.name, Path(certificate).parent.resolve()
    )
    return {"path": Path(path).as_posix(), "sha256": file.sha256}


def network_certificate(
    files: Mapping[str, File],
    claims: Any,
    evidence: Any,
    bulk: bytes,
    path: Path,
    *,
    layers: Sequence[Any] = (),
    contract: Sequence[str] = (),
    float32: bool = False,
) -> list[File]:
    """The bulk evidence, if there is any, and then the certificate."""
    made = [File.of(str(path.with_suffix(".msgpack")), bulk)] if bulk else []
    pins = {role: pin(file, path) for role, file in files.items()}
    pins |= {role: {"sha256": files[role].sha256} for role in files if role.startswith(EXTERNAL)}
    statement = {
        "network": {"layers": layers, **pins} if layers else pins,
        **({"contract": contract} if contract else {}),
        **({"arithmetic": "float32"} if float32 else {}),
        "claims": claims,
    }
    return [*made, certificate(statement, evidence, path, *made)]


def certificate(statement: Any, evidence: Any, path: PathLike, bulk: File | None = None) -> File:
    body = {"format": FORMAT, "version": VERSION, "statement": statement, "evidence": evidence}
    return File.of(os.fspath(path), json_bytes(body | ({"bulk": pin(bulk, path)} if bulk else {})))


def prepare_network_path(path: Path, *inputs: PathLike) -> None:
    """For a certificate that may get files beside it."""
    if path.suffix in (".msgpack", ".onnx"):
        raise BadInput(f"{path}: name the JSON file; the others are written beside it")
    for target in (path, path.with_suffix(".msgpack")):
        prepare_file_path(target, *inputs)


def read_certificate(path: PathLike) -> Certificate:
    return parse_certificate(read_file(path, limits.JSON_BYTES))


def judged(source: File | PathLike, **options: Any) -> Report:
    """The checker's report. Its `error` is raised, as the producer's own errors are."""
    report = check_certificate(source, **options)
    if report.verdict == "error":
        raise BadInput(report.message)
    return report
