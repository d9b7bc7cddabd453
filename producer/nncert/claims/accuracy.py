"""An upper bound on accuracy may follow from a few failing inputs. Other bounds need the pass."""

from nncert.claims import equivalence
from nncert.claims.job import Evidence, Job


def find(job: Job) -> Evidence:
    if "at_least" not in job.claim and "at_most" not in job.claim:
        return {}
    evidence, size = equivalence.find(job), job.subject.task.size
    possible = size - len(evidence.get("counterexamples", []))
    least, most = job.claim.get("at_least", 0), job.claim.get("at_most", size)
    return evidence if possible < least or (least == 0 and possible <= most) else {}
