"""Faithfulness needs evidence only to be refuted quickly."""

from itertools import chain

from nncert.claims.job import Evidence, Job, counterexamples
from nncheck.claims.faithfulness import disagreement


def find(job: Job) -> Evidence:
    survey, circuit = job.survey, job.subject.circuit
    suspects = chain(survey.suspects(None, survey.decisions(circuit).best), survey.unclear(circuit))
    return counterexamples(suspects, lambda tokens: disagreement(job.subject, tokens) is not None)
