import itertools
from types import SimpleNamespace

from filterd.monitoring import counter_window
from filterd.monitoring.shared_metrics import DNS_QUERIES, SharedMetrics


def test_a_count_leaves_the_window_after_its_length(monkeypatch):
    monkeypatch.setattr(counter_window, "time", SimpleNamespace(monotonic=itertools.count(0, 60).__next__))
    metrics = SharedMetrics(1)
    window = counter_window.CounterWindow(metrics, DNS_QUERIES)
    metrics.increment_counter(DNS_QUERIES, "timeout")
    for _ in range(counter_window.WINDOW_MINUTES):
        window.record_sample()
    assert window.get_increase()["timeout"] == 1
    window.record_sample()
    assert window.get_increase()["timeout"] == 0
