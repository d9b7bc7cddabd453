"""Run a batch, or go on with one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from nncert.batches.jobs import Job
from nncert.batches.pools import in_processes, on_cluster
from nncert.batches.results import SUMMARY, Result, finished, save, write_summary
from nncert.batches.work import work
from nncert.inputs import PathLike
from nncert.outputs import prepare_file_path
from nncheck import limits
from nncheck.errors import BadInput
from nncheck.formats.fields import Field


class Batch(NamedTuple):
    rows: Sequence[tuple[Job, Result]]
    """In the order of the jobs."""
    resumed: int
    """How many results an earlier run had left."""

    @property
    def exit_status(self) -> int:
        """2 after any error, 1 after a rejection or a verdict against the expected one, else 0."""
        verdicts = {result.verdict for _, result in self.rows}
        wrong = "rejected" in verdicts or any(result.contradicts(job) for job, result in self.rows)
        return 2 if "error" in verdicts else int(wrong)


def batch(
    jobs: Sequence[Job],
    output: PathLike,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    progress: Callable[[int, int, Job, Result], None] | None = None,
) -> Batch:
    """Run the jobs that have no result in the folder `output` yet, and write its summary.

    They go to `workers` processes, by default one for each core, or to the Dask `scheduler`, whose
    workers must see the same files. `progress` gets the count, the total and each new result.
    """
    import loky

    if not jobs:
        raise BadInput("the batch has no job")
    if scheduler and workers is not None:
        raise BadInput("a scheduler has its own workers, so give --workers or --scheduler")
    count = min(loky.cpu_count(), limits.JOBS) if workers is None else workers
    Field(count, "workers").integer(1, limits.JOBS)
    folder, distinct = Path(output).absolute(), {job.name: job for job in jobs}
    if (folder / SUMMARY).exists() and not (folder / "results").is_dir():
        raise BadInput(f"cannot write to {output}: its {SUMMARY} is not that of a batch")
    prepare_file_path(folder / "results" / SUMMARY)
    results = {name: found for name, job in distinct.items() if (found := finished(folder, job))}
    resumed, waiting = len(results), [job for job in distinct.values() if job.name not in results]
    each = partial(work, folder=folder, device=device)
    stream = (
        on_cluster(each, waiting, scheduler) if scheduler else in_processes(each, waiting, count)
    )
    try:
        with closing(stream):
            for job, result in stream:
                results[job.name] = (
                    save(folder, job, result) if result.verdict == "error" else result
                )
                if progress:
                    progress(len(results), len(distinct), job, result)
    finally:
        rows = [(job, results[job.name]) for job in jobs if job.name in results]
        write_summary(folder, rows)
    return Batch(rows, resumed)
