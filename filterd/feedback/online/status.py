"""The online learner's state, for metrics, the console and `filterd reports status`."""

from typing import NamedTuple

from filterd.feedback.online.snapshot import deserialize_snapshot
from filterd.store.clock import get_time
lazy from filterd.store.store import Store


class LearnerStatus(NamedTuple):
    report_examples: int = 0
    traffic_examples: int = 0
    pending_reports: int = 0  # reports and withdrawals that the published snapshot lacks
    lag_seconds: float = 0.0  # the age of the oldest of them
    updated: float | None = None
    threshold_offset: float = 0.0
    may_quarantine: bool = False


def get_learner_status(store: Store) -> LearnerStatus:
    snapshot = deserialize_snapshot(store.learning.reader.read_snapshot())
    pending_count, oldest_time = store.reports.summarize_changes(snapshot.inputs.report_revision if snapshot else 0)
    lag_seconds = max(get_time() - oldest_time, 0.0) if oldest_time else 0.0
    traffic_count = store.learning.count_traffic()
    if not snapshot:
        return LearnerStatus(traffic_examples=traffic_count, pending_reports=pending_count, lag_seconds=lag_seconds)
    return LearnerStatus(
        snapshot.report_count,
        traffic_count,
        pending_count,
        lag_seconds,
        snapshot.created,
        snapshot.threshold_offset,
        snapshot.quarantine_margin is not None,
    )
