"""From a contract or a VNN-LIB query, and a network, to an answer that the checker has accepted."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from nncert.certificates import judged, prepare_network_path
from nncert.inputs import PathLike, require_timeout
from nncert.networks import AnyNetwork
from nncert.outputs import write_files
from nncert.solvers.opinions import Opinion, cross_checked, require_known
from nncert.specs import Posed, Spec, pose
from nncheck import limits
from nncheck.arithmetic.decimals import exactly
from nncheck.claims.query import QueryClaim
from nncheck.errors import BadInput, quoted
from nncheck.formats.fields import Field
from nncheck.formats.files import File
from nncheck.specs.vnnlib import Declared
from nncheck.verdicts import Report

if TYPE_CHECKING:
    from nncert.claims.constraint import Attempt

_SEARCH_SHARE = 0.75
"""Of a contract's time limit. The rest is for the check."""


class Answer(NamedTuple):
    word: str
    """For a query `sat`, `unsat`, `unknown` or `timed-out`, and for a contract the verdict."""
    report: Report | None = None
    declared: Sequence[Declared] = ()
    values: Sequence[Sequence[Fraction]] = ()
    """After `sat`: the exact input, and the digits of its output that are known."""
    element_type: str = "real"
    search_seconds: float = 0
    check_seconds: float = 0
    opinions: Sequence[Opinion] = ()
    """What other solvers said, if they were asked."""

    @property
    def verdict(self) -> str:
        """`proved`, `refuted` or `undecided`. A query is proved if it is `unsat`."""
        verdict = self.report.verdict if self.report else None
        return verdict if verdict in ("proved", "refuted") else "undecided"


class _OutOfTime(BaseException):
    """Not an Exception, which the checker would turn into a verdict."""


class _Judge:
    """Runs the checker on certificates in memory, and keeps the files of the last one."""

    def __init__(self, posed: Posed, path: Path, jobs: int, deadline: float) -> None:
        self._posed, self._path, self._jobs, self._deadline = posed, path, jobs, deadline
        self.seconds = 0.0
        self.made: list[File] = []

    def _watch(self, done: int, total: int) -> None:
        if time.monotonic() > self._deadline:
            raise _OutOfTime

    def __call__(self, evidence: Sequence[Any], bulk: bytes) -> Report:
        self.made = self._posed.certificate(evidence, bulk, self._path)
        held = [*self.made, *self._posed.files.values()]
        self.seconds -= time.process_time()
        try:
            return judged(self.made[-1], held=held, jobs=self._jobs, progress=self._watch)
        finally:
            self.seconds += time.process_time()


def verify(
    query: Spec,
    network: AnyNetwork,
    output: PathLike | None = None,
    *,
    name: str = "",
    timeout: float = math.inf,
    jobs: int = 1,
    device: str = "auto",
    input_shape: Sequence[int] | None = None,
    float32: bool = False,
    cross_check: Sequence[str] = (),
) -> Answer:
    """Decide each constraint of a contract, or whether some input satisfies a VNN-LIB query.

    `timeout` covers the search and the check. `name`, if given, must be what a version 2 query
    calls the network. A module is exported for `input_shape`, by default one row. `cross_check`
    names other solvers to ask afterwards. `float32` asks a version 1 query about float32 runs.
    """
    require_timeout(timeout)
    Field(jobs, "jobs").integer(1, limits.JOBS)
    require_known(cross_check)
    deadline, started = time.monotonic() + timeout, time.process_time()
    path = Path("cert.json" if output is None else output)
    posed = pose(query, network, input_shape, path, float32)
    if name and posed.query and (called := posed.query.query.network_name) not in ("", name):
        raise BadInput(f"{query}: its network is {quoted(called)}, not {quoted(name)}")
    if cross_check and posed.loaded.network.float32:
        raise BadInput("other solvers can only be asked about real arithmetic")
    if output is not None:
        inputs = [x for x in (query, network) if isinstance(x, str | os.PathLike)]
        inputs += [file.name for file in posed.files.values() if file not in posed.loaded.exported]
        prepare_network_path(path, *inputs)

    judge = _Judge(posed, path, jobs, deadline)
    if posed.query:
        answer = _answer_query(posed.query, judge, device, deadline)
    else:
        answer = _answer_contract(posed, judge, device, deadline)
    if output is not None and answer.word not in ("unknown", "timed-out"):
        write_files(path.parent, judge.made)
    return answer._replace(
        search_seconds=time.process_time() - started - judge.seconds,
        check_seconds=judge.seconds,
        opinions=cross_checked(posed, answer.report, cross_check, timeout),
    )


