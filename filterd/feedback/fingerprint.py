"""Recognising a reported message's near-copies: the same text with another name, date or tracking link.

A text is a set of shingles, each a hash of the eight bytes at one word's start and the eight at the next's. So digits,
which are dropped, and the tail of a link count for nothing. The smallest few hashes stand for the set.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import Self
from zlib import crc32

import numpy as np
from msgspec import Struct, msgpack
from numpy.typing import NDArray

from filterd.common.domains import get_registrable_domain
from filterd.common.ip_addresses import get_client_network
from filterd.feedback.coverage import MAX_NEW_WORD_PAIRS, Coverage, find_phone_numbers, has_unlinked_destinations
from filterd.mail.headers.addresses import parse_mailbox
from filterd.mail.message import Message

VERSION = 1

_SKETCH_SIZE = 64
_ANCHOR_COUNT = 8
_PREFIX_LENGTH = 12  # shingles
_MIN_SHARED_SHINGLES = 20
_PERSONAL_SHINGLES = 30  # that names and dates may change, in two copies together
_MIN_SIMILARITY = 0.65

_READ_BYTES = 1500
_WITHOUT_DIGITS = (None, b"0123456789")
_PADDING = b" " + bytes(8)
# As arrays, which NumPy does not have to convert at each use.
_HASH_FACTOR = np.array(0x9E3779B97F4A7C15, np.uint64)
_SPACE = np.array(32, np.uint8)
_SUBJECT_WORD = re.compile(r"\[[^\]]{0,40}\](?=.)|([\u0e00-\u0eff\u3040-\u9fff]|[^\W\d]+)")  # but not a [list-tag]
_REPLY_PREFIX = re.compile(r"(?i)(?:\[[^\]]{0,40}\] ?)?(?:re|fwd?|aw|wg|tr|rv|sv|vs|enc) ?:")


class Sample:
    """A message and its shingles. Every message is sampled, so this has no Python loop."""

    __slots__ = ("_sketch", "_sorted", "anchors", "hashes", "is_whole", "message")

    def __init__(self, message: Message) -> None:
        self.message = message
        self.hashes = _hash_shingles(message.folded)
        self._sorted = self.hashes.copy()
        self._sorted.sort()
        self._sketch: tuple[list[int], set[int]] | None = None
        # Near-copies have most shingles in common, so they all but surely share some of their smallest.
        self.anchors: set[int] = set(self._sorted[:_ANCHOR_COUNT].tolist())
        self.is_whole = len(self.hashes) <= _SKETCH_SIZE  # the sketch has every shingle

    def get_sketch(self) -> tuple[list[int], set[int]]:
        """The smallest hashes, in order and as a set."""
        if not self._sketch:
            ordered = list(dict.fromkeys(self._sorted[:_SKETCH_SIZE].tolist()))
            self._sketch = ordered, set(ordered)
        return self._sketch


def hash_sender(name: str) -> int:
    """A key for an address, a domain or a network. It is 0 for an empty `name`."""
    return crc32(name.encode(errors="replace"))


def get_template_key(sorted_anchors: Sequence[int]) -> int:
    """Near-copies mostly have the same key. It is 0 for a message with hardly any text."""
    return sorted_anchors[0] ^ sorted_anchors[1] ^ sorted_anchors[2] if len(sorted_anchors) >= _ANCHOR_COUNT else 0


def _hash_shingles(folded: bytes) -> NDArray[np.uint32]:
    text = b" " + folded[:_READ_BYTES].translate(*_WITHOUT_DIGITS) + _PADDING
    length = len(text) - 8
    octets = np.frombuffer(text, np.uint8, length)
    is_start = octets == _SPACE
    if not text.isascii() and text.count(b" ") * 16 < length:
        is_start |= octets >= 0xE0  # Chinese, Japanese and Thai have no spaces, so each character starts a word
    words = np.ndarray(length, "<u8", text, 1, (1,))[is_start.nonzero()[0]]
    pairs: NDArray[np.uint64] = words[:-1] * _HASH_FACTOR
    pairs += words[1:]
    pairs *= _HASH_FACTOR
    return pairs.view("<u4")[1::2]


class FingerprintHeader(Struct, frozen=True, array_like=True, gc=False):
    """The fields of a fingerprint that the first release stored. The defaults are for a report without a message."""

    version: int = VERSION
    anchors: tuple[int, ...] = ()
    sketch: bytes = b""
    is_whole: bool = True
    opening: bytes = b""
    subject: bytes = b""
    length: int = 0
    sender: str = ""
    sender_domain: str = ""
    is_verified: bool = False
    quotes: bool = False
    link_domains: frozenset[str] = frozenset()
    reply_domain: str = ""
    attachments: frozenset[str] = frozenset()


class Fingerprint(FingerprintHeader, frozen=True):
    """What is kept in memory of a reported message. It has none of the text."""

    phone_numbers: frozenset[str] | None = None
    client: str = ""
    coverage: Coverage | None = None  # only for ham

    @classmethod
    def from_message(cls, message: Message, is_spam: bool = False) -> Self:
        sample = Sample(message)
        return cls(
            VERSION,
            tuple(sorted(sample.anchors)),
            np.array(sample.get_sketch()[0], "<u4").tobytes(),
            sample.is_whole,
            sample.hashes[:_PREFIX_LENGTH].tobytes(),
            np.array(sorted(_hash_subject_words(message)), "<u4").tobytes(),
            len(message.folded),
            message.sender,
            message.sender_domain,
            message.sender_verified,
            _is_reply(message),
            message.link_domains,
            _get_reply_domain(message),
            _get_attachment_types(message),
            find_phone_numbers(message),
            _describe_client(message),
            None if is_spam else Coverage.from_message(message),
        )

    def serialize(self) -> bytes:
        return msgpack.encode(self)

    def has_copy(self, sample: Sample) -> bool:
        """The cheapest tests come first."""
        message = sample.message
        same_sender = message.sender == self.sender
        if "in-reply-to" in message.headers and not same_sender:
            return False  # someone who answers a message is not its author
        if min(self.length, len(message.folded)) * 2 + 200 < max(self.length, len(message.folded)):
            return False
        shared, compared = self._count_common_shingles(sample)
        is_similar = shared >= _MIN_SIMILARITY * compared
        # In a short text, a name and a date are a large share of the whole.
        is_close = (
            self.is_whole
            and same_sender
            and compared - shared <= _PERSONAL_SHINGLES
            and (4 * shared >= compared or (bool(self.link_domains) and message.link_domains == self.link_domains))
        )
        if not (is_similar or is_close) or _is_reply(message) != self.quotes:
            return False
        same_subject = _compute_overlap(_hash_subject_words(message), _unpack_hashes(self.subject)) >= 0.5
        if same_sender and same_subject and _get_attachment_types(message) == self.attachments:
            return True
        if not is_similar or shared < _MIN_SHARED_SHINGLES:
            return False  # anyone may write "see the attachment"
        # A footer or a disclaimer makes short messages alike, so the subject or the first words must agree too.
        return same_subject or (
            not self.is_whole
            and _compute_overlap(set(sample.hashes[:_PREFIX_LENGTH].tolist()), _unpack_hashes(self.opening)) >= 0.75
        )

    def covers_copy(self, sample: Sample) -> bool:
        """Whether a copy says and links to nothing but what this message did, as a phishing clone would not."""
        copy = sample.message
        if (
            copy.sender != self.sender
            or copy.sender_verified < self.is_verified
            or _get_attachment_types(copy) != self.attachments
            or copy.attachment_evidence  # even a verified sender's account can be hijacked
        ):
            return False
        if self.coverage:
            return self.coverage.covers_message(copy)
        if not copy.link_domains <= self.link_domains or _get_reply_domain(copy) != self.reply_domain:
            return False
        return copy.sender_verified or self._sketch_covers_text(sample)

    def _sketch_covers_text(self, sample: Sample) -> bool:
        """Without `coverage`, only a short visible text can be compared."""
        copy = sample.message
        if len(copy.folded) > _READ_BYTES or copy.hidden_text or copy.pictures or copy.attachments:
            return False
        sketch = _unpack_hashes(self.sketch)
        comparable = [value for value in sample.hashes.tolist() if self.is_whole or value <= sketch[-1]]
        new_shingle_count = len(set(comparable).difference(sketch)) * len(sample.hashes) / max(1, len(comparable))
        return new_shingle_count <= MAX_NEW_WORD_PAIRS and not (has_unlinked_destinations(copy) or copy.is_truncated)

    def could_imitate(self, copy: Message) -> bool:
        """Whether `copy` may be the genuine message that this spam imitates, or its harmless counterpart."""
        if self.is_whole and _get_attachment_types(copy) != self.attachments:
            return True  # the attachment was the spam, and a short text says nothing about it
        if copy.sender == self.sender:
            return copy.sender_verified and not self.is_verified
        is_linked_sender = copy.sender_domain != self.sender_domain and copy.sender_domain in self.link_domains
        return copy.sender_verified or (is_linked_sender and not self.has_same_destinations(copy))

    def has_same_destinations(self, copy: Message) -> bool:
        return (
            copy.link_domains == self.link_domains
            and _get_reply_domain(copy) == self.reply_domain
            and _get_attachment_types(copy) == self.attachments
            and self.phone_numbers in (None, find_phone_numbers(copy))
        )

    def has_same_origin(self, message: Message) -> bool:
        """Whether `message`, which has this ham's From address, is from its real sender or can do no harm if not."""
        if message.sender_verified or self.is_verified:
            return message.sender_verified
        if not self.coverage or self.coverage.is_extended_by(message):
            return False
        if self.client and self.client == _describe_client(message):
            return _get_reply_domain(message) == self.reply_domain
        return not (message.attachments or message.is_truncated) and self.coverage.covers_destinations(message, False)

    def has_same_spammer(self, message: Message) -> bool:
        """Whether `message`, which has this spam's From address, is from the spammer and not from a forged victim."""
        if message.sender_verified or self.is_verified:
            return self.is_verified
        if not self.subject and not self.length:
            return True  # reported from the history, which has only the address
        if self.client and self.client == _describe_client(message):
            return True
        destinations = {*self.link_domains, self.reply_domain, *(self.phone_numbers or ())} - {"", self.sender_domain}
        if not destinations:
            return self.client == _describe_client(message)
        return not destinations.isdisjoint(
            (*message.link_domains, _get_reply_domain(message), *find_phone_numbers(message))
        )

    def _count_common_shingles(self, sample: Sample) -> tuple[int, int]:
        """How many hashes are in both texts and in either, of those in the range that both sketches cover."""
        reported_hashes = _unpack_hashes(self.sketch)
        sample_hashes, as_set = sample.get_sketch()
        limit = min(
            1 << 32 if self.is_whole else reported_hashes[-1], 1 << 32 if sample.is_whole else sample_hashes[-1]
        )
        shared = len(as_set.intersection(reported_hashes))
        return shared, bisect_right(reported_hashes, limit) + bisect_right(sample_hashes, limit) - shared


