"""The recent increase of a shared counter, for the health page."""

import time
from collections import deque

from filterd.monitoring.shared_metrics import Counter, SharedMetrics

WINDOW_MINUTES = 15


class CounterWindow:
    def __init__(self, metrics: SharedMetrics, counter: Counter) -> None:
        self._metrics, self._counter = metrics, counter
        self._samples = deque([self._read_totals()], maxlen=WINDOW_MINUTES + 1)
        self._next_sample_time = time.monotonic() + 60

    def record_sample(self) -> None:
        """Call this often. It keeps one sample a minute."""
        if (now := time.monotonic()) >= self._next_sample_time:
            self._samples.append(self._read_totals())
            self._next_sample_time = now + 60

    def get_increase(self) -> dict[str, int]:
        """The increase for each label value over the last WINDOW_MINUTES."""
        rows = zip(self._counter.values, self._read_totals(), self._samples[0], strict=True)
        return {value: int(total - earlier) for value, total, earlier in rows}

    def _read_totals(self) -> list[float]:
        return self._metrics.sum_cells(self._counter.name, len(self._counter.values))