def _answer_query(claim: QueryClaim, judge: _Judge, device: str, deadline: float) -> Answer:
    from nncert.claims.query import attempts
    from nncert.search.cases import Exhausted

    report = None
    try:
        for attempt in attempts(claim, device, deadline):
            point = list(map(exactly, attempt.point))
            tree = {"point": point, "bits": attempt.bits}
            report = judge([tree if attempt.tree else {"counterexample": point}], attempt.tree)
            if report.verdict == "proved":
                return Answer("unsat", report)
            if report.verdict == "refuted":
                outputs = list(map(Fraction, report.claims[0].figures["outputs"]))
                declared = list(claim.query.declared.values())
                return Answer("sat", report, declared, [attempt.point, outputs], claim.element_type)
    except (Exhausted, _OutOfTime):
        return Answer("timed-out" if time.monotonic() > deadline else "unknown")
    return Answer("unknown", report)


def _begun(posed: Posed, device: str, deadline: float) -> list[tuple[Iterator[Attempt], Attempt]]:
    """Each constraint's search, and its first attempt. Premises come first, to report mistakes.

    A search gets an equal share of the time that is left. If that ran out, and quicker ones
    then left more, it gets a second turn.
    """
    from nncert.claims.constraint import Witness, attempts, premise_points
    from nncert.search.cases import Exhausted

    claims = posed.constraints
    end = time.monotonic() * (1 - _SEARCH_SHARE) + deadline * _SEARCH_SHARE
    premises: dict[int, list[Witness]] = {}
    for number, claim in enumerate(claims):
        with suppress(Exhausted):
            share = (end - time.monotonic()) / (len(claims) - number + 1)
            premises[number] = premise_points(claim, device, time.monotonic() + share)
    begun, waiting = {}, dict.fromkeys(range(len(claims)), -math.inf)
    for _ in range(2):
        for number, before in list(waiting.items()):
            share = (end - time.monotonic()) / sum(other >= number for other in waiting)
            if share > before:
                stop = time.monotonic() + share
                search = attempts(claims[number], premises.get(number), device, stop)
                begun[number], waiting[number] = (search, next(search)), share
                if begun[number][1].evidence or time.monotonic() < stop:
                    del waiting[number]
    return list(begun.values())


def _answer_contract(posed: Posed, judge: _Judge, device: str, deadline: float) -> Answer:
    begun = _begun(posed, device, deadline)
    searches, best = [search for search, _ in begun], [attempt for _, attempt in begun]
    while True:
        ends = list(accumulate((len(attempt.branches) for attempt in best), initial=0))
        evidence = [
            attempt.evidence | ({"branches": ends[k : k + 2]} if attempt.branches else {})
            for k, attempt in enumerate(best)
        ]
        try:
            report = judge(evidence, b"".join(attempt.branches for attempt in best))
        except _OutOfTime:  # only branches take long
            best = [a._replace(evidence={}, branches=b"") if a.branches else a for a in best]
            continue
        if report.verdict != "rejected":
            return Answer(report.verdict, report)
        for k, finding in enumerate(report.claims):
            if finding.verdict == "rejected":
                best[k] = next(searches[k])
