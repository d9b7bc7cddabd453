"""A Lean 4 project for a certificate's claims about programs, and Lean's verdict on it."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nncert.certificates import read_certificate
from nncert.inputs import PathLike
from nncert.outputs import prepare_file_path, write_files
from nncert.programs import lean_text
from nncheck.claims.equal_programs import EqualPrograms
from nncheck.errors import BadInput
from nncheck.formats.files import File

STANDARD_AXIOMS = {"propext", "Classical.choice", "Quot.sound"}
_TOOLCHAIN = "leanprover/lean4:v4.33.0\n"
_LAKEFILE = 'name = "programs"\ndefaultTargets = ["Programs"]\n\n[[lean_lib]]\nname = "Programs"\n'
_MARK = "-- Written by nncert from the statement"
_AXIOMS = re.compile(
    r"'([\w.]+)' (?:depends on axioms: \[([^\]]*)\]|does not depend on any axioms)"
)


class LeanProject(NamedTuple):
    accepted: bool
    """Whether Lean built it, and each theorem rests on the standard axioms alone."""
    axioms: Mapping[str, Sequence[str]]
    """For each theorem, if it is accepted."""
    log: str = ""


def _source(path: PathLike) -> tuple[str, list[str]]:
    """The text, and the names of its theorems. The checker must accept each claim first."""
    certificate = read_certificate(path)
    texts, theorems = [f"{_MARK} {certificate.statement_sha256}.\n", lean_text.HEADER], []
    for number, (stated, evidence) in enumerate(certificate.claims, 1):
        if stated.entries().get("kind", stated).value != EqualPrograms.kind:
            continue
        claim, name = EqualPrograms(stated), f"Claim{number}"
        _, verdict, _, details, figures = claim.check(evidence)
        if verdict == "proved":
            invariant = [claim.condition(line, "invariant") for line in figures["invariant"]]
            texts.append(lean_text.equality_text(name, claim, invariant))
        elif verdict == "refuted":
            texts.append(lean_text.difference_text(name, claim, figures["counterexample"]))
        else:
            raise BadInput(f"{path}: claim {number} is {verdict}: {details[0]}")
        theorems.append(f"{name}.{'equal' if verdict == 'proved' else 'differ'}")
    if not theorems:
        raise BadInput(f"{path}: it has no claim about programs; `equate` makes those")
    return "\n".join([*texts, *(f"#print axioms {name}" for name in theorems), ""]), theorems


def _stop(process: subprocess.Popen[bytes]) -> None:
    """With the `lean` that it started."""
    if sys.platform == "win32":
        process.kill()
    else:
        os.killpg(process.pid, signal.SIGKILL)


def build_project(files: Sequence[File], theorems: Sequence[str], timeout: float) -> LeanProject:
    """In a fresh folder, so that nothing from an earlier build counts."""
    lake = shutil.which("lake")
    if not lake:
        raise BadInput("Lean 4's `lake` is not on the PATH; install it, or give --no-build")
    with tempfile.TemporaryDirectory() as folder:
        write_files(folder, files)
        with subprocess.Popen(
            [lake, "build"],
            cwd=folder,
            start_new_session=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as done:
            try:
                log = done.communicate(timeout=timeout)[0].decode(errors="replace")
            except subprocess.TimeoutExpired:
                return LeanProject(False, {}, f"it did not finish in {timeout:g} s")
            finally:
                if done.returncode is None:
                    _stop(done)
    axioms = {name: used.replace(",", " ").split() for name, used in _AXIOMS.findall(log)}
    standard = all(STANDARD_AXIOMS.issuperset(used) for used in axioms.values())
    accepted = done.returncode == 0 and standard and list(axioms) == list(theorems)
    return LeanProject(accepted, axioms if accepted else {}, log)


def project_files(source: str) -> list[File]:
    texts = {"Programs.lean": source, "lakefile.toml": _LAKEFILE, "lean-toolchain": _TOOLCHAIN}
    return [File.of(name, text.encode()) for name, text in texts.items()]


def lean(
    certificate: PathLike, output: PathLike, *, build: bool = True, timeout: float = 600
) -> LeanProject:
    """Write the project into the folder `output`, and have Lean check it."""
    source, theorems = _source(certificate)
    files, main = project_files(source), Path(output, "Programs.lean")
    ours = main.is_file() and main.read_bytes().startswith(_MARK.encode())
    for file in files:
        prepare_file_path(path := Path(output, file.name), certificate)
        if path.exists() and not ours:
            raise BadInput(f"cannot write {path}: it belongs to another Lean project")
    project = build_project(files, theorems, timeout) if build else LeanProject(False, {})
    write_files(output, files)
    return project
