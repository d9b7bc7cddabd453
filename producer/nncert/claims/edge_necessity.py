"""A witness for each edge, or an edge that has none."""

from functools import partial
from itertools import chain

from nncert.circuits.files import edge_json
from nncert.claims.job import Evidence, Job
from nncert.search.survey import confirmed
from nncheck.claims.edge_necessity import needs_edge


def find(job: Job) -> Evidence:
    subject, survey, circuit = job.subject, job.survey, job.subject.circuit or frozenset()
    for edge in sorted(circuit - subject.model.graph.live(circuit)):
        return {"redundant": edge_json(edge)}
    witnesses = []
    decided = survey.decisions(circuit).best
    for edge in sorted(circuit):
        # Floats can miss a witness near a jump, so the whole domain follows the suspects.
        inputs = chain(survey.suspects(circuit - {edge}, decided), survey.inputs)
        tokens = next(confirmed(inputs, partial(needs_edge, subject, circuit, edge)), None)
        if tokens is None:
            return {"redundant": edge_json(edge)}
        witnesses.append({"edge": edge_json(edge), "input": tokens})
    return {"witnesses": witnesses}
