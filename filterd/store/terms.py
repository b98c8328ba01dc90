"""What a search compares. The history evaluates terms in Python and the quarantine in SQL, with the same result."""

import bisect
import functools
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from filterd.common.domains import decode_domain
from filterd.common.printable import make_printable
from filterd.store.records import VerdictRecord, get_address_key

# Field codes. They are part of the stored search keys.
SENDER, SUBJECT, RECIPIENT, LOCAL_PART, REFERENCE, ACTION, SCORE = "strlmac"

_SCORE_BOUNDS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 50, 100)
_ACTIONS_BY_SEVERITY = ("deliver", "tag", "quarantine", "reject")


class Term(NamedTuple):
    field: str
    value: str
    is_exact: bool = True  # False for a substring, which only SENDER and SUBJECT support

    @property
    def key(self) -> str:
        return self.field + self.value


type Clause = Sequence[Term]  # satisfied by any of its terms


class Document(NamedTuple):
    keys: list[str]
    texts: dict[str, str]


class RecipientFilter:
    """A recipient condition: an address with its plus addresses and aliases, or `@domain`."""

    def __init__(self, recipient: str, aliases: Mapping[str, str], is_broad: bool = False) -> None:
        """With `is_broad`, it also matches a bare local part in any domain, and an address that the MTA rewrote."""
        self.address = key = get_address_key(recipient)
        self.terms = [
            Term(RECIPIENT, address) for address in (key, *(alias for alias in aliases if aliases[alias] == key))
        ]
        if is_broad and "@" not in key:
            self.terms.append(Term(LOCAL_PART, key))
        self._keys = {term.key for term in self.terms}
        self._is_broad = is_broad
        # An alias can assign one of this address's plus addresses to another mailbox.
        is_mailbox = not key.startswith("@") and key not in aliases
        self.excluded = [
            alias
            for alias, mailbox in aliases.items()
            if is_mailbox and mailbox != key and RECIPIENT + key in _get_recipient_keys(alias)
        ]

    def restrict_verdict(self, verdict: VerdictRecord) -> VerdictRecord | None:
        """The verdict as if the message had no other recipients, or None if it was not for this mailbox."""
        originals = verdict.original_recipients
        indexes = [
            index
            for index, (address, _) in enumerate(verdict.actions)
            if self._has_address(address) or (self._is_broad and originals and self._has_address(originals[index]))
        ]
        if len(indexes) in (0, len(verdict.actions)):
            return verdict if indexes else None
        actions = tuple([verdict.actions[index] for index in indexes])
        verdict = replace(
            verdict,
            action=max([action for _, action in actions], key=_ACTIONS_BY_SEVERITY.index),
            actions=actions,
            original_recipients=originals and tuple([originals[index] for index in indexes]),
            decisions=verdict.decisions and tuple([verdict.decisions[index] for index in indexes]),
        )
        if verdict.decisions:  # another recipient's list or report must not show
            own = verdict.decisions[0]
            foreign_tests = set(verdict.tests).difference(own.tests)
            reasons = tuple([reason for reason in verdict.reasons if reason[0] not in foreign_tests])
            verdict = replace(verdict, score=own.score, tests=own.tests, reasons=reasons)
        return verdict

    def _has_address(self, address: str | bytes) -> bool:
        if self._keys.isdisjoint(_get_recipient_keys(address)):
            return False
        return not self.excluded or get_address_key(address) not in self.excluded


def fold_text(text: str) -> str:
    """Remove differences of case, character width, Unicode composition and spacing."""
    if "  " in text or not text.isprintable():
        text = " ".join(make_printable(text).split())
    text = text.strip()
    if text.isascii():
        return text.lower()
    # The Turkish dotted and dotless letters have no language-neutral case mapping.
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return folded.replace("i\u0307", "i").replace("\u0131", "i")


def normalize_reference(reference: str) -> str:
    return make_printable(reference).strip(" <>").lower()


def build_document(
    verdict: VerdictRecord, fields: Iterable[str] = (SENDER, RECIPIENT, REFERENCE, ACTION, SCORE)
) -> Document:
    keys: list[str] = []
    for field in fields:
        keys += _KEY_FUNCTIONS[field](verdict)
    return Document(keys, {SENDER: _get_sender_text(verdict), SUBJECT: fold_text(verdict.subject)})


def build_score_clause(min_score: float | None, max_score: float | None) -> Clause:
    """The score buckets that overlap the range. The scores within the outermost ones must still be compared."""
    first = 0 if min_score is None else bisect.bisect(_SCORE_BOUNDS, min_score)
    last = len(_SCORE_BOUNDS) if max_score is None else bisect.bisect(_SCORE_BOUNDS, max_score)
    return [Term(SCORE, str(bucket)) for bucket in range(first, last + 1)]


def matches_term(verdict: VerdictRecord, term: Term) -> bool:
    if term.is_exact:
        return term.key in _KEY_FUNCTIONS[term.field](verdict)
    return term.value in (fold_text(verdict.subject) if term.field == SUBJECT else _get_sender_text(verdict))


def _get_sender_text(verdict: VerdictRecord) -> str:
    text = f"{verdict.display_name} <{verdict.sender}> <{verdict.envelope_sender or ''}>"
    if "xn--" in text:
        for address in (verdict.sender, verdict.envelope_sender or ""):
            local_part, _, domain = address.rpartition("@")
            text += f" <{local_part}@{decode_domain(domain)}>"
    return fold_text(text)


def _get_sender_keys(verdict: VerdictRecord) -> list[str]:
    keys = [SENDER] if verdict.envelope_sender == "" else []  # the null sender
    for address in filter(None, {verdict.sender, verdict.envelope_sender}):
        address_key = get_address_key(address)
        keys += SENDER + address_key, f"{SENDER}@{address_key.rpartition('@')[2]}"
    return keys


@functools.lru_cache(maxsize=4096)
def _get_recipient_keys(address: str | bytes) -> frozenset[str]:
    key = get_address_key(address)
    local_part, separator, domain = key.rpartition("@") if "@" in key else (key, "", "")
    user = local_part.partition("+")[0] or local_part
    addresses = (key, user + separator + domain, separator + domain)
    return frozenset([LOCAL_PART + user, *(RECIPIENT + address for address in addresses if address)])


def _get_all_recipient_keys(verdict: VerdictRecord) -> list[str]:
    keys = [key for address, _ in verdict.actions for key in _get_recipient_keys(address)]
    return keys + [key for address in verdict.original_recipients for key in _get_recipient_keys(address)]


def _get_reference_keys(verdict: VerdictRecord) -> list[str]:
    references = f"{verdict.id} {verdict.message_id} {verdict.queue_id} {verdict.relay_queue_id}"
    return [REFERENCE + reference for reference in references.lower().replace("<", " ").replace(">", " ").split()]


def _get_score_keys(verdict: VerdictRecord) -> list[str]:
    return [f"{SCORE}{bisect.bisect(_SCORE_BOUNDS, each.score)}" for each in verdict.decisions or (verdict,)]


_KEY_FUNCTIONS: dict[str, Callable[[VerdictRecord], list[str]]] = {
    SENDER: _get_sender_keys,
    RECIPIENT: _get_all_recipient_keys,
    LOCAL_PART: _get_all_recipient_keys,
    REFERENCE: _get_reference_keys,
    SCORE: _get_score_keys,
    ACTION: lambda verdict: [ACTION + action for _, action in verdict.actions] or [ACTION + verdict.action],
}
