"""Running training jobs in a process pool."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import partial
from itertools import chain, islice, starmap
from typing import Any

from joblib import cpu_count

from filterd.common.errors import FilterdError

# Each worker holds its own copy of its job's arguments.
_MAX_WORKERS = 8
_MAX_PENDING_JOBS = 16


def map_parallel[Result](work: Callable[..., Result], jobs: Iterable[tuple[Any, ...]]) -> Iterator[Result]:
    """Yield `work(*job)` in the order of `jobs`. Only a few jobs and results are in memory at a time."""
    jobs = iter(jobs)
    first_jobs = list(islice(jobs, 2))
    jobs = chain(first_jobs, jobs)
    worker_count = min(cpu_count(), _MAX_WORKERS)
    if worker_count == 1 or len(first_jobs) < 2 or multiprocessing.parent_process():
        yield from starmap(work, jobs)
        return
    # This process may have threads, so it must not fork. The fork server imports the modules once for all workers.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([name for name in list(sys.modules) if name.startswith("filterd.training.")])
    try:
        with ProcessPoolExecutor(worker_count, context, initializer=_exit_with_parent) as pool:
            yield from pool.map(partial(_run_job, work), jobs, buffersize=_MAX_PENDING_JOBS)
    except BrokenExecutor as error:
        raise FilterdError("a training process was killed, possibly out of memory; no model was changed") from error


def _run_job[Result](function: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
    return function(*arguments)


def _exit_with_parent() -> None:
    """A worker holds both ends of its job queue, so it gets no end-of-file when the parent process is killed."""

    def wait_for_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()
