"""The active reports in memory, indexed so that a message finds the few that may apply to it."""

from collections import OrderedDict
from collections.abc import Hashable
from operator import attrgetter

from msgspec import Struct

from filterd.feedback.fingerprint import Sample, deserialize_header
from filterd.store.records import ReportRecord

# A phrase that many reports contain says little, and a copy has other anchors, so only the newest are compared.
_MAX_ENTRIES_PER_ANCHOR = 6
_MAX_ENTRIES_PER_SENDER = 16
_MAX_CANDIDATES = 8
_MIN_SHARED_ANCHORS = 3  # with a report, for the full comparison to be worth its time
_MAX_INDEX_BYTES = 24_000_000
_ENTRY_OVERHEAD_BYTES = 1200  # its postings and dictionary slots
_MAX_IDENTITIES = 200_000
_REVISION = attrgetter("revision")


class Entry(Struct, gc=False, eq=False):
    is_spam: bool
    user: str  # empty for the administrator
    revision: int
    time: float
    fingerprint: bytes = b""  # serialized, which takes a third of the memory; empty once evicted
    sender: str = ""
    anchors: tuple[int, ...] = ()


class ReportIndex:
    """One thread adds reports while others read, and each change is a single assignment.

    Memory is bounded. Reports that newer similar ones have displaced are evicted first, and then the oldest.
    An evicted report still applies to the reported message itself.
    """

    def __init__(self) -> None:
        self.users: set[str] = set()
        self._users_with_anchors: set[str] = set()
        self._by_identity: OrderedDict[str, tuple[Entry, ...]] = OrderedDict()
        self._postings: dict[Hashable, tuple[Entry, ...]] = {}  # newest first; by user, and sender or anchor
        self._eviction_order: OrderedDict[Entry, None] = OrderedDict()
        self._size = 0

    def add_report(self, report: ReportRecord) -> None:
        entry = Entry(report.label == "spam", report.user, report.revision, report.time)
        self._by_identity[report.identity] = (entry, *self._by_identity.get(report.identity, ()))
        if len(self._by_identity) > _MAX_IDENTITIES:
            self._by_identity.popitem(last=False)
        if header := deserialize_header(report.fingerprint):
            # A ham report covers only its own sender, so other senders of the same template cannot displace it.
            entry.fingerprint, entry.sender = report.fingerprint, header.sender
            entry.anchors = header.anchors if entry.is_spam else ()
            self._add_postings(entry)
        self.users.add(report.user)

    def get_exact_entry(self, user: str, identity: str) -> Entry | None:
        entries = self._by_identity.get(identity)
        return next((entry for entry in entries if entry.user == user), None) if entries else None

    def get_sender_entries(self, user: str, sender: str) -> tuple[Entry, ...]:
        return self._postings.get((user, sender), ())

    def has_anchors(self, user: str) -> bool:
        return user in self._users_with_anchors

    def find_candidates(self, user: str, sample: Sample) -> list[Entry]:
        """The reports that are worth a full comparison, newest first, and the sender's own before the rest."""
        candidates = list(self.get_sender_entries(user, sample.message.sender))
        postings = [found for anchor in sample.anchors if (found := self._postings.get((user, anchor)))]
        if len(postings) < _MIN_SHARED_ANCHORS:
            return candidates
        # A report that shares enough anchors shares one of the rarest, so a footer's postings go unread.
        rarest = sorted(postings, key=len)[: len(postings) - _MIN_SHARED_ANCHORS + 1]
        shared = {entry: len(sample.anchors.intersection(entry.anchors)) for entries in rarest for entry in entries}
        similar = sorted(shared, key=lambda entry: (shared[entry], entry.revision), reverse=True)[:_MAX_CANDIDATES]
        candidates += [
            entry for entry in sorted(similar, key=_REVISION, reverse=True) if shared[entry] >= _MIN_SHARED_ANCHORS
        ]
        return list(dict.fromkeys(candidates))

    def _add_postings(self, entry: Entry) -> None:
        self._eviction_order[entry] = None
        self._size += len(entry.fingerprint) + _ENTRY_OVERHEAD_BYTES
        if entry.anchors:
            self._users_with_anchors.add(entry.user)
        displaced: list[Entry] = []
        for key in (entry.sender, *entry.anchors):
            limit = _MAX_ENTRIES_PER_SENDER if key is entry.sender else _MAX_ENTRIES_PER_ANCHOR
            entries = self._postings.get((entry.user, key), ())
            self._postings[entry.user, key] = (entry, *entries[: limit - 1])
            displaced += entries[limit - 1 :]
        for other in dict.fromkeys(displaced):
            if not other.anchors or displaced.count(other) >= _MIN_SHARED_ANCHORS:
                self._eviction_order.move_to_end(other, last=False)
        while self._size > _MAX_INDEX_BYTES:
            self._evict_entry(self._eviction_order.popitem(last=False)[0])

    def _evict_entry(self, entry: Entry) -> None:
        for key in (entry.sender, *entry.anchors):
            if entry in (entries := self._postings.get((entry.user, key), ())):
                if len(entries) > 1:
                    self._postings[entry.user, key] = tuple([other for other in entries if other is not entry])
                else:
                    del self._postings[entry.user, key]
        self._size -= len(entry.fingerprint) + _ENTRY_OVERHEAD_BYTES
        entry.fingerprint, entry.sender, entry.anchors = b"", "", ()