_decode_header = msgpack.Decoder(FingerprintHeader).decode
_decode_fingerprint = msgpack.Decoder(Fingerprint).decode


def deserialize_header(serialized: bytes) -> FingerprintHeader | None:
    """None for a report that came without its message, which covers that message alone."""
    return _decode_header(serialized) if serialized else None


def deserialize_fingerprint(serialized: bytes) -> Fingerprint | None:
    return _decode_fingerprint(serialized) if serialized else None


def _describe_client(message: Message) -> str:
    """The operator of the host that delivered the message: its reverse DNS domain, or else its network."""
    if not (client := message.client):
        return ""
    return get_registrable_domain(client.name) if client.name else get_client_network(client.address)


def _unpack_hashes(packed: bytes) -> Sequence[int]:
    return memoryview(packed).cast("I")


def _compute_overlap(first: set[int], second: Sequence[int]) -> float:
    return len(first.intersection(second)) / max(len(first), len(second)) if first or second else 1.0


def _hash_subject_words(message: Message) -> set[int]:
    return set(map(crc32, map(str.encode, filter(None, _SUBJECT_WORD.findall(message.subject[:200].lower())))))


def _is_reply(message: Message) -> bool:
    return "in-reply-to" in message.headers or bool(_REPLY_PREFIX.match(message.subject))


def _get_reply_domain(message: Message) -> str:
    return parse_mailbox(message.headers["reply-to"]).domain if "reply-to" in message.headers else ""


def _get_attachment_types(message: Message) -> frozenset[str]:
    return frozenset([attachment.content_type for attachment in message.attachments])
