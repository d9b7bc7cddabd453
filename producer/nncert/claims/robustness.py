"""Evidence for robustness: the nearest counterexample, and through BandNorm the proved regions."""

from __future__ import annotations

from fractions import Fraction

from nncert.claims.job import Evidence, Job
from nncert.search.residuals import Residual, Residuals
from nncheck.arithmetic.vectors import Vector
from nncheck.claims.subject import Subject
from nncheck.errors import Imprecise
from nncheck.models.read_out import ReadOut
from nncheck.specs.domain import Tokens

_TIGHT = Fraction(1, 2**100)


def find(job: Job) -> Evidence:
    subject = job.subject
    if not ReadOut(subject.model, subject.task.candidates).jumps:
        return {}
    from nncert.search.radius import RadiusSearch

    distinct: dict[object, Residual] = {}
    for tokens in job.survey.inputs:
        try:
            decision = subject.decision(tokens, subject.circuit)
        except Imprecise:
            continue
        if decision is None:
            return {}  # the checker finds the tie, and the radius is 0
        enclosure = _residual(subject, tokens)
        key = (decision, tuple(enclosure.values), enclosure.denominator, enclosure.radius)
        distinct.setdefault(key, Residual(tokens, decision, enclosure))
    if not distinct:
        return {}
    residuals = Residuals(job.survey, list(distinct.values()))
    residuals.attack_all()
    evidence = RadiusSearch(subject, residuals, job.epsilon).run(job.timeout)
    if residuals.nearest:
        evidence = {"counterexample": residuals.nearest.as_json(), **evidence}
    return evidence


def _residual(subject: Subject, tokens: Tokens) -> Vector:
    for enclosure in subject.answers(tokens, subject.circuit, lambda output: output.residual):
        if enclosure.radius <= _TIGHT * enclosure.denominator:
            break
    return enclosure
