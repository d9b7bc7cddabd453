"""Evidence for robustness: the nearest counterexample, and through BandNorm the proved regions."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction

from nncert.claims.job import Evidence, Job
from nncert.search.residuals import Residual, Residuals
from nncheck.arithmetic.vectors import Vector
from nncheck.claims.subject import Subject
from nncheck.errors import Imprecise
from nncheck.models.read_out import ReadOut
from nncheck.specs.domain import Tokens

_ATTACKED = 64
_TIGHT = Fraction(1, 2**100)


def find(job: Job) -> Evidence:
    subject, survey = job.subject, job.survey
    jumps = ReadOut(subject.model, subject.task.candidates).jumps
    inputs = survey.inputs
    if not jumps:  # the checker works out the radius, so only a counterexample is wanted
        order = survey.decisions(subject.circuit).lead.argsort(stable=True)
        inputs = [inputs[place] for place in order[:_ATTACKED].tolist()]
    distinct = _distinct_residuals(subject, inputs)
    if not distinct:
        return {}
    residuals = Residuals(survey, distinct)
    residuals.attack_all()
    evidence: Evidence = {}
    if jumps:
        from nncert.search.radius import RadiusSearch

        evidence = RadiusSearch(subject, residuals, Fraction(job.claim["epsilon"])).run(job.timeout)
    if residuals.nearest:
        evidence = {"counterexample": residuals.nearest.as_json(), **evidence}
    return evidence


def _distinct_residuals(subject: Subject, inputs: Iterable[Tokens]) -> list[Residual]:
    """None at all if there is a tie: the checker finds that itself, and the radius is 0."""
    distinct: dict[object, Residual] = {}
    for tokens in inputs:
        try:
            decision = subject.decision(tokens, subject.circuit)
        except Imprecise:
            continue
        if decision is None:
            return []
        enclosure = _residual(subject, tokens)
        key = (decision, tuple(enclosure.values), enclosure.denominator, enclosure.radius)
        distinct.setdefault(key, Residual(tokens, decision, enclosure))
    return list(distinct.values())


def _residual(subject: Subject, tokens: Tokens) -> Vector:
    for enclosure in subject.answers(tokens, subject.circuit, lambda output: output.residual):
        if enclosure.radius <= _TIGHT * enclosure.denominator:
            break
    return enclosure
