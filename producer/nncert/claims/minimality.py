"""For each subset of the edges an input that it gets wrong, or a subset that has none."""

from collections.abc import Iterator

from nncert.circuits.files import edges_json
from nncert.claims.job import Evidence, Job
from nncert.search.survey import confirmed
from nncheck.claims.minimality import distinct_subsets
from nncheck.models.circuit import Circuit
from nncheck.specs.domain import Tokens


def find(job: Job) -> Evidence:
    subject, survey = job.subject, job.survey
    witnesses = []
    known: dict[Tokens, None] = {}

    def inputs(subset: Circuit) -> Iterator[Tokens]:
        yield from reversed(known)  # most subsets fail on the same few inputs
        yield from survey.suspects(subset, survey.answers)
        yield from survey.inputs

    def witness(subset: Circuit) -> Tokens | None:
        return next(confirmed(inputs(subset), lambda x: not subject.is_right(x, subset)), None)

    for subset in distinct_subsets(subject.model.graph, subject.circuit or frozenset()):
        tokens = witness(subset)
        if tokens is None:
            return {"solving": edges_json(subset)}
        known[tokens] = None
        witnesses.append({"edges": edges_json(subset), "input": tokens})
    return {"witnesses": witnesses}
