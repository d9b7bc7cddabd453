"""From a VNN-LIB query and a network to an answer that the checker has accepted."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from nncert.inputs import PathLike
from nncert.outputs import network_certificate, prepare_file_path, write_files
from nncheck import limits
from nncheck.arithmetic.decimals import exactly
from nncheck.checking import check_certificate
from nncheck.claims.query import QueryClaim
from nncheck.errors import BadInput, quoted
from nncheck.formats.files import File, read_file
from nncheck.specs.vnnlib import Declared
from nncheck.verdicts import Report


class Answer(NamedTuple):
    word: str
    """`sat`, `unsat`, `unknown` or `timed-out`."""
    report: Report | None = None
    declared: Sequence[Declared] = ()
    values: Sequence[Sequence[Fraction]] = ()
    """After `sat`: the exact input, and its output to 17 digits."""
    search_seconds: float = 0
    check_seconds: float = 0


class _OutOfTime(BaseException):
    """Not an Exception, which the checker would turn into a verdict."""


def verify(
    query: PathLike,
    network: PathLike,
    output: PathLike | None = None,
    *,
    name: str = "",
    timeout: float = math.inf,
    jobs: int = 1,
    device: str = "auto",
) -> Answer:
    """Decide whether some input satisfies the query. `timeout` covers the search and the check.

    `name`, if given, must be what a version 2 query calls the network.
    """
    if not timeout > 0 or not 1 <= jobs <= limits.JOBS:
        raise BadInput(f"the timeout must be positive, and the jobs from 1 to {limits.JOBS}")
    deadline, started, checking = time.monotonic() + timeout, time.process_time(), 0.0

    from nncert.claims.query import attempts
    from nncert.models.onnx_files import load_network
    from nncert.search.cases import Exhausted

    loaded = load_network(read_file(network, limits.WEIGHT_BYTES))
    files = {**loaded.files, "query": read_file(query, limits.QUERY_BYTES)}
    claim = QueryClaim(loaded.network, files["query"])
    if name and claim.query.network_name not in ("", name):
        raise BadInput(
            f"{query}: its network is {quoted(claim.query.network_name)}, not {quoted(name)}"
        )
    path = Path("cert.json" if output is None else output)
    if output is not None:
        _prepare(path, files)

    def watch(done: int, total: int) -> None:
        if time.monotonic() > deadline:
            raise _OutOfTime

    answer = Answer("unknown")
    try:
        for attempt in attempts(claim, device, deadline):
            evidence: dict[str, Any] = {
                "point": list(map(exactly, attempt.point)),
                "bits": attempt.bits,
            }
            if not attempt.tree:
                evidence = {"counterexample": evidence["point"]}
            made = network_certificate(
                files, [{"kind": claim.kind}], [evidence], attempt.tree, path
            )
            checking -= time.process_time()
            try:
                report = check_certificate(
                    made[-1], held=[*made, *files.values()], jobs=jobs, progress=watch
                )
            finally:
                checking += time.process_time()
            if report.verdict == "error":
                raise BadInput(report.message)
            answer = Answer(
                {"proved": "unsat", "refuted": "sat"}.get(report.verdict, "unknown"), report
            )
            if answer.word == "sat":
                outputs = list(map(Fraction, report.claims[0].figures["outputs"]))
                declared = list(claim.query.declared.values())
                answer = answer._replace(declared=declared, values=[attempt.point, outputs])
            if answer.word != "unknown":
                if output is not None:
                    write_files(path.parent, made)
                break
    except (Exhausted, _OutOfTime):
        answer = Answer("timed-out" if time.monotonic() > deadline else "unknown")
    return answer._replace(
        search_seconds=time.process_time() - started - checking, check_seconds=checking
    )


def _prepare(path: Path, files: Mapping[str, File]) -> None:
    if path.suffix == ".msgpack":
        raise BadInput(f"{path}: name the JSON file; the tree is written beside it")
    for target in (path, path.with_suffix(".msgpack")):
        prepare_file_path(target, *(file.name for file in files.values()))
