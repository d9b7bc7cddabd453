"""Invariance needs evidence only to be refuted quickly: a tie, or a pair that is decided apart."""

from nncert.claims.job import Evidence, Job, counterexamples
from nncheck.specs.domain import Tokens
from nncheck.specs.program import Values


def find(job: Job) -> Evidence:
    subject, survey, circuit = job.subject, job.survey, job.subject.circuit
    ties = counterexamples(survey.unclear(circuit), lambda x: subject.decision(x, circuit) is None)
    if ties:
        return ties
    key = subject.task.relation()
    firsts: dict[Values, tuple[int, Tokens]] = {}

    def decided_apart(tokens: Tokens) -> bool:
        partner = firsts[key(tokens)][1]
        return subject.decision(tokens, circuit) != subject.decision(partner, circuit)

    for index, tokens in zip(survey.decisions(circuit).best.tolist(), survey.inputs, strict=True):
        first, partner = firsts.setdefault(key(tokens), (index, tokens))
        if index != first and counterexamples([tokens], decided_apart):
            return {"counterexamples": [partner, tokens]}
    return {}
