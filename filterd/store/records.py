"""The records that the store reads and writes, and their ids."""

import random
import re
from typing import Literal, NamedTuple

from msgspec import Struct, msgpack

from filterd.common.addresses import normalize_address
from filterd.common.envelope import Envelope
from filterd.common.printable import make_printable
from filterd.store.clock import get_time

SECONDS_PER_HOUR = 3600
SECONDS_PER_DAY = 86_400
ID_PATTERN = "[0-9a-f]{20}"
MAX_TEXT_LENGTH = 200  # of a subject, name or Message-ID in a verdict record
ADMINISTRATOR = "administrator"  # the default actor of an event

Label = Literal["spam", "ham"]
type EventKind = Literal["released", "deleted", "expired", "reported_spam", "reported_ham", "withdrawn"]

_MAX_ADDRESS_LENGTH = 500  # SMTP allows 256 bytes, and PostgreSQL can index 2,700
_NORMAL_ADDRESS = re.compile(r"[a-z0-9.+=_-]{1,200}@[a-z0-9.-]{1,250}(?<!\.)")  # the common case, which needs no work


def get_id_prefix(timestamp: float) -> str:
    """The prefix of the ids generated at `timestamp`. Ids sort by time, so one index serves both."""
    return f"{min(max(0, int(timestamp * 1000)), 16**11 - 1):011x}"


def generate_id() -> str:
    return f"{int(get_time() * 1000):011x}{random.getrandbits(36):09x}"


def get_id_timestamp(verdict_id: str) -> float:
    return int(verdict_id[:11], 16) / 1000


def is_valid_id(text: str) -> bool:
    return re.fullmatch(ID_PATTERN, text) is not None


def normalize_id(text: str) -> str:
    """Normalize an id that was pasted from a header or a log line."""
    return make_printable(text).strip().lower().removeprefix("id=")


def get_address_key(address: str | bytes) -> str:
    """The normalized address, made safe for an indexed text column."""
    if isinstance(address, str) and _NORMAL_ADDRESS.fullmatch(address):
        return address
    return normalize_address(make_printable(address))[:_MAX_ADDRESS_LENGTH]


def get_recipient_aliases(recipient: str | bytes) -> set[str]:
    """The user names that match `recipient`: with and without its +extension, and the bare local part."""
    address = get_address_key(recipient)
    local_part, separator, domain = address.rpartition("@") if "@" in address else (address, "", "")
    user = local_part.partition("+")[0]
    return {address, user + separator + domain, user} - {""}


class DecisionRecord(Struct, frozen=True, array_like=True, gc=False):
    """Why one recipient got their action. The fields are those of `policy.verdict.Decision`."""

    score: float
    required: float
    tests: tuple[str, ...]
    quarantine_at: float | None
    decided_by: str
    detail: str
    cap: str


class VerdictRecord(Struct, frozen=True, array_like=True, gc=False):
    """A verdict and its reasons. It contains no body text except the words among the reasons."""

    id: str
    identity: str
    action: str  # the strictest that any recipient got
    score: float
    confidence: float
    model: str
    sender: str  # the From address
    subject: str
    actions: tuple[tuple[bytes, str], ...] = ()  # each recipient and their action
    tests: tuple[str, ...] = ()
    reasons: tuple[tuple[str, float], ...] = ()
    by_model: bool = True  # False when a report or a list decided
    # Rows written before schema revision 2 have the defaults from here on.
    envelope_sender: str | None = None  # empty for the null sender
    display_name: str = ""
    message_id: str = ""
    queue_id: str = ""
    relay_queue_id: str = ""  # from the next hop's reply
    original_recipients: tuple[str, ...] = ()  # ORCPT for each of `actions`; empty if none differs from its recipient
    decisions: tuple[DecisionRecord, ...] = ()  # one for each of `actions`
    tag_threshold: float | None = None  # as a confidence
    signals: dict[str, float] = {}  # the indicators from outside the message, as they were at delivery
    evidence: tuple[tuple[str, str], ...] = ()  # a short text for some of the tests
    sender_keys: tuple[int, ...] = ()  # the hashes under which the sender has a reputation

    @property
    def time(self) -> float:
        return get_id_timestamp(self.id)


class HeldMessage(Struct, frozen=True):
    verdict: VerdictRecord
    envelope: Envelope  # with the recipients for whom it is still held
    size: int
    relay: str | None  # the next hop of the daemon that held it


class SearchFilter(Struct, frozen=True, kw_only=True):
    """Conditions on verdicts or held mail, all of which must hold."""

    query: str | None = None  # any searchable value, or a pasted header or log line
    action: str | None = None
    recipient: str | None = None  # an address with its plus addresses and aliases, or @domain
    sender: str | None = None  # a whole address, @domain, or part of the envelope sender or From header
    subject: str | None = None  # part of it
    since: float | None = None
    until: float | None = None
    min_score: float | None = None
    max_score: float | None = None


class IdRange(NamedTuple):
    """Both bounds are exclusive."""

    low: str = ""
    high: str = "g"

    def restrict_times(self, search: SearchFilter) -> IdRange:
        low = self.low if search.since is None else max(self.low, get_id_prefix(search.since))
        return IdRange(low, self.high if search.until is None else min(self.high, get_id_prefix(search.until)))


class Page[Item](Struct, frozen=True):
    items: list[Item]  # newest first
    newer: str | None  # the `after` argument for the newer page
    older: str | None  # the `before` argument for the older page
    match_count: int
    is_count_capped: bool = False  # there are more matches than `match_count`


class Event(Struct, frozen=True, gc=False):
    time: float
    kind: EventKind
    recipient: str  # empty for a report that applies to the whole site
    actor: str
    identity: str
    verdict_id: str = ""  # empty for a report, which applies to every verdict with `identity`


class Outcome(Struct, frozen=True):
    address: str
    action: str
    status: str  # delivered, tagged, rejected, held, released, deleted, expired, or removed if no event says how


class Trace(Struct, frozen=True):
    verdict: VerdictRecord
    outcomes: tuple[Outcome, ...]
    events: tuple[Event, ...]


class QuarantineTotals(Struct, frozen=True):
    messages: int
    size: int
    max_size: int


class ErrorCounts(Struct, frozen=True):
    false_positives: int
    false_negatives: int


class ReportRecord(Struct, frozen=True, gc=False):
    identity: str
    user: str  # empty for the administrator
    label: Label | None  # None once withdrawn
    revision: int  # increases with every change to any report
    time: float
    fingerprint: bytes


class NewReport(Struct, frozen=True):
    identity: str
    fingerprint: bytes
    raw: bytes  # empty when only the history knows of the message
    sender: str
    subject: str


class ReportSearch(Struct, frozen=True, kw_only=True):
    user: str | None = None  # empty for the administrator
    label: Label | None = None
    since: float | None = None


class ReportSummary(Struct, frozen=True):
    identity: str
    user: str
    label: Label
    time: float
    sender: str
    subject: str


class ReportedMessage(Struct, frozen=True):
    identity: str
    raw: bytes
    spam: bool
    user: str | None
    time: float


# The schema's revision covers these encodings too.
serialize_record = msgpack.Encoder().encode
deserialize_verdict = msgpack.Decoder(VerdictRecord).decode
deserialize_envelope = msgpack.Decoder(Envelope).decode
