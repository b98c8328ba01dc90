"""Everything that a message says and everywhere it leads, so that a ham report covers no copy that adds to either."""

import re
from hashlib import blake2s
from itertools import pairwise
from typing import Self
from urllib.parse import unquote
from zlib import crc32

import numpy as np
from msgspec import Struct

from filterd.common.domains import get_registrable_domain
from filterd.mail.headers.addresses import parse_mailbox
from filterd.mail.links import Link, parse_link
from filterd.mail.message import Message

MAX_NEW_WORD_PAIRS = 14  # a name in the subject and the greeting, and a date
_REPEATED_SHARE = 0.8

_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W\d_]+")
_URL = re.compile(r"(?:https?://|www\.)\S++")
_HOST_OR_ADDRESS = re.compile(r"(?<![\w.+-])(?:([\w.+-]++)@)?((?:[\w-]++\.)+[^\W\d_]{2,}+|(?:\d{1,3}\.){3}\d{1,3})")
_DATE_OR_TIME = re.compile(r"\b(?:\d{4}-\d\d-\d\d|\d\d?[./-]\d\d?[./-](?:19|20)\d\d|\d\d?:\d\d(?::\d\d)?)\b")
_NUMBER = re.compile(r"\+?\d(?:[ ().\u2010-\u2015-]{0,3}+\d)++")
_PAYMENT_ADDRESS = re.compile(r"\b(?:bc1|0x|[13]|[a-z]{2}\d\d)[a-z0-9]{14,60}+\b")  # a wallet or an IBAN


class Coverage(Struct, frozen=True, array_like=True, gc=False):
    """Hashes of a reported message's content."""

    word_pairs: bytes  # 32 bits each
    destinations: bytes  # 64 bits each

    @classmethod
    def from_message(cls, message: Message) -> Self:
        destinations = _find_destinations(message, by_path=True) | _find_destinations(message, by_path=False)
        return cls(
            np.array(sorted(_hash_word_pairs(message)), "<u4").tobytes(),
            np.array(sorted(_hash_destinations(destinations)), "<u8").tobytes(),
        )

    def covers_message(self, copy: Message) -> bool:
        """Whether `copy` adds no destination, and no more text than a name and a date.

        Anyone can forge an unverified From address, so such a copy may have nothing that cannot be compared.
        """
        if not copy.sender_verified and (copy.attachments or copy.is_truncated):
            return False
        if not self.covers_destinations(copy, by_path=not copy.sender_verified):
            return False
        return len(_hash_word_pairs(copy).difference(memoryview(self.word_pairs).cast("I"))) <= MAX_NEW_WORD_PAIRS

    def covers_destinations(self, message: Message, by_path: bool) -> bool:
        destinations = _hash_destinations(_find_destinations(message, by_path))
        return destinations.issubset(memoryview(self.destinations).cast("Q"))

    def is_extended_by(self, message: Message) -> bool:
        """Whether `message` repeats nearly all of the reported text and adds more, as spam padded with it does."""
        reported, word_pairs = memoryview(self.word_pairs).cast("I"), _hash_word_pairs(message)
        shared_count = len(word_pairs.intersection(reported))
        return shared_count >= _REPEATED_SHARE * len(reported) and len(word_pairs) - shared_count > MAX_NEW_WORD_PAIRS


def has_unlinked_destinations(message: Message) -> bool:
    """Whether the text names a phone number, an account or a host besides the message's links and recipient."""
    recipient = "@" + parse_mailbox(message.headers.get("to", "")).domain
    found = _find_destinations(message, by_path=False) - message.link_domains - {recipient}
    return any(not destination.startswith("reply-to:") for destination in found)


def find_phone_numbers(message: Message) -> frozenset[str]:
    """The last nine digits of each number that could be dialled."""
    text = _DATE_OR_TIME.sub("|", _URL.sub("|", _join_texts(message)))
    numbers = ((number, re.sub(r"\D", "", number)) for number in _NUMBER.findall(text))
    # Without separators, other lengths are mostly order numbers.
    return frozenset(
        digits[-9:]
        for number, digits in numbers
        if len(digits) in (range(10, 13) if number == digits else range(7, 16))
    )


def _join_texts(message: Message) -> str:
    return f"{message.author.name} | {message.subject} | {message.text} | {message.hidden_text}".lower()


def _hash_word_pairs(message: Message) -> set[int]:
    words = _WORD.findall(_HOST_OR_ADDRESS.sub(" ", _URL.sub(" ", _join_texts(message))))
    return {crc32(f"{first} {second}".encode(errors="replace")) for first, second in pairwise(words)}


def _find_destinations(message: Message, by_path: bool) -> set[str]:
    """With `by_path`, a link outside the sender's domain counts by its path: anyone can publish on a shared host."""
    links = (
        *message.links,
        *message.attachment_links,
        *message.pictures,
        *filter(None, map(parse_link, _URL.findall(message.hidden_text))),
    )
    found = {_format_link(link, by_path and link.domain != message.sender_domain) for link in links}
    found |= find_phone_numbers(message)
    text = _URL.sub(" ", _join_texts(message))
    found.update(_PAYMENT_ADDRESS.findall(text))
    # A redirector has its target in the query.
    queries = (unquote(link.path).partition("://")[2].lower() for link in links)
    found.update(target.partition("?")[0].lower() for target in message.other_targets)
    recipient_domain = parse_mailbox(message.headers.get("to", "")).domain
    for mailbox, host in _HOST_OR_ADDRESS.findall(" ".join([text, *queries])):
        domain = host if host[-1].isdigit() else get_registrable_domain(host[-253:])
        found.add(f"{'' if domain == recipient_domain else mailbox}@{domain}" if mailbox else domain)
    if reply_to := parse_mailbox(message.headers.get("reply-to", "")).address:
        found.add(f"reply-to:{reply_to if by_path else reply_to.rpartition('@')[2]}")
    if "ALTERNATIVES_DIFFER" in message.findings:
        found.add("ALTERNATIVES_DIFFER")
    return found


def _format_link(link: Link, with_path: bool) -> str:
    return link.host + re.split("[?#]", link.path, maxsplit=1)[0] if with_path else link.domain or link.host


def _hash_destinations(strings: set[str]) -> set[int]:
    # Not CRC-32, which a sender can solve for a destination that collides with a covered one.
    return {int.from_bytes(blake2s(string.encode(errors="replace"), digest_size=8).digest()) for string in strings}
