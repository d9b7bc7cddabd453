"""Who runs the jobs: processes here, or a Dask cluster. A dead worker costs one job one try."""

from __future__ import annotations

import signal
from collections import Counter, deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait

from nncert.batches.jobs import Job
from nncert.batches.results import Result
from nncheck.errors import BadInput

Work = Callable[[Job], Result]
Results = Generator[tuple[Job, Result], None, None]
_TRIES = 3
_IDLE_SECONDS = 20
"""After which a worker ends, even if its parent was killed."""
_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "LOKY_MAX_MEMORY_LEAK_SIZE": "4e9"}
"""Or loky would take the loading of torch for a leak, and start the worker again."""
_CONNECTING_SECONDS = 10
_DIED = Result("error", detail="its worker died on every try, perhaps for lack of memory")


def in_processes(work: Work, jobs: Sequence[Job], workers: int) -> Results:
    """Each worker is a pool of its own, since one death breaks a whole pool."""
    import loky

    def new_pool() -> loky.ProcessPoolExecutor:
        return loky.ProcessPoolExecutor(
            1,
            timeout=_IDLE_SECONDS,
            initializer=signal.signal,
            initargs=(signal.SIGINT, signal.SIG_IGN),
            env=_ENVIRONMENT,
        )

    waiting, tries = deque(jobs), Counter[str]()
    idle = [new_pool() for _ in jobs[:workers]]
    busy: dict[Future[Result], tuple[Job, loky.ProcessPoolExecutor]] = {}
    try:
        while waiting or busy:
            while waiting and idle:
                job, pool = waiting.popleft(), idle.pop()
                try:
                    busy[pool.submit(work, job)] = job, pool
                except loky.BrokenProcessPool:  # it died between two jobs
                    waiting.appendleft(job)
                    idle.append(new_pool())
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                job, pool = busy.pop(future)
                died = isinstance(future.exception(), loky.BrokenProcessPool)
                idle.append(new_pool() if died else pool)
                tries[job.name] += 1
                if died and tries[job.name] < _TRIES:
                    waiting.appendleft(job)
                else:
                    yield job, _DIED if died else future.result()
    finally:
        for pool in [*idle, *(pool for _, pool in busy.values())]:
            pool.shutdown(kill_workers=True)


def on_cluster(work: Work, jobs: Sequence[Job], scheduler: str) -> Results:
    """The scheduler itself hands the job of a dead worker to another."""
    try:
        import distributed
    except ImportError:
        raise BadInput("--scheduler needs Dask; install nncert with the extra `cluster`") from None
    try:
        client = distributed.Client(scheduler, timeout=_CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError) as problem:
        raise BadInput(f"cannot reach the scheduler {scheduler}: {problem}") from None
    with client:
        futures = {client.submit(work, job, pure=False): job for job in jobs}
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                yield futures[future], future.result()
            except distributed.KilledWorker:
                yield futures[future], _DIED
