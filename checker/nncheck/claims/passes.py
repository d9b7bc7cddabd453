"""The pass over the domain, in this process or in several."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice

from nncheck.claims.claim import Claim
from nncheck.claims.tally import Least, Tally
from nncheck.specs.domain import Tokens
from nncheck.workers import in_workers

Progress = Callable[[int, int], None]
Rebuild = Callable[[], Mapping[int, Claim]]
_PART = 512


class _Visitor:
    """Visits parts of the domain in rising order. Earlier minima spare it needless precision."""

    def __init__(self, claims: Mapping[int, Claim], chosen: Sequence[int]) -> None:
        self._claims = [claims[number] for number in chosen]
        self._least: list[dict[str, Least]] = [{} for _ in chosen]

    def __call__(self, part: Sequence[Tokens]) -> list[Tally]:
        tallies = [Tally() for _ in self._claims]
        for tally, least in zip(tallies, self._least, strict=True):
            tally.least = least
        for tokens in self._claims[0].subject.prepared(part):
            for claim, tally in zip(self._claims, tallies, strict=True):
                claim.check_input(tokens, tally)
        return tallies


_worker: list[_Visitor] = []


def _start_worker(rebuild: Rebuild, chosen: Sequence[int]) -> None:
    _worker[:] = [_Visitor(rebuild(), chosen)]


def _work(part: Sequence[Tokens]) -> list[Tally]:
    return _worker[0](part)


def visit_domain(
    claims: Mapping[int, Claim],
    chosen: Sequence[int],
    rebuild: Rebuild,
    jobs: int,
    progress: Progress | None,
) -> list[Tally]:
    """A tally of the whole domain for each chosen claim. `rebuild` gives a worker the claims."""
    task = claims[chosen[0]].subject.task
    inputs = iter(task.domain)
    parts = iter(lambda: list(islice(inputs, _PART)), [])
    jobs = min(jobs, -(-task.size // _PART))
    results = (
        in_workers(_work, parts, jobs, partial(_start_worker, rebuild, chosen))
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
