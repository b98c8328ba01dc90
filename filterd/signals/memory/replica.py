"""A worker's copy of the sender levels. Messages read only the copy, and a thread exchanges changes with the store."""

import threading
import time
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from filterd.store.senders.levels import Level
lazy from filterd.store.senders.repository import Position, SenderRepository

_POLL_SECONDS = 0.5
_VERDICT_FLUSH_SECONDS = 2
_RELOAD_SECONDS = 6 * 3600  # a reload drops the expired keys
_MAX_CHANGED_KEYS = 50_000  # more are merged by a reload
_MAX_PENDING_KEYS = 200_000  # while the store is down


class LevelIndex:
    """Nine bytes for each key in sorted arrays, and a dictionary of later changes."""

    def __init__(self, pages: Iterable[Sequence[tuple[int, int]]] = ()) -> None:
        rows = np.concatenate([np.empty((0, 2), np.int64), *(np.array(page, np.int64) for page in pages)])
        order = np.argsort(rows[:, 0], kind="stable")
        self._keys = array("q", rows[order, 0].tobytes())
        self._levels = rows[order, 1].astype(np.uint8).tobytes()
        self.changes: dict[int, int] = {}

    def get_level(self, key: int) -> int:
        if (level := self.changes.get(key)) is not None:
            return level
        index = bisect_left(self._keys, key)
        return self._levels[index] if index < len(self._keys) and self._keys[index] == key else Level.UNKNOWN


class SenderReplica:
    """`open_repository(create)` returns None if the store does not exist and `create` is false."""

    def __init__(
        self,
        open_repository: Callable[[bool], SenderRepository | None],
        on_error: Callable[[Exception], object],
        is_primary_worker: bool,
    ) -> None:
        self._open_repository = open_repository
        self._on_error = on_error
        self._is_primary_worker = is_primary_worker
        self._index = LevelIndex()
        self._position: Position | None = None
        self._lock = threading.Lock()  # guards the two pending dictionaries
        self._pending_correspondents: dict[int, float] = {}
        self._pending_counts: dict[int, list[int]] = {}
        self._due_times: dict[str, float] = {}
        self._wakeup = threading.Event()
        self._is_closing = False
        self.has_started = threading.Event()  # set after the first attempt to load, even if it failed
        self._thread = threading.Thread(target=self._run, name="senders", daemon=True)
        self._thread.start()

    def get_levels(self, keys: Sequence[int]) -> list[int]:
        return list(map(self._index.get_level, keys))

    def add_correspondents(self, expiry_times: Mapping[int, float]) -> None:
        with self._lock:
            if len(self._pending_correspondents) < _MAX_PENDING_KEYS:
                self._pending_correspondents.update(expiry_times)
                self._index.changes.update(dict.fromkeys(expiry_times, Level.KNOWN))
        self._wakeup.set()

    def add_verdict(self, keys: Sequence[int], is_spam: bool) -> None:
        with self._lock:
            if len(self._pending_counts) < _MAX_PENDING_KEYS:
                for key in keys:
                    self._pending_counts.setdefault(key, [0, 0])[is_spam] += 1

    def close(self) -> None:
        """Make a last attempt to write what is pending."""
        self._is_closing = True
        self._wakeup.set()
        self._thread.join()

    def _run(self) -> None:
        is_failing = is_last_pass = False
        while not is_last_pass:
            is_last_pass = self._is_closing
            try:
                self._synchronize(is_last_pass)
                is_failing = False
            except Exception as error:  # the thread must survive any error
                if not is_failing:
                    self._on_error(error)
                is_failing = True
            self.has_started.set()
            if not self._is_closing:
                self._wakeup.wait(_POLL_SECONDS)
                self._wakeup.clear()

    def _synchronize(self, is_last_pass: bool) -> None:
        if not (repository := self._open_repository(bool(self._pending_correspondents or self._pending_counts))):
            return
        if self._pending_correspondents:
            with self._lock:
                expiry_times = self._pending_correspondents.copy()
            repository.add_correspondents(expiry_times)
            with self._lock:
                self._pending_correspondents = dict(self._pending_correspondents.items() - expiry_times.items())
        if not is_last_pass:
            self._read_changes(repository)
            self.has_started.set()
        if self._pending_counts and (is_last_pass or self._is_due("verdicts", _VERDICT_FLUSH_SECONDS)):
            with self._lock:
                counts, self._pending_counts = self._pending_counts, {}
            repository.add_verdicts(counts)  # on an error, these few seconds of counts are dropped
        if self._is_primary_worker and not is_last_pass:
            if self._position and self._position.has_new_reports:
                repository.apply_reports()
            if self._is_due("expiry", _RELOAD_SECONDS):
                repository.expire_senders()

    def _read_changes(self, repository: SenderRepository) -> None:
        previous, position = self._position, repository.get_position()
        if (
            self._is_due("reload", _RELOAD_SECONDS)
            or not previous
            or position.generation != previous.generation
            or position.revision < previous.revision
            or len(self._index.changes) > _MAX_CHANGED_KEYS
        ):
            self._index = LevelIndex(repository.iterate_levels())
        elif position.revision > previous.revision:
            self._index.changes.update(repository.list_changes(previous.revision))
        self._position = position

    def _is_due(self, task_name: str, interval_seconds: float) -> bool:
        if is_due := (now := time.monotonic()) >= self._due_times.get(task_name, 0):
            self._due_times[task_name] = now + interval_seconds
        return is_due
