"""The search for each kind of claim about a transformer. Importing them loads torch."""

from collections.abc import Callable

from nncert.claims import (
    accuracy,
    edge_necessity,
    equivalence,
    faithfulness,
    invariance,
    minimality,
    robustness,
)
from nncert.claims.job import Evidence, Job

SEARCHES: dict[str, Callable[[Job], Evidence]] = {
    "equivalence": equivalence.find,
    "invariance": invariance.find,
    "edge_necessity": edge_necessity.find,
    "robustness": robustness.find,
    "faithfulness": faithfulness.find,
    "minimality": minimality.find,
    "accuracy": accuracy.find,
    **dict.fromkeys(["load_bearing", "programs_only", "local_edit", "decisions"], lambda _: {}),
}
