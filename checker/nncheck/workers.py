"""Work in other processes. One that dies ends the check with an error."""

from __future__ import annotations

import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from nncheck.errors import BadInput

T = TypeVar("T")
R = TypeVar("R")


def _start(prepare: Callable[[], None] | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if prepare:
        prepare()


def in_workers(
    work: Callable[[T], R], parts: Iterable[T], jobs: int, prepare: Callable[[], None] | None = None
) -> Iterator[R]:
    """Results in order, with few parts under way, so that memory stays flat."""
    from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor

    pending: deque[Future[R]] = deque()
    pool = ProcessPoolExecutor(jobs, initializer=_start, initargs=(prepare,))
    try:
        for part in parts:
            pending.append(pool.submit(work, part))
            if len(pending) > 2 * jobs:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    except BrokenExecutor:
        raise BadInput("a worker process died, so the check is incomplete") from None
    finally:
        pool.shutdown(cancel_futures=True)
