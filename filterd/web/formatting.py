"""Numbers, ages and statuses as the pages word them."""

import time
from collections.abc import Iterable

from filterd.common.printable import make_printable
from filterd.store.records import MAX_TEXT_LENGTH, SECONDS_PER_DAY

STATUS_LABELS = {
    "deliver": "Delivered",
    "tag": "Tagged",
    "quarantine": "Held",
    "reject": "Rejected",
    **{status: status.title() for status in ("delivered", "tagged", "held", "rejected")},
    **{status: status.title() for status in ("released", "deleted", "expired")},
    "removed": "No longer held",
    "spam": "Spam",
    "ham": "Not spam",
    "ok": "OK",
    "warning": "Warning",
    "error": "Error",
    "off": "Off",
}
_MAX_LISTED_ADDRESSES = 20


def format_count(count: int, noun: str = "") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}" if noun else f"{count:,}"


def format_percent(fraction: float) -> str:
    return f"{100 * fraction:.{2 if fraction < 0.1 else 3}g}%"


def format_age(timestamp: float) -> str:
    seconds = max(0, time.time() - timestamp)
    units = (("day", SECONDS_PER_DAY), ("hour", 3600), ("minute", 60))
    unit, length = next(((unit, length) for unit, length in units if seconds >= 2 * length), ("second", 1))
    return format_count(int(seconds // length), unit)


def format_addresses(addresses: Iterable[str | bytes]) -> str:
    unique = list(dict.fromkeys(map(make_printable, addresses)))
    omitted_count = len(unique) - _MAX_LISTED_ADDRESSES
    return ", ".join(unique[:_MAX_LISTED_ADDRESSES]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")


def mark_truncation(recorded_text: str) -> str:
    return f"{recorded_text} […]" if len(recorded_text) >= MAX_TEXT_LENGTH else recorded_text
