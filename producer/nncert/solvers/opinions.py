"""What other solvers say about the questions that a certificate answers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from nncert.solvers import running
from nncert.solvers.network_scripts import contract_script, query_script
from nncert.solvers.plain_queries import PlainQuery, plain_query
from nncert.specs import Posed
from nncheck.errors import BadInput
from nncheck.formats.fields import Field
from nncheck.verdicts import Report

SOLVERS = ("z3", "cvc5", "marabou")
_USUAL_SECONDS = 60


class Opinion(NamedTuple):
    solver: str
    claim: int
    """Counted from 1."""
    says: str
    """`proved`, `refuted`, or why it has no verdict."""
    disagrees: bool = False
    notes: Sequence[str] = ()
    """How its question differs from the exact one."""


def require_known(solvers: Sequence[str]) -> None:
    for solver in solvers:
        Field(solver, "cross-check").choice(SOLVERS)


def opinions(
    solvers: Sequence[str],
    claim: int,
    verdict: str,
    script: Callable[[], str],
    query: Sequence[Callable[[], PlainQuery]],
    timeout: float,
    exists: bool = False,
) -> Iterator[Opinion]:
    """`sat` refutes the claim, unless it says that something exists.

    `query` is for Marabou: with the user's ONNX file if it can be, and then with dense layers.
    """
    script, seconds = cache(script), _USUAL_SECONDS if timeout > 10**6 else timeout
    meanings = dict(
        zip(("unsat", "sat"), ("proved", "refuted")[:: -1 if exists else 1], strict=True)
    )
    for solver in dict.fromkeys(solvers):
        notes: Sequence[str] = ()
        try:
            if solver != "marabou":
                word = {"z3": running.ask_z3, "cvc5": running.ask_cvc5}[solver](script(), seconds)
            elif query:
                word = running.ask_marabou(plain := query[0](), seconds)
                if word.startswith(running.FAILED):  # it reads only some of ONNX
                    word = running.ask_marabou(plain := query[1](), seconds)
                notes = ["it computes in floats", *plain.notes]
            else:
                word = "not asked: it reads only feed-forward networks"
        except BadInput as problem:
            word = f"not asked: {problem}"
        says = meanings.get(word, word)
        yield Opinion(solver, claim, says, {says, verdict} == {"proved", "refuted"}, notes)


def cross_checked(
    posed: Posed, report: Report | None, solvers: Sequence[str], timeout: float
) -> list[Opinion]:
    found: list[Opinion] = []
    if posed.query:
        problem, verdict = posed.query.problem, report.verdict if report else "undecided"
        query = [partial(plain_query, problem, own) for own in (posed.loaded, None)]
        found += opinions(solvers, 1, verdict, partial(query_script, problem), query, timeout)
    for number, claim in enumerate(posed.constraints if solvers else ()):
        verdict = report.claims[number].verdict if report else "undecided"
        script = partial(contract_script, [claim])
        query = [partial(plain_query, claim.problem, own) for own in (posed.loaded, None)]
        found += opinions(solvers, number + 1, verdict, script, query, timeout, claim.clause.exists)
    return found
