"""The check of a certificate about a transformer on a finite domain."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from nncheck.claims import CLAIMS
from nncheck.claims.chain import Chain
from nncheck.claims.claim import Claim
from nncheck.claims.equal_programs import EqualPrograms
from nncheck.claims.equivalence import Equivalence
from nncheck.claims.passes import Progress, visit_domain
from nncheck.claims.subject import Subject
from nncheck.formats.certificate import Certificate, parse_certificate
from nncheck.formats.files import File
from nncheck.formats.vocabulary import Vocabulary
from nncheck.models.model import Model
from nncheck.specs.task import Task
from nncheck.verdicts import Outcome


def _read_subject(certificate: Certificate, files: Mapping[str, File]) -> Subject:
    model = Model(files["description"], files["weights"], files.get("patch"))
    statement = certificate.statement
    circuit = model.graph.parse_circuit(statement["circuit"]) if "circuit" in statement else None
    based = "base weights" in files
    base = Model(files["base description"], files["base weights"]) if based else None
    vocabulary = Vocabulary(files["vocabulary"]) if "vocabulary" in files else None
    return Subject(model, Task(statement["task"]), circuit, base, vocabulary)


class TransformerStatement:
    """Its claims by their index: those about the model, the links of a chain, and chains."""

    def __init__(self, certificate: Certificate, files: Mapping[str, File]) -> None:
        self.subject = _read_subject(certificate, files)
        known = [*CLAIMS, EqualPrograms.kind, Chain.kind]
        self.kinds = [claim.tag("kind", known) for claim, _ in certificate.claims]
        self.claims: dict[int, Claim] = {}
        self.links: dict[int, EqualPrograms] = {}
        self.chains: dict[int, Chain] = {}
        for index, (claim, evidence) in enumerate(certificate.claims):
            if self.kinds[index] in CLAIMS:
                self.claims[index] = CLAIMS[self.kinds[index]](self.subject, claim, evidence)
            elif self.kinds[index] == EqualPrograms.kind:
                self.links[index] = EqualPrograms(claim)
        for index, (claim, evidence) in enumerate(certificate.claims):
            if self.kinds[index] == Chain.kind:
                claim.record("kind")
                evidence.record()
                if not self.links or Equivalence.kind not in self.kinds:
                    claim.fail("a chain needs claims of equal_programs, and one of equivalence")
                self.chains[index] = Chain(self.subject, self.links)

    def setting(self, prompts: bool, whole: bool = False) -> dict[str, list[str]]:
        subject = self.subject
        listed = {"prompts": list(map(subject.shown, subject.task.domain))} if prompts else {}
        return subject.describe(whole) | listed


def _read_again(file: File, files: Mapping[str, File]) -> dict[int, Claim]:
    """For a worker process. It is handed the bytes that were hashed, and opens no file."""
    return TransformerStatement(parse_certificate(file), files).claims


def check_transformer(
    certificate: Certificate,
    files: Mapping[str, File],
    jobs: int,
    progress: Progress | None,
    prompts: bool,
) -> Outcome:
    """Each claim is settled by its evidence alone, or in the one pass over the domain."""
    statement = TransformerStatement(certificate, files)
    kinds, claims, links = statement.kinds, statement.claims, statement.links
    findings = {index: link.check(certificate.claims[index][1]) for index, link in links.items()}
    for index, about_model in claims.items():
        if finding := about_model.check_evidence():
            findings[index] = finding
    waiting = [index for index in claims if index not in findings]
    if waiting:
        rebuild = partial(_read_again, certificate.file, files)
        tallies = visit_domain(claims, waiting, rebuild, jobs, progress)
        for index, tally in zip(waiting, tallies, strict=True):
            findings[index] = claims[index].check_tally(tally)
    for index, chain in statement.chains.items():
        equivalence = findings[kinds.index(Equivalence.kind)]
        findings[index] = chain.conclude([findings[link] for link in links], equivalence)
    return Outcome(statement.setting(prompts), [findings[index] for index in range(len(kinds))])
