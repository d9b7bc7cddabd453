"""What the search for a claim's evidence is given."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from nncert.search.survey import Survey, confirmed
from nncheck import limits
from nncheck.claims.subject import Subject
from nncheck.specs.domain import Tokens

Evidence = dict[str, Any]


class Job(NamedTuple):
    subject: Subject
    survey: Survey
    claim: Mapping[str, Any]
    """As the statement holds it."""
    timeout: float


def counterexamples(suspects: Iterable[Tokens], fails: Callable[[Tokens], bool]) -> Evidence:
    """The suspects that do fail. With none, the checker's own pass over the domain decides."""
    found = sorted(confirmed(suspects, fails, limits.LISTED_FAILURES))
    return {"counterexamples": found} if found else {}
