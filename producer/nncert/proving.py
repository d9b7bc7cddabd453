"""From a model, a task and claims to a certificate that the checker has judged."""

from __future__ import annotations

import os
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from nncert.circuits.files import circuit_json, load_circuit
from nncert.inputs import PathLike, exact_number
from nncert.models.folder import load_model
from nncert.outputs import json_bytes, prepare_file_path, write_file
from nncert.task_files import load_task
from nncheck.arithmetic.decimals import exactly
from nncheck.checking import check_certificate
from nncheck.claims import CLAIMS
from nncheck.claims.passes import Progress
from nncheck.claims.subject import Subject
from nncheck.errors import BadInput
from nncheck.formats.certificate import FORMAT, VERSION
from nncheck.formats.fields import Field
from nncheck.formats.files import File
from nncheck.specs.domain import Tokens
from nncheck.verdicts import Report

CIRCUIT_CLAIMS = ("equivalence", "invariance", "edge_necessity", "robustness")


class Proof(NamedTuple):
    report: Report
    """The checker's report on the certificate."""
    float32_differences: Sequence[Tokens]
    """Inputs on which a float32 run decided otherwise. This is a measurement, not a proof."""


def prove(
    model: PathLike,
    task: PathLike,
    output: PathLike,
    *,
    circuit: PathLike | None = None,
    claims: Sequence[str] | None = None,
    epsilon: str | float | Fraction = "0.01",
    timeout: float = 120,
    jobs: int = 1,
    device: str = "auto",
    progress: Progress | None = None,
) -> Proof:
    """Search for evidence, run the checker on it, and write the certificate unless it is rejected.

    `timeout` bounds, in seconds, the search for a radius through BandNorm.
    """
    loaded = load_model(model)
    kept = None if circuit is None else load_circuit(circuit, loaded)
    subject = Subject(loaded, load_task(task), kept)
    size = exact_number(epsilon, "epsilon").non_negative()
    if not timeout > 0:
        raise BadInput(f"the timeout must be positive, found {timeout}")
    if claims is None:
        claims = ["equivalence"] if kept is None else CIRCUIT_CLAIMS
    stated = _state_claims(subject, claims, size)
    files = {"description": loaded.description, "weights": loaded.weights}
    prepare_file_path(output, task, circuit or task, *(file.name for file in files.values()))

    from nncert.claims import SEARCHES
    from nncert.claims.job import Job
    from nncert.models.bridge import threads_for
    from nncert.search.survey import Survey

    with threads_for(loaded.architecture):
        job = Job(subject, Survey(subject, device), size, timeout)
        evidence = [SEARCHES[claim["kind"]](job) for claim in stated]
        differences = job.survey.float32_differences()
    statement = {
        "model": {role: _pin(file, output) for role, file in files.items()},
        "task": subject.task.field.value,
        **({} if kept is None else {"circuit": circuit_json(kept)}),
        "claims": stated,
    }
    data = json_bytes(
        {"format": FORMAT, "version": VERSION, "statement": statement, "evidence": evidence}
    )
    report = check_certificate(File.of(os.fspath(output), data), jobs=jobs, progress=progress)
    if report.verdict == "error":
        raise BadInput(report.message)
    if report.verdict != "rejected":
        write_file(output, data)
    return Proof(report, differences)


def _state_claims(
    subject: Subject, kinds: Sequence[str], epsilon: Fraction
) -> list[dict[str, Any]]:
    """The claims as the statement holds them. The checker's reader refuses bad ones early."""
    if not kinds:
        raise BadInput("claims: there is no claim")
    stated = []
    for kind in dict.fromkeys(kinds):
        claim = {"kind": Field(kind, "claims").choice(CLAIMS)}
        if kind == "robustness":
            claim["epsilon"] = exactly(epsilon)
        CLAIMS[kind](subject, Field(claim, "claims"), Field({}, "evidence"))
        stated.append(claim)
    return stated


def _pin(file: File, certificate: PathLike) -> dict[str, str]:
    source = Path(file.name)
    path = os.path.relpath(
        source.parent.resolve() / source.name, Path(certificate).parent.resolve()
    )
    return {"path": Path(path).as_posix(), "sha256": file.sha256}
