"""Who sent the reported mail. Text is easy to copy, so similar text alone must not transfer a report's label.

A scam that copies a shop's notice would otherwise get the shop's mail tagged, and a forged copy of rescued mail would
be delivered.
"""

from msgspec import Struct, field

from filterd.feedback.fingerprint import deserialize_fingerprint, deserialize_header
from filterd.mail.message import Message

_MAX_FINGERPRINT_BYTES = 1_000_000
_MAX_LINK_DOMAINS = 10


class Origins(Struct):
    linked_domains: dict[str, None] = field(default_factory=dict)  # in reported spam
    spam_domains: dict[str, bool] = field(default_factory=dict)  # of its From addresses, and whether any was verified
    senders: dict[str, tuple[bool, bytes]] = field(default_factory=dict)  # each one's latest is_spam and fingerprint
    fingerprint_bytes: int = 0

    def add_report(self, is_spam: bool, fingerprint: bytes) -> None:
        if not (header := deserialize_header(fingerprint)):
            return
        if is_spam:
            self.linked_domains |= dict.fromkeys(sorted(header.link_domains)[:_MAX_LINK_DOMAINS])
            domain = header.sender_domain
            self.spam_domains[domain] = header.is_verified or self.spam_domains.get(domain, False)
        if header.sender:
            self._remove_sender(header.sender)
            self.senders[header.sender] = (is_spam, fingerprint)
            self.fingerprint_bytes += len(fingerprint)
        while self.fingerprint_bytes > _MAX_FINGERPRINT_BYTES:
            self._remove_sender(next(iter(self.senders)))

    def is_imitated(self, message: Message) -> bool:
        """Whether reported spam linked to or forged the sender's domain, and was never sent by it."""
        domain = message.sender_domain
        if domain in self.spam_domains:
            return message.sender_verified and not self.spam_domains[domain]
        return domain in self.linked_domains

    def is_reported_sender(self, message: Message, as_spam: bool) -> bool:
        """Whether the latest report on the From address has this label, and `message` is from the same origin."""
        is_spam, fingerprint = self.senders.get(message.sender, (None, b""))
        if is_spam != as_spam or not (reported := deserialize_fingerprint(fingerprint)):
            return False
        return reported.has_same_spammer(message) if as_spam else reported.has_same_origin(message)

    def _remove_sender(self, sender: str) -> None:
        self.fingerprint_bytes -= len(self.senders.pop(sender, (None, b""))[1])
