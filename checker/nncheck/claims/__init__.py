"""One file for each kind of claim: its statement in words, and its check."""

from nncheck.claims.accuracy import Accuracy
from nncheck.claims.claim import Claim
from nncheck.claims.decisions import Decisions
from nncheck.claims.edge_necessity import EdgeNecessity
from nncheck.claims.equivalence import Equivalence
from nncheck.claims.faithfulness import Faithfulness
from nncheck.claims.invariance import Invariance
from nncheck.claims.load_bearing import LoadBearing
from nncheck.claims.minimality import Minimality
from nncheck.claims.robustness import Robustness
from nncheck.claims.structure import LocalEdit, ProgramsOnly

_KINDS: list[type[Claim]] = [
    Equivalence,
    Invariance,
    EdgeNecessity,
    Robustness,
    Faithfulness,
    Minimality,
    Accuracy,
    LoadBearing,
    ProgramsOnly,
    LocalEdit,
    Decisions,
]
CLAIMS = {claim.kind: claim for claim in _KINDS}
