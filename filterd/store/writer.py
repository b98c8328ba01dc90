"""Writes history in batches, in a thread, so that neither its cost nor its failure delays mail."""

import threading
import time
from collections import deque
from collections.abc import Callable

from filterd.store.records import VerdictRecord
lazy from filterd.store.store import Store

_BATCH_SECONDS = 0.5
_TRIM_SECONDS = 10
_MAX_PENDING_COUNT = 20_000


class HistoryWriter:
    """While the store is down, the newest verdicts wait in memory and the oldest are dropped."""

    def __init__(self, store: Callable[[], Store], on_error: Callable[[Exception], object]) -> None:
        self._get_store = store
        self._on_error = on_error
        self._pending: deque[VerdictRecord] = deque(maxlen=_MAX_PENDING_COUNT)
        self.add = self._pending.append
        self._batch: list[VerdictRecord] = []
        self._next_trim_time = 0.0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name="history", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Make a last attempt to write the pending verdicts."""
        self._closing.set()
        self._thread.join()

    def _run_loop(self) -> None:
        is_failing = is_closing = False
        while not is_closing:
            is_closing = self._closing.wait(_BATCH_SECONDS)
            try:
                self._write_pending()
                is_failing = False
            except Exception as error:  # no error may end the thread
                if not is_failing:
                    self._on_error(error)
                is_failing = True

    def _write_pending(self) -> None:
        self._batch += [self._pending.popleft() for _ in range(len(self._pending))]
        del self._batch[:-_MAX_PENDING_COUNT]
        if not self._batch:
            return
        history = self._get_store().history
        history.write_verdicts(self._batch)
        self._batch.clear()
        if time.monotonic() > self._next_trim_time or self._closing.is_set():
            self._next_trim_time = time.monotonic() + _TRIM_SECONDS
            history.trim_verdicts()
