"""One folder with all that an auditor needs to check a certificate offline."""

from __future__ import annotations

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from string import Template

import nncheck
from nncert.certificates import read_certificate
from nncert.inputs import PathLike
from nncert.models.folder import DESCRIPTION, PATCH, WEIGHTS
from nncert.outputs import json_bytes, require_empty_folder, staged
from nncheck.checking import check_certificate
from nncheck.claims.passes import Progress
from nncheck.errors import BadInput, Rejected
from nncheck.formats.certificate import EXTERNAL, Certificate
from nncheck.formats.files import File
from nncheck.printing import first_rejection
from nncheck.showing import show_certificate
from nncheck.verdicts import Report

_CERTIFICATE, _BULK = "cert.json", "cert.msgpack"
_TEMPLATES = Path(__file__).parent / "templates"
_PLACES = {
    "description": f"model/{DESCRIPTION}",
    "weights": f"model/{WEIGHTS}",
    "patch": f"model/{PATCH}",
    "vocabulary": "model/vocab.json",
    "base description": f"base/{DESCRIPTION}",
    "base weights": f"base/{WEIGHTS}",
}


def _place(role: str, file: File) -> str:
    if role.startswith(EXTERNAL):
        return f"onnx/{role.removeprefix(EXTERNAL)}"
    return _PLACES.get(role, f"{role}/{Path(file.name).name}")


def _fill(folder: Path, certificate: Certificate, folders: Sequence[str]) -> None:
    """Only paths change in the certificate, and the statement's hash leaves those out."""
    body, package = json.loads(certificate.file.data), Path(nncheck.__file__).parent
    contents = {
        f"checker/nncheck/{path.relative_to(package)}": path.read_bytes()
        for path in package.rglob("*.py")
    }
    for role, file in certificate.open_files(folders, {}).items():
        contents[_place(role, file)] = file.data
        if not role.startswith(EXTERNAL):
            pins = body["statement"].get("model") or body["statement"]["network"]
            pins[role]["path"] = _place(role, file)
    if bulk := certificate.open_bulk(folders, {}):
        shutil.copyfile(bulk.name, folder / _BULK)
        body["bulk"]["path"] = _BULK
    guide = Template((_TEMPLATES / "CHECKING.md").read_text("utf-8"))
    contents |= {
        _CERTIFICATE: json_bytes(body),
        "CHECKING.md": guide.substitute(statement=certificate.statement_sha256).encode(),
        "checker/check.py": (package / "__main__.py").read_bytes(),
        ".gitattributes": b"* -text\n",
    }
    for name, data in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def bundle(
    certificate: PathLike,
    output: PathLike,
    *,
    files: Sequence[str] = (),
    check: bool = True,
    jobs: int = 1,
    progress: Progress | None = None,
) -> Report:
    """Copy a certificate and all that it pins into a new folder, unless the copy is rejected.

    Pinned files are also sought under `files`. Without `check`, only their hashes are checked.
    """
    target, read = Path(output), read_certificate(certificate)
    require_empty_folder(target)
    try:
        with staged(target) as scratch:
            _fill(scratch, read, files)
            copy = scratch / _CERTIFICATE
            report = (
                check_certificate(copy, jobs=jobs, progress=progress)
                if check
                else show_certificate(copy)
            )
            message = (report.message or "").replace(str(copy), read.file.name)
            if report.verdict == "error":
                raise BadInput(message)
            if report.verdict == "rejected":
                raise Rejected(message or first_rejection(report))
    except Rejected as problem:
        return Report(read.file.name, "rejected", str(problem), read.statement_sha256)
    return report._replace(certificate=str(target / _CERTIFICATE))
