"""Counts in memory that all processes share. Each has a row of its own, so counting takes no lock.

A worker's replacement uses the same row, so the sums never decrease while the daemon runs.
"""

import mmap
from bisect import bisect_left
from typing import NamedTuple

from filterd.common.action import Action


class Counter(NamedTuple):
    name: str
    help: str
    label: str = ""
    values: tuple[str, ...] = ("",)


class Histogram(NamedTuple):
    name: str
    help: str
    bounds: tuple[float, ...]


_DURATION_BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)

MESSAGES = Counter("filterd_messages", "Messages filtered, by their strongest action.", "action", tuple(Action))
DEFERRALS = Counter("filterd_deferrals", "Messages answered with a 4xx.", "reason", ("relay", "store", "internal"))
UNSCANNED = Counter("filterd_unscanned", "Messages delivered without a score.", "reason", ("error", "crash"))
REFUSALS = Counter(
    "filterd_refusals",
    "Connections and messages turned away by `clients` or a limit.",
    "reason",
    ("client", "connections", "size", "timeout", "protocol"),
)
RELOAD_FAILURES = Counter("filterd_reload_failures", "Files refused at a reload.", "what", ("model", "config"))
RESTARTS = Counter("filterd_worker_restarts", "Workers that died or hung, and were replaced.")
STORE_REPLACEMENTS = Counter("filterd_store_replacements", "Removals and replacements of the SQLite files.")
OUTBOUND_SPAM = Counter("filterd_outbound_spam", "Outbound messages that scored as spam.")
DNS_QUERIES = Counter("filterd_dns_queries", "DNS queries sent.", "result", ("answered", "timeout", "error"))
# Scores have one decimal, so the bucket that ends at 4.9 is exactly the mail below the default threshold.
SCORE = Histogram("filterd_score", "Scores given.", (0.0, 1.0, 2.0, 3.0, 4.0, 4.9, 6.0, 8.0, 10.0, 15.0, 20.0))
SCAN_SECONDS = Histogram("filterd_scan_seconds", "Time to decode and score a message.", _DURATION_BOUNDS)
RELAY_SECONDS = Histogram(
    "filterd_relay_seconds", "Time for the next hop to take a message's content.", _DURATION_BOUNDS
)

COUNTERS = (
    MESSAGES,
    DEFERRALS,
    UNSCANNED,
    REFUSALS,
    RELOAD_FAILURES,
    RESTARTS,
    STORE_REPLACEMENTS,
    OUTBOUND_SPAM,
    DNS_QUERIES,
)
HISTOGRAMS = (SCORE, SCAN_SECONDS, RELAY_SECONDS)


def _compute_layout() -> tuple[dict[str, int], int]:
    # A histogram has a cell for each bound, one for what lies above them all, and one for the sum.
    sizes = {counter.name: len(counter.values) for counter in COUNTERS}
    sizes |= {histogram.name: len(histogram.bounds) + 2 for histogram in HISTOGRAMS}
    offsets, width = {}, 0
    for name, size in sizes.items():
        offsets[name] = width
        width += size
    return offsets, width


_OFFSETS, _ROW_WIDTH = _compute_layout()


class SharedMetrics:
    """Create it before forking. Each worker then calls `select_row`; the supervisor has the last row."""

    def __init__(self, worker_count: int) -> None:
        self._cells = memoryview(mmap.mmap(-1, (worker_count + 1) * _ROW_WIDTH * 8)).cast("d")
        self.select_row(worker_count)

    def select_row(self, row: int) -> None:
        self._row = self._cells[row * _ROW_WIDTH : (row + 1) * _ROW_WIDTH]

    def increment_counter(self, counter: Counter, value: str = "") -> None:
        self._row[_OFFSETS[counter.name] + counter.values.index(value)] += 1

    def observe_value(self, histogram: Histogram, value: float) -> None:
        start = _OFFSETS[histogram.name]
        self._row[start + bisect_left(histogram.bounds, value)] += 1
        self._row[start + len(histogram.bounds) + 1] += value

    def sum_cells(self, name: str, cell_count: int) -> list[float]:
        """The first `cell_count` cells of the metric `name`, summed over all processes."""
        return [sum(self._cells[_OFFSETS[name] + cell :: _ROW_WIDTH]) for cell in range(cell_count)]
