"""Sender reputation: which keys a message counts for, and which of their levels decides."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from filterd.common.signals import Signals
from filterd.features.phishing.domains import is_free_mail
from filterd.mail.message import Message
from filterd.mail.origin import Origin
from filterd.model.scan import Scan
from filterd.model.scorers.signals import SIGNAL_WEIGHTS
from filterd.signals.memory.keys import compute_key, compute_network_key
from filterd.store.senders.levels import Level

GOOD_INDICATOR, BAD_INDICATOR = "SENDER_REPUTATION_GOOD", "SENDER_REPUTATION_BAD"
_MIN_HAM_MARGIN = 2.0  # in log-odds below the tag threshold
_NETWORK_STRENGTH = 0.5  # unrelated senders share a network, as behind a gateway or a mailing list


class Subject(NamedTuple):
    """An address, a domain or a network that has a reputation."""

    description: str
    strength: float = 1.0


def label_verdict(scan: Scan) -> bool | None:
    """Return whether the message counts as spam for its sender, or None if the verdict is too uncertain to count."""
    margin = scan.confidence - scan.tag_threshold
    # A reputation must not confirm itself, and a test message says nothing about its sender.
    for name in (GOOD_INDICATOR, BAD_INDICATOR):
        margin -= SIGNAL_WEIGHTS[name] * scan.signals.indicators.get(name, 0)
    if "GTUBE" in scan.tests or -_MIN_HAM_MARGIN < margin < 0:
        return None
    return margin >= 0


def compute_reputation_keys(message: Message, origin: Origin) -> dict[int, Subject]:
    """Return the keys, most specific first. An unverified From has no key."""
    keys = {}
    if message.sender_verified:
        keys[compute_key("address", message.sender)] = Subject(message.sender)
        if is_free_mail(message.sender_domain):
            return keys  # all of the provider's users share its domain and its networks
        keys[compute_key("domain", message.sender_domain)] = Subject(message.sender_domain)
    if origin.is_reliable and (network_key := compute_network_key(origin.address)) is not None:
        keys[network_key] = Subject(f"the network of {origin.address}", _NETWORK_STRENGTH)
    return keys


def add_reputation(message: Message, subjects: Iterable[Subject], levels: Sequence[int], signals: Signals) -> None:
    """The most specific subject that has a level decides."""
    for (description, strength), level in zip(subjects, levels, strict=True):
        if level == Level.BAD:
            signals.add_indicator(BAD_INDICATOR, f"nearly all recent mail from {description[:100]} was spam", strength)
        elif level == Level.GOOD and not message.authentication.has_failed:
            signals.add_indicator(GOOD_INDICATOR, f"nearly all recent mail from {description[:100]} was good", strength)
        if level != Level.UNKNOWN:
            return
