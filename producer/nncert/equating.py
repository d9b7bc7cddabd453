"""Certificates that two programs are equal, and chains from a specification to a model."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from nncert.certificates import certificate, judged, pin, read_certificate
from nncert.inputs import PathLike, read_text, require_timeout
from nncert.outputs import prepare_file_path, write_file
from nncert.programs.files import common_alphabet, load_source, parse_alphabet
from nncheck.claims.chain import Chain
from nncheck.claims.equal_programs import EqualPrograms
from nncheck.claims.passes import Progress
from nncheck.errors import BadInput
from nncheck.formats.fields import Field
from nncheck.formats.files import File
from nncheck.verdicts import Report


class Equated(NamedTuple):
    report: Report
    remark: str = ""
    """Where an invariant that was given fails."""


def _kept(file: File, **options: Any) -> Report:
    """It is written unless it is rejected."""
    report = judged(file, **options)
    if report.verdict != "rejected":
        write_file(file.name, file.data)
    return report


def _read_invariant(claim: EqualPrograms, path: PathLike) -> list[str]:
    lines = [line.partition("#")[0].rstrip() for line in read_text(path).splitlines()]
    for number, line in enumerate(lines, 1):
        if line:
            claim.condition(line, f"{path}, line {number}")
    return [line.strip() for line in lines if line]


def equate(
    left: PathLike,
    right: PathLike,
    output: PathLike,
    *,
    alphabet: str | Sequence[int] | None = None,
    invariant: PathLike | None = None,
    timeout: float = 60,
) -> Equated:
    """Prove that two programs agree on inputs of every length, or find one where they do not.

    Each is a program file, or a task, which stands for its reference. The characters of a string
    `alphabet` are the tokens 0, 1, ... `invariant` is a file with one condition on each line.
    """
    require_timeout(timeout)
    deadline, sources = time.monotonic() + timeout, [load_source(left), load_source(right)]
    tokens = common_alphabet(*sources) if alphabet is None else parse_alphabet(alphabet, "alphabet")
    stated = {
        "kind": EqualPrograms.kind,
        **tokens,
        "left": sources[0].lines,
        "right": sources[1].lines,
    }
    claim = EqualPrograms(Field(stated, f"{left} and {right}"))
    given = None if invariant is None else _read_invariant(claim, invariant)
    prepare_file_path(output, left, right, invariant or left)

    from nncert.claims.equal_programs import find

    evidence, remark = find(claim, given, deadline)
    return Equated(_kept(certificate({"claims": [stated]}, [evidence], output)), remark)


def chain(
    links: Sequence[PathLike],
    output: PathLike,
    *,
    files: Sequence[str] = (),
    jobs: int = 1,
    progress: Progress | None = None,
) -> Report:
    """Join certificates about programs, from the specification on, and one about a model."""
    read = list(map(read_certificate, links))
    models = [link for link in read if "model" in link.statement]
    programs = [link for link in read if list(link.statement) == ["claims"]]
    if len(models) != 1 or not programs or len(programs) + 1 != len(read):
        raise BadInput("a chain takes certificates from `equate`, and one from `prove`")
    (model,) = models
    beside = os.path.dirname(model.file.name)
    pinned = {
        role: File(os.path.join(beside, known.path), b"", known.sha256)
        for role, known in model.pins.items()
    }
    prepare_file_path(output, *links, *(file.name for file in pinned.values()))
    pairs = [
        (claim.value, proof.value) for link in [*programs, model] for claim, proof in link.claims
    ]
    stated = {"kind": Chain.kind}
    claims, evidence = zip(
        *(pair for pair in pairs if pair[0] != stated), (stated, {}), strict=True
    )
    statement = {key: field.value for key, field in model.statement.items()}
    statement |= {
        "model": {role: pin(file, output) for role, file in pinned.items()},
        "claims": claims,
    }
    return _kept(
        certificate(statement, evidence, output), files=files, jobs=jobs, progress=progress
    )
