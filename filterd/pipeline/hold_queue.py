"""Group commit of held mail. No caller is answered before the commit that includes its message is synced."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable, Sequence

from filterd.common.envelope import Envelope
from filterd.store import StoreError, records
lazy from filterd.store.store import Store

# A commit costs several times the CPU time of a message's own rows, so it waits while other messages are arriving.
_POLL_SECONDS = 0.002
_MAX_DELAY_SECONDS = 0.04
_TARGET_BATCH_SIZE = 32

type _Hold = tuple[records.VerdictRecord, Envelope, bytes, str]
type _Batch = list[tuple[_Hold, asyncio.Future[bool]]]


class HoldQueue:
    def __init__(self, get_store: Callable[[], Store]) -> None:
        self.dispatch_count = 0  # the dispatcher increments it for every message, held or not
        self._get_store = get_store
        self._pending: _Batch = []
        self._is_busy = False  # a commit is scheduled or in progress
        self._is_concurrent = False  # other messages arrived during the last commit; if not, delaying gains nothing
        self._batches: queue.SimpleQueue[_Batch] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None

    async def hold_message(self, record: records.VerdictRecord, envelope: Envelope, raw: bytes, next_hop: str) -> bool:
        """Return True once the message is synced, or False if the quarantine is full."""
        future: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._pending.append(((record, envelope, raw, next_hop), future))
        if not self._is_busy:
            self._schedule_commit()
        return await future

    async def undo_hold(self, verdict_id: str) -> None:
        # A failure is harmless: the hold of the client's retry replaces this one.
        with contextlib.suppress(StoreError):
            await asyncio.to_thread(self._get_store().quarantine.undo_hold, verdict_id)

    def _schedule_commit(self) -> None:
        self._is_busy = True
        loop = asyncio.get_running_loop()
        if self._is_concurrent:
            loop.call_later(_POLL_SECONDS, self._poll, self.dispatch_count, loop.time() + _MAX_DELAY_SECONDS)
        else:
            self._start_commit(loop)

    def _poll(self, previous_count: int, deadline: float) -> None:
        loop = asyncio.get_running_loop()
        if self.dispatch_count > previous_count and loop.time() < deadline and len(self._pending) < _TARGET_BATCH_SIZE:
            loop.call_later(_POLL_SECONDS, self._poll, self.dispatch_count, deadline)
        else:
            self._start_commit(loop)

    def _start_commit(self, loop: asyncio.AbstractEventLoop) -> None:
        if not self._thread:
            # A thread of its own costs less per commit than an executor's task and futures.
            self._thread = threading.Thread(target=self._write_batches, args=(loop,), name="hold", daemon=True)
            self._thread.start()
        batch, self._pending = self._pending, []
        self.dispatch_count = 0
        self._batches.put(batch)

    def _write_batches(self, loop: asyncio.AbstractEventLoop) -> None:
        while True:
            batch = self._batches.get()
            results: Sequence[bool | Exception]
            try:
                results = self._get_store().quarantine.hold_messages([hold for hold, _ in batch])
            except Exception as error:
                results = [error] * len(batch)
            loop.call_soon_threadsafe(self._finish_commit, [future for _, future in batch], results)
            del batch, results  # an idle thread must not keep the messages in memory

    def _finish_commit(self, futures: Sequence[asyncio.Future[bool]], results: Sequence[bool | Exception]) -> None:
        for future, result in zip(futures, results, strict=True):
            if future.done():
                continue
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)
        self._is_busy, self._is_concurrent = False, len(futures) > 1 or self.dispatch_count > 0
        if self._pending:
            self._schedule_commit()
