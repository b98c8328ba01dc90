"""Which report, if any, decides a message for a recipient."""

import time
from dataclasses import replace
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from filterd.feedback.fingerprint import Fingerprint, Sample, deserialize_fingerprint
from filterd.feedback.index import Entry, ReportIndex
from filterd.mail.message import Message
from filterd.model.scan import SPAM_SCORE, Scan
from filterd.store.records import get_recipient_aliases

_MAX_ADDRESS_LENGTH = 1000
_SPAM_MARGIN = 1.05  # over the threshold, for a score of 6.0
_TEST_NAMES = {  # by `spam` and `covers_content`
    (True, True): "REPORTED_SPAM",
    (False, True): "REPORTED_HAM",
    (True, False): "JUNKED_SENDER",
    (False, False): "RESCUED_SENDER",
}
_get_user_names = lru_cache(maxsize=2048)(get_recipient_aliases)


class Correction(NamedTuple):
    spam: bool
    may_hold: bool
    covers_content: bool = True  # False for a report on another message of the same sender

    def apply_to_scan(self, scan: Scan) -> Scan:
        """The scan with its confidence on the reported side of the threshold."""
        if self.spam:
            confidence = max(scan.confidence, scan.tag_threshold + _SPAM_MARGIN)
        else:
            confidence = min(scan.confidence, scan.tag_threshold - SPAM_SCORE)
        name = _TEST_NAMES[self.spam, self.covers_content]
        correction = confidence - scan.confidence
        reasons = ((name, correction), *scan.reasons)
        return replace(scan, confidence=confidence, tests=(name, *scan.tests), reasons=reasons, correction=correction)


class _Closeness(IntEnum):
    SENDER = 0
    COPY = 1
    EXACT = 2


class _Match(NamedTuple):
    """The greatest wins: the closest report, and then the latest."""

    closeness: _Closeness
    revision: int
    correction: Correction


class Matches:
    """The reports that apply to one message. The message is sampled only when a reporter's entries require it."""

    __slots__ = ("_index", "_message", "_sample", "_site_match", "_user_lifetime")

    def __init__(self, message: Message, index: ReportIndex, user_lifetime: float) -> None:
        self._message = message
        self._index = index
        self._user_lifetime = user_lifetime
        self._sample: Sample | None = None
        self._site_match = self._find_match("") if "" in index.users else None

    def get_correction(self, address: bytes | None) -> Correction | None:
        """Without an address, only the administrator's reports count."""
        best = self._site_match
        for user in _get_user_names(address) if address and len(address) < _MAX_ADDRESS_LENGTH else ():
            if user in self._index.users and (match := self._find_match(user)) and (not best or match > best):
                best = match
        return best.correction if best else None

    def _find_match(self, user: str) -> _Match | None:
        message, index = self._message, self._index
        if (exact := index.get_exact_entry(user, message.identity)) and self._is_active(exact):
            return _Match(_Closeness.EXACT, exact.revision, Correction(exact.is_spam, exact.is_spam and not user))
        sender_entries = index.get_sender_entries(user, message.sender)
        if not sender_entries and not index.has_anchors(user):
            return None
        sample = self._sample = self._sample or Sample(message)
        for entry in index.find_candidates(user, sample):
            reported = self._load_fingerprint(entry)
            if reported and reported.has_copy(sample) and (correction := _correct_copy(entry, reported, sample)):
                return _Match(_Closeness.COPY, entry.revision, correction)
        # For the site, one message must not decide a shared sender such as a notification service.
        for entry in sender_entries if user and message.sender else ():
            reported = self._load_fingerprint(entry)
            if reported and (reported.has_same_spammer if entry.is_spam else reported.has_same_origin)(message):
                return _Match(_Closeness.SENDER, entry.revision, Correction(entry.is_spam, False, False))
        return None

    def _load_fingerprint(self, entry: Entry) -> Fingerprint | None:
        return deserialize_fingerprint(entry.fingerprint) if self._is_active(entry) else None

    def _is_active(self, entry: Entry) -> bool:
        return not entry.user or entry.time + self._user_lifetime >= time.time()


def _correct_copy(entry: Entry, reported: Fingerprint, sample: Sample) -> Correction | None:
    copy = sample.message
    if not entry.is_spam:
        return Correction(spam=False, may_hold=False) if reported.covers_copy(sample) else None
    if reported.could_imitate(copy):
        return None
    may_hold = not entry.user and copy.sender == reported.sender and reported.has_same_destinations(copy)
    return Correction(spam=True, may_hold=may_hold)
