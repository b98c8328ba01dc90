"""What happened to a message after its verdict, as sentences."""

from filterd.store.records import Event

_EVENT_LABELS = {
    "reported_spam": "Reported as spam",
    "reported_ham": "Reported as not spam",
    "withdrawn": "Report withdrawn",
}


def describe_event(event: Event) -> str:
    recipient = f" for {event.recipient}" if event.recipient not in ("", event.actor) else ""
    return f"{_EVENT_LABELS.get(event.kind, event.kind.title())}{recipient} by {event.actor}"
