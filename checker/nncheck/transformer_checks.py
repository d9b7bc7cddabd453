"""The check of a certificate about a transformer on a finite domain."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from nncheck.claims import CLAIMS
from nncheck.claims.claim import Claim
from nncheck.claims.passes import Progress, visit_domain
from nncheck.claims.subject import Subject
from nncheck.formats.certificate import Certificate, parse_certificate
from nncheck.formats.files import File
from nncheck.models.model import Model
from nncheck.specs.task import Task
from nncheck.verdicts import Finding, Outcome


def _read_claims(certificate: Certificate, files: Mapping[str, File]) -> list[Claim]:
    model, statement = Model(files["description"], files["weights"]), certificate.statement
    circuit = model.graph.parse_circuit(statement["circuit"]) if "circuit" in statement else None
    subject = Subject(model, Task(statement["task"]), circuit)
    return [
        CLAIMS[claim.tag("kind", CLAIMS)](subject, claim, evidence)
        for claim, evidence in certificate.claims
    ]


def _read_again(file: File, files: Mapping[str, File]) -> list[Claim]:
    """For a worker process. It is handed the bytes that were hashed, and opens no file."""
    return _read_claims(parse_certificate(file), files)


def check_transformer(
    certificate: Certificate, files: Mapping[str, File], jobs: int, progress: Progress | None
) -> Outcome:
    """Each claim is settled by its evidence alone, or in the one pass over the domain."""
    claims = _read_claims(certificate, files)
    findings: dict[int, Finding] = {}
    for number, claim in enumerate(claims):
        if finding := claim.check_evidence():
            findings[number] = finding
    waiting = [number for number in range(len(claims)) if number not in findings]
    if waiting:
        rebuild = partial(_read_again, certificate.file, files)
        tallies = visit_domain(claims, waiting, rebuild, jobs, progress)
        for number, tally in zip(waiting, tallies, strict=True):
            findings[number] = claims[number].check_tally(tally)
    return Outcome(claims[0].subject.describe(), [findings[n] for n in range(len(claims))])
