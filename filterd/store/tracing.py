"""A message's trace: its verdict, the outcome for each recipient, and the events since."""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime

from filterd.common.printable import make_printable
from filterd.store.records import Event, Outcome, Trace, VerdictRecord, get_address_key, get_recipient_aliases

_STATUS_BY_ACTION = {"deliver": "delivered", "tag": "tagged", "reject": "rejected"}


def build_trace(verdict: VerdictRecord, held_addresses: Collection[str], events: Iterable[Event]) -> Trace:
    """`events` are those of the message's identity, which copies with other ids share."""
    own_events = tuple(
        event
        for event in events
        if (event.verdict_id == verdict.id if event.verdict_id else event.time >= verdict.time)
    )
    removals = {event.recipient: event.kind for event in own_events if event.verdict_id}
    outcomes = []
    for address, action in verdict.actions:
        key = get_address_key(address)
        # A copy that was removed before events were recorded has no event.
        status = _STATUS_BY_ACTION.get(action) or ("held" if key in held_addresses else removals.get(key, "removed"))
        outcomes.append(Outcome(make_printable(address), action, status))
    return Trace(verdict, tuple(outcomes), own_events)


def remove_foreign_events(trace: Trace, mailbox: str) -> Trace:
    """Keep only the events of the trace's own recipients and of the whole site."""
    names = {"", mailbox, *(name for outcome in trace.outcomes for name in get_recipient_aliases(outcome.address))}
    return Trace(trace.verdict, trace.outcomes, tuple(event for event in trace.events if event.recipient in names))


def format_trace_json(trace: Trace) -> dict[str, object]:
    """The object that `filterd history --json` and the HTTP API return."""
    verdict = trace.verdict
    return {
        "id": verdict.id,
        "time": format_iso_time(verdict.time),
        "sender": verdict.envelope_sender,
        "from": verdict.sender,
        "display_name": verdict.display_name,
        "subject": verdict.subject,
        "message_id": verdict.message_id or None,
        "queue_id": verdict.queue_id or None,
        "relay_queue_id": verdict.relay_queue_id or None,
        "action": verdict.action,
        "score": verdict.score,
        "tests": verdict.tests,
        "recipients": [
            {"address": each.address, "action": each.action, "status": each.status} for each in trace.outcomes
        ],
        "events": [
            {
                "time": format_iso_time(each.time),
                "kind": each.kind,
                "recipient": each.recipient or None,
                "actor": each.actor,
            }
            for each in trace.events
        ],
    }


def format_iso_time(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="seconds")
