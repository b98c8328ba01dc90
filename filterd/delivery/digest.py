"""Digests: a message to each recipient that lists their held mail, with release links."""

import time
from collections import defaultdict
from collections.abc import Iterator
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, make_msgid
from typing import NamedTuple

from filterd.common.envelope import Envelope, Recipient
from filterd.common.errors import FilterdError
from filterd.common.printable import make_printable
from filterd.config.settings import Settings
from filterd.delivery.defang import defang_text
from filterd.delivery.links import RecipientLinks
from filterd.delivery.outbox import Outbox
from filterd.delivery.release import get_next_hop
from filterd.store.records import HeldMessage, get_address_key
lazy from filterd.store.store import Store

_MAX_DIGEST_ENTRIES = 200  # in one digest; the rest follow in another


class DigestResult(NamedTuple):
    recipient: str
    messages: int
    refusal: str | None


def send_digests(store: Store, outbox: Outbox, settings: Settings) -> Iterator[DigestResult]:
    """Send digests of the mail that none has listed. Mail counts as listed once the next hop accepts."""
    if not settings.web.url:
        raise FilterdError("set web.url to the address at which recipients reach --http; the release links need it")
    links, ids_by_mailbox = RecipientLinks(store, settings), defaultdict[str, set[str]](set)
    for key, held_ids in store.quarantine.get_undigested_ids().items():
        ids_by_mailbox[settings.policy.get_mailbox(key)].update(held_ids)
    for recipient, id_set in sorted(ids_by_mailbox.items()):
        ids = sorted(id_set, reverse=True)
        for start in range(0, len(ids), _MAX_DIGEST_ENTRIES):
            if not (
                held_messages := store.quarantine.get_messages(ids[start : start + _MAX_DIGEST_ENTRIES], recipient)
            ):
                continue
            # The link opens the whole mailbox, so it goes only to an address that is that mailbox.
            address = held_messages[0].envelope.recipients[0].address
            address = address if get_address_key(address) == recipient else recipient.encode()
            raw = _build_digest(recipient, held_messages, links, settings)
            # The null sender prevents automatic replies and bounces.
            envelope = Envelope(b"", (Recipient(address),), b"" if raw.isascii() else b"BODY=8BITMIME SMTPUTF8")
            refusal = outbox.send_message(get_next_hop(held_messages[0], settings), envelope, raw).get(0)
            if not refusal:
                store.quarantine.mark_in_digest(recipient, [held.verdict.id for held in held_messages])
            yield DigestResult(recipient, len(held_messages), refusal)


def _build_digest(recipient: str, held_messages: list[HeldMessage], links: RecipientLinks, settings: Settings) -> bytes:
    count = "1 message" if len(held_messages) == 1 else f"{len(held_messages)} messages"
    retention = settings.quarantine.retention_days
    page_url = f"{str(settings.web.url).rstrip('/')}/release?token={links.create_token(recipient)}"
    lines = [
        f"The spam filter has held {count} for you.",
        "To get one, open its link and press Release. Otherwise there is nothing to do.",
        f"The links work for {settings.quarantine.link_days:g} days."
        + (f" Held mail is deleted after {retention:g} days." if retention else ""),
    ]
    for held in sorted(held_messages, key=lambda held: held.verdict.score):  # the likeliest false positives first
        verdict = held.verdict
        lines += [
            "",
            f"From:    {defang_text(verdict.sender or make_printable(held.envelope.sender)) or '(nobody)'}",
            f"Subject: {defang_text(verdict.subject) or '(none)'}",
            f"Held:    {time.strftime('%Y-%m-%d %H:%M %Z', time.localtime(verdict.time))}, score {verdict.score:.1f}",
            f"Release: {page_url}&id={verdict.id}",
        ]
    lines += [
        "",
        "Your own page has all your held mail, your recent mail, and your allowed and blocked senders:",
        page_url,
        "",
        "Do not forward this message. Anyone who has its links can open your page.",
    ]
    domain = recipient.rpartition("@")[2] if "@" in recipient else settings.hostname
    message = EmailMessage(SMTP.clone(max_line_length=998, cte_type="7bit"))
    message["Subject"] = f"Spam quarantine: {count} held"
    message["Date"] = formatdate(localtime=True)
    message["Message-ID"] = make_msgid(domain=settings.hostname)
    message["Auto-Submitted"] = "auto-generated"
    message.set_content("\n".join(lines))
    # The email package would decode and rewrite an unusual address.
    sender = make_printable(settings.quarantine.digest_sender or f"Spam quarantine <postmaster@{domain}>")
    return f"From: {sender}\r\nTo: <{recipient}>\r\n".encode() + message.as_bytes()
