"""Evidence for robustness: the nearest counterexample, and regions where no formula is enough."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction

from nncert.claims.job import Evidence, Job
from nncert.search.residuals import Residual, Residuals
from nncert.search.survey import Survey
from nncheck.arithmetic.vectors import Vector
from nncheck.claims.subject import Subject
from nncheck.errors import Imprecise
from nncheck.models.evaluator import Output
from nncheck.proofs.read_out import ReadOut
from nncheck.specs.domain import Tokens

_ATTACKED = 64
_TIGHT = Fraction(1, 2**100)


def find(job: Job) -> Evidence:
    subject, survey = job.subject, job.survey
    read_out = ReadOut(subject.model, subject.task.candidates)
    if read_out.jumps:
        known = dict.fromkeys(survey.inputs, Fraction(0))
    else:
        known = _radii_by_formula(survey, read_out)
    weakest = sorted(known, key=known.__getitem__)
    residuals = _attacked(survey, known, weakest if read_out.jumps else weakest[:_ATTACKED])
    if residuals is None:
        return {}
    evidence: Evidence = {}
    if read_out.has_cases:
        from nncert.search.radius import RadiusSearch

        nearest = residuals.nearest
        needed = [x for x in weakest if not nearest or known[x] <= nearest.distance]
        if not read_out.jumps and len(needed) > _ATTACKED:
            residuals = _attacked(survey, known, needed) or residuals
            if nearest and (not residuals.nearest or nearest.distance < residuals.nearest.distance):
                residuals.nearest = nearest
        epsilon = Fraction(job.claim["epsilon"])
        evidence = RadiusSearch(subject, residuals, epsilon).run(job.timeout)
    if residuals.nearest:
        evidence = {"counterexample": residuals.nearest.as_json(), **evidence}
    return evidence


def _radii_by_formula(survey: Survey, read_out: ReadOut) -> dict[Tokens, Fraction]:
    """A little less than the checker's formula will give, judged from float64 residuals."""
    subject, precision, radii = survey.subject, survey.subject.ladder[0], {}
    evaluator = subject.evaluator(subject.circuit, precision)
    for tokens, row in zip(survey.inputs, survey.residuals(), strict=True):
        residual = Vector([int(v * precision.unit) for v in row], precision.unit, 0)
        try:
            logits = evaluator.read_out(residual)
            index = logits.values.index(max(logits.values))
            if not read_out.is_constant(index):
                radius = read_out.radius(Output(residual, logits, precision), index)
                radii[tokens] = radius.lower * Fraction(9999, 10000)
        except Imprecise:
            radii[tokens] = Fraction(0)
    return radii


def _attacked(
    survey: Survey, known: dict[Tokens, Fraction], inputs: Iterable[Tokens]
) -> Residuals | None:
    """The distinct residuals. None if there is a tie, which the checker finds itself."""
    subject = survey.subject
    distinct: dict[object, Residual] = {}
    for tokens in sorted(inputs):
        try:
            decision = subject.decision(tokens, subject.circuit)
        except Imprecise:
            continue
        if decision is None:
            return None
        enclosure = _residual(subject, tokens)
        key = (decision, tuple(enclosure.values), enclosure.denominator, enclosure.radius)
        distinct.setdefault(key, Residual(tokens, decision, enclosure, known[tokens]))
    if not distinct:
        return None
    residuals = Residuals(survey, list(distinct.values()))
    residuals.attack_all()
    return residuals


def _residual(subject: Subject, tokens: Tokens) -> Vector:
    for enclosure in subject.answers(tokens, subject.circuit, lambda output: output.residual):
        if enclosure.radius <= _TIGHT * enclosure.denominator:
            break
    return enclosure
