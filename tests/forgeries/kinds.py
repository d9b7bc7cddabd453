"""Groups of claim kinds, and the mark that enters a test in the table."""

import pytest

from forgeries.table import COLUMNS

ALL = list(COLUMNS.values())
IMAGES = ["image_robustness", "float32 image_robustness"]
QUERIES = ["vnnlib", "float32 vnnlib"]
FLOAT32 = [IMAGES[1], QUERIES[1]]
BRANCHING = [*QUERIES, "constraint"]
NETWORKS = [*IMAGES, *BRANCHING]
PROGRAMS = ["equal_programs", "chain"]
PINNING = [kind for kind in ALL if kind != "equal_programs"]
MODELS = [kind for kind in PINNING if kind not in NETWORKS]
STRUCTURAL = ["programs_only", "local_edit"]
EVALUATED = [kind for kind in MODELS if kind not in STRUCTURAL]
LISTING = ["equivalence", "invariance", "faithfulness", "accuracy", "decisions"]
"""Their evidence may list counterexamples."""
TREES = ["robustness", *BRANCHING, *PROGRAMS]
"""Their evidence may hold a tree of the proof rule."""


def line(number, kinds):
    """The test runs once for each kind, and its `forged` is a certificate of that kind."""

    def enter(test):
        test.cells = [(number, kind) for kind in kinds]
        return pytest.mark.parametrize("kind", list(kinds))(test)

    return enter
