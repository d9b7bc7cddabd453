"""The pass over the domain, in this process or in several."""

from __future__ import annotations

import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from nncheck.claims.claim import Claim
from nncheck.claims.tally import Least, Tally
from nncheck.errors import BadInput
from nncheck.specs.domain import Tokens

Progress = Callable[[int, int], None]
Rebuild = Callable[[], Sequence[Claim]]
_PART = 512


class _Visitor:
    """Visits parts of the domain in rising order. Earlier minima spare it needless precision."""

    def __init__(self, claims: Sequence[Claim], chosen: Sequence[int]) -> None:
        self._claims = [claims[number] for number in chosen]
        self._least: list[dict[str, Least]] = [{} for _ in chosen]

    def __call__(self, part: Sequence[Tokens]) -> list[Tally]:
        tallies = [Tally() for _ in self._claims]
        for tally, least in zip(tallies, self._least, strict=True):
            tally.least = least
        for tokens in part:
            for claim, tally in zip(self._claims, tallies, strict=True):
                claim.check_input(tokens, tally)
        return tallies


_worker: list[_Visitor] = []


def _start_worker(rebuild: Rebuild, chosen: Sequence[int]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _worker[:] = [_Visitor(rebuild(), chosen)]


def _work(part: Sequence[Tokens]) -> list[Tally]:
    return _worker[0](part)


def _in_parallel(
    parts: Iterable[Sequence[Tokens]], rebuild: Rebuild, chosen: Sequence[int], jobs: int
) -> Iterator[list[Tally]]:
    """Results in order, with few parts under way, so that memory stays flat."""
    from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor

    pending: deque[Future[list[Tally]]] = deque()
    pool = ProcessPoolExecutor(jobs, initializer=_start_worker, initargs=(rebuild, chosen))
    try:
        for part in parts:
            pending.append(pool.submit(_work, part))
            if len(pending) > 2 * jobs:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    except BrokenExecutor:
        raise BadInput("a worker process died, so the check is incomplete") from None
    finally:
        pool.shutdown(cancel_futures=True)


def visit_domain(
    claims: Sequence[Claim],
    chosen: Sequence[int],
    rebuild: Rebuild,
    jobs: int,
    progress: Progress | None,
) -> list[Tally]:
    """A tally of the whole domain for each chosen claim. `rebuild` gives a worker the claims."""
    task = claims[0].subject.task
    inputs = iter(task.domain)
    parts = iter(lambda: list(islice(inputs, _PART)), [])
    jobs = min(jobs, -(-task.size // _PART))
    results = (
        _in_parallel(parts, rebuild, chosen, jobs)
        if jobs > 1
        else map(_Visitor(claims, chosen), parts)
    )
    totals = [Tally() for _ in chosen]
    for tallies in results:
        for total, tally in zip(totals, tallies, strict=True):
            total.merge(tally)
        if progress:
            progress(totals[0].visited, task.size)
    return totals
