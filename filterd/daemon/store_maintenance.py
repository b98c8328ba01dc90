"""The primary worker's periodic work on the store: counting errors, logging events and extending the search index."""

import json
import time

from filterd.monitoring.log import write_log
from filterd.store.records import Event
lazy from filterd.store.events import EVENT_COUNTER, claim_unlogged_events
lazy from filterd.store.store import Store

_INDEX_SECONDS_PER_RUN = 0.25
_IDLE_INTERVAL_SECONDS = 3
_ACTIVE_SECONDS = 2  # after an event, since the verdict for a report may still be in a worker's batch


class StoreMaintenance:
    """While nothing happens, most runs cost one read of the counters."""

    def __init__(self) -> None:
        self._event_count: int | None = None
        self._active_until = self._next_run_time = 0.0

    def run_tasks(self, store: Store, node_name: str | None) -> None:
        now, event_count = time.monotonic(), store.database.read_counters().get(EVENT_COUNTER, 0)
        if event_count != self._event_count:
            self._event_count, self._active_until = event_count, now + _ACTIVE_SECONDS
        if self._active_until < now < self._next_run_time:
            return
        store.reports.reconcile_reports(node_name)
        events = claim_unlogged_events(store.database)
        # A report names a message by its identity, but an administrator searches the log for the id.
        verdict_ids = store.history.get_latest_ids({event.identity for event in events if not event.verdict_id})
        for event in events:
            write_log(_format_event(event, event.verdict_id or verdict_ids.get(event.identity, "-")))
        is_idle = store.history.index_blocks(_INDEX_SECONDS_PER_RUN) and not events
        self._next_run_time = now + _IDLE_INTERVAL_SECONDS if is_idle else now


def _format_event(event: Event, verdict_id: str) -> str:
    # Quoted, so that no address can pass for another field.
    recipient, actor = (json.dumps(text).replace("=", r"\u003d") for text in (event.recipient, event.actor))
    return f"id={verdict_id} event={event.kind} recipient={recipient} by={actor} identity={event.identity}"
