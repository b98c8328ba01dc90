"""Runs the CPU-bound stages in batches, and identifies a message that crashes the worker."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from filterd.common.errors import FilterdError
from filterd.common.spool import LARGE_MESSAGE_BYTES
from filterd.monitoring.worker_status import MAX_BATCH_SIZE, MAX_CRASH_COUNT, WorkerStatusTable, compute_retry_hash

_EVENT_LOOP, _LARGE_MESSAGE_THREAD = range(2)


class RepeatedCrashError(FilterdError):
    """The message has crashed a worker too often to be scanned again."""


@dataclass(slots=True)
class Job:
    raw: bytes
    error: Exception | None = None
    seconds: float = 0.0  # this job's share of its batches' run time


class BatchExecutor[J: Job]:
    """`process_batch` must be safe to repeat: after an exception it is called again with each job alone."""

    def __init__(
        self, process_batch: Callable[[Sequence[J]], None], status: WorkerStatusTable, worker_index: int
    ) -> None:
        self._process_batch = process_batch
        self._status = status
        self._worker_index = worker_index
        self._queue: list[tuple[J, int, asyncio.Future[None]]] = []
        self._thread = ThreadPoolExecutor(1, "large")

    async def run_by_size[*Ts, T](self, size: int, function: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """Call `function` directly for an ordinary message, and off the event loop for a large one."""
        if size <= LARGE_MESSAGE_BYTES:
            return function(*arguments)
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    async def run_job(self, job: J) -> None:
        retry_hash = compute_retry_hash(job.raw)
        # A crash counts against every message of its batch. Only the one that caused it may count a second.
        if len(job.raw) > LARGE_MESSAGE_BYTES or self._status.get_crash_count(retry_hash):
            await self.run_by_size(len(job.raw), self._run_isolated, job, retry_hash)
        else:
            loop = asyncio.get_running_loop()
            if not self._queue:
                loop.call_soon(self._flush_queue, 0)
            done: asyncio.Future[None] = loop.create_future()
            self._queue.append((job, retry_hash, done))
            await done
        if job.error:
            raise job.error

    def _flush_queue(self, previous_length: int) -> None:
        # Wait while each loop iteration adds a job: a batch costs a fifth less per message, as its code stays cached.
        if previous_length < len(self._queue) < MAX_BATCH_SIZE:
            asyncio.get_running_loop().call_soon(self._flush_queue, len(self._queue))
            return
        queue, self._queue = self._queue, []
        for start in range(0, len(queue), MAX_BATCH_SIZE):
            jobs, retry_hashes, futures = zip(*queue[start : start + MAX_BATCH_SIZE], strict=True)
            self._run_batch(jobs, retry_hashes, _EVENT_LOOP)
            for done in futures:
                if not done.cancelled():
                    done.set_result(None)

    def _run_isolated(self, job: J, retry_hash: int) -> None:
        if self._status.get_crash_count(retry_hash) >= MAX_CRASH_COUNT:
            job.error = RepeatedCrashError(f"the message crashed a worker {MAX_CRASH_COUNT} times")
        else:
            self._run_batch(
                [job], [retry_hash], _LARGE_MESSAGE_THREAD if len(job.raw) > LARGE_MESSAGE_BYTES else _EVENT_LOOP
            )

    def _run_batch(self, jobs: Sequence[J], retry_hashes: Sequence[int], executor_index: int) -> None:
        started = time.perf_counter()
        self._status.set_scanning(self._worker_index, executor_index, retry_hashes)
        try:
            self._process_batch(jobs)
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].error = error
            else:
                for job, retry_hash in zip(jobs, retry_hashes, strict=True):
                    self._run_isolated(job, retry_hash)
            return
        finally:
            self._status.set_scanning(self._worker_index, executor_index, ())
        seconds = (time.perf_counter() - started) / len(jobs)
        for job in jobs:
            job.seconds += seconds
