"""Whether a statement is true, worked out from its files without any of the checker's code."""

import json
from functools import lru_cache

from campaigns.forging.oracles.model_claims import MODEL_CLAIMS
from campaigns.forging.oracles.network_claims import Constraint, ImageRobustness, Vnnlib
from campaigns.forging.oracles.programs import EqualPrograms

ORACLES = {
    **MODEL_CLAIMS,
    "equal_programs": lambda statement, claim, files: EqualPrograms(claim),
    "image_robustness": ImageRobustness,
    "vnnlib": Vnnlib,
    "constraint": Constraint,
}


@lru_cache(maxsize=512)
def _opinion(text, index, files):
    statement = json.loads(text)
    claim = statement["claims"][index]
    return ORACLES[claim["kind"]](statement, claim, dict(files))


def opinion(case, index):
    """On one claim of a statement that the checker could read. It is kept for other evidence."""
    files = tuple(entry for entry in case.files.items() if entry[0] != "bulk")
    return _opinion(json.dumps(case.statement), index, files)
