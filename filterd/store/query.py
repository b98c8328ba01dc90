"""Turns the text conditions of a search, including pasted headers and log lines, into terms."""

import re
from email.headerregistry import HeaderRegistry

from filterd.store.records import ID_PATTERN, MAX_TEXT_LENGTH, SearchFilter, get_address_key
from filterd.store.terms import (
    ACTION,
    LOCAL_PART,
    RECIPIENT,
    REFERENCE,
    SENDER,
    SUBJECT,
    Clause,
    Term,
    fold_text,
    normalize_reference,
)

_MAX_QUERY_LENGTH = 20_000
_MAX_REFERENCE_COUNT = 8
_ADDRESS = re.compile(r"(?:[^<]*<)?([^\s<>]*@[^\s<>@]+|(?<=<))>?")
# From the most specific to the least: Postfix reuses short queue ids.
_REFERENCE_PATTERNS = (
    re.compile(rf"\bid=({ID_PATTERN})\b", re.IGNORECASE),
    re.compile(r"(?<![\w-])(?:message-id[:=]|msgid=|id=)\s*<?([^\s<>@]+@[^\s<>,]+)", re.IGNORECASE),
    re.compile(
        r"(?:\bqueue_id=|\bqueued as |\bwith \w*[SL]MTP\w* id "
        r"|\]: (?=\w{6,}: )|^(?=[0-9A-Za-z]{6,}: \w[\w-]*=))(?!NOQUEUE)(\w+)",
        re.MULTILINE,
    ),
)
_LOG_FIELD = re.compile(r"\b(from|to)=(<[^\s<>]*>)")
_HEADER = re.compile(r"^(from|return-path|to|delivered-to|x-original-to|subject):(.*(?:\n[ \t].*)*)", re.I | re.M)
_decode_header = HeaderRegistry(use_default_map=False)


def build_clauses(search: SearchFilter) -> list[Clause]:
    """The clauses for every text condition except `recipient`. A match must satisfy all of them."""
    clauses: list[Clause] = []
    if search.sender:
        clauses.append([_build_sender_term(search.sender)])
    if search.subject:
        clauses.append([_build_subject_term(search.subject)])
    if search.query:
        clauses += _parse_query(search.query[:_MAX_QUERY_LENGTH].strip())
    if search.action:
        clauses.append([Term(ACTION, search.action)])
    return clauses


def _parse_query(query: str) -> list[Clause]:
    for pattern in _REFERENCE_PATTERNS:
        if references := list(dict.fromkeys(pattern.findall(query)))[:_MAX_REFERENCE_COUNT]:
            return [[_build_reference_term(reference) for reference in references]]
    if fields := _LOG_FIELD.findall(query) or _HEADER.findall(query):
        return [[_build_field_term(name.lower(), value)] for name, value in fields[:_MAX_REFERENCE_COUNT]]
    if (address := _parse_address(query)) is not None:
        return [[Term(SENDER, address), Term(RECIPIENT, address), _build_reference_term(query)]]
    terms = [_build_subject_term(query), _build_sender_term(query)]
    if len(query.split()) == 1:
        terms += Term(LOCAL_PART, get_address_key(query)), _build_reference_term(query.rstrip(":"))
    return [terms]


def _build_field_term(name: str, value: str) -> Term:
    value = " ".join(value.split())
    if name == "subject":
        return _build_subject_term(str(_decode_header(name, value)))
    if name in ("from", "return-path"):
        return _build_sender_term(value)
    first_address = next((word for word in value.replace(",", " ").split() if "@" in word), value)
    return Term(RECIPIENT, get_address_key(first_address))


def _build_sender_term(text: str) -> Term:
    """A whole address or `@domain` matches only itself. Other text matches any part of an address or display name."""
    address = _parse_address(text)
    return Term(SENDER, fold_text(text), is_exact=False) if address is None else Term(SENDER, address)


def _build_subject_term(text: str) -> Term:
    return Term(SUBJECT, fold_text(text[:MAX_TEXT_LENGTH]), is_exact=False)


def _build_reference_term(text: str) -> Term:
    return Term(REFERENCE, normalize_reference(text)[:MAX_TEXT_LENGTH])


def _parse_address(text: str) -> str | None:
    """The address in `text`, which may have a display name. It is empty for `<>`."""
    match = _ADDRESS.fullmatch(text.strip())
    return get_address_key(match[1]) if match else None
