"""Equivalence needs evidence only to be refuted quickly."""

from nncert.claims.job import Evidence, Job, counterexamples


def find(job: Job) -> Evidence:
    subject, circuit = job.subject, job.subject.circuit
    suspects = job.survey.suspects(circuit, job.survey.answers)
    return counterexamples(suspects, lambda tokens: not subject.is_right(tokens, circuit))
