"""Whether a statement is true, worked out from its files without any of the checker's code."""

import json
from functools import lru_cache

from campaigns.forging.oracles.float32 import Float32Image, Float32Query
from campaigns.forging.oracles.model_claims import MODEL_CLAIMS
from campaigns.forging.oracles.network_claims import Constraint, ImageRobustness, Vnnlib
from campaigns.forging.oracles.programs import EqualPrograms

ORACLES = {
    **MODEL_CLAIMS,
    "equal_programs": lambda statement, claim, files: EqualPrograms(claim),
    "image_robustness": ImageRobustness,
    "vnnlib": Vnnlib,
    "constraint": Constraint,
    "float32 image_robustness": Float32Image,
    "float32 vnnlib": Float32Query,
}


def kind_of(statement, claim):
    return f"{statement.get('arithmetic', '')} {claim['kind']}".strip()


@lru_cache(maxsize=512)
def _opinion(text, index, files):
    statement = json.loads(text)
    claim = statement["claims"][index]
    return ORACLES[kind_of(statement, claim)](statement, claim, dict(files))


def opinion(case, index):
    """On one claim of a statement that the checker could read. It is kept for other evidence."""
    files = tuple(entry for entry in case.files.items() if entry[0] != "bulk")
    return _opinion(json.dumps(case.statement), index, files)
