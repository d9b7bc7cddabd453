"""Tries at evidence about an image, and those of them that need no torch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

from nncert.search.first_try import is_small, positive_outputs
from nncheck.claims.image_robustness import ImageRobustness
from nncheck.errors import Imprecise
from nncheck.proofs.bounds import PRECISIONS, Bounds


class Attempt(NamedTuple):
    """Evidence that floats say is enough. Only the checker can tell."""

    method: str
    counterexample: Sequence[Fraction] | None = None
    steps: bytes = b""


def first_attempts(claim: ImageRobustness) -> Iterator[Attempt]:
    network, box = claim.network, claim.region.network_box()
    if not is_small(network):
        return
    with suppress(Imprecise):
        margins = Bounds(network, box, PRECISIONS[0]).intervals(len(network.layers) - 1)
        if min(lower for lower, _ in margins) > 0:
            yield Attempt("intervals")
        elif steps := positive_outputs(network, Bounds(network, box, PRECISIONS[0])):
            yield Attempt("DeepPoly", steps=steps)
