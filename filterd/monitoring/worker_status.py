"""The workers' status, in shared memory that the supervisor can read after a crash."""

import mmap
import re
import sys
import time
from collections.abc import Sequence

MAIL_LISTENERS = ("smtp", "smtp_outbound", "milter", "spamd")
ACKNOWLEDGEMENT = b"."  # what a worker tells the supervisor once it is serving, and after each change of settings

MAX_CRASH_COUNT = 2
MAX_BATCH_SIZE = 16  # messages per executor

_CRASH_LOG_SIZE = 1024
_SAMPLE_BYTES = 512
_TOP_RECEIVED = re.compile(rb"(?:.*+\n){0,20}?Received:.*+\n(?>[ \t].*+\n)*+")

# A worker's row. It scans on two executors: its event loop and the thread for large messages.
# An executor has its batch's start time, message count and retry hashes.
_HEARTBEAT, _SERVING = 0, 1
_EXECUTOR_OFFSETS = (2, 4 + MAX_BATCH_SIZE)
_LOADS_OFFSET = 6 + 2 * MAX_BATCH_SIZE
_ROW_WIDTH = _LOADS_OFFSET + len(MAIL_LISTENERS)


def compute_retry_hash(raw: bytes) -> int:
    """The same number for each retry of a message. Only the bytes below our own Received line are stable."""
    own_hop = _TOP_RECEIVED.match(raw, 0, 4096)
    start = own_hop.end() if own_hop else 0
    return (
        hash((len(raw) - start, raw[start : start + _SAMPLE_BYTES], raw[max(start, len(raw) - _SAMPLE_BYTES) :])) or 1
    )


class WorkerStatusTable:
    def __init__(self, worker_count: int) -> None:
        cells = memoryview(mmap.mmap(-1, worker_count * _ROW_WIDTH * 8)).cast("q")
        self._rows = [cells[worker * _ROW_WIDTH : (worker + 1) * _ROW_WIDTH] for worker in range(worker_count)]
        self._crash_log = memoryview(mmap.mmap(-1, _CRASH_LOG_SIZE * 8)).cast("q")
        self._crash_log_length = 0

    def record_heartbeat(self, worker: int) -> None:
        self._rows[worker][_HEARTBEAT] = time.monotonic_ns()

    def set_serving(self, worker: int, serving: bool) -> None:
        self._rows[worker][_SERVING] = serving

    def count_serving_workers(self) -> int:
        return sum(row[_SERVING] for row in self._rows)

    def set_load(self, worker: int, listener: str, connections: int) -> None:
        self._rows[worker][_LOADS_OFFSET + MAIL_LISTENERS.index(listener)] = connections

    def get_minimum_load(self, listener: str) -> int:
        cell = _LOADS_OFFSET + MAIL_LISTENERS.index(listener)
        return min([row[cell] for row in self._rows if row[_SERVING]], default=0)

    def set_scanning(self, worker: int, executor_index: int, retry_hashes: Sequence[int]) -> None:
        """Record which messages an executor is scanning."""
        row, start = self._rows[worker], _EXECUTOR_OFFSETS[executor_index]
        row[start] = time.monotonic_ns()
        for cell, retry_hash in enumerate(retry_hashes, start + 2):
            row[cell] = retry_hash
        row[start + 1] = len(retry_hashes)

    def get_stall_seconds(self, worker: int) -> float:
        """Seconds since the worker's last heartbeat, or since its oldest scan began."""
        row = self._rows[worker]
        timestamps = [row[_HEARTBEAT], *(row[start] for start in _EXECUTOR_OFFSETS if row[start + 1])]
        return (time.monotonic_ns() - min(timestamps)) / 1e9

    def record_worker_crash(self, worker: int) -> None:
        """Count a crash for each message that the worker was scanning, and clear its row. Supervisor only."""
        row = self._rows[worker]
        for retry_hash in {
            retry_hash for start in _EXECUTOR_OFFSETS for retry_hash in row[start + 2 :][: row[start + 1]]
        }:
            self._crash_log[self._crash_log_length % _CRASH_LOG_SIZE] = retry_hash
            self._crash_log_length += 1
        for cell in range(_ROW_WIDTH):
            row[cell] = 0

    def get_crash_count(self, retry_hash: int) -> int:
        return (
            self._crash_log.tobytes().count(retry_hash.to_bytes(8, sys.byteorder, signed=True))
            if self._crash_log[0]
            else 0
        )
