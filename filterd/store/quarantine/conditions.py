"""A search of held mail as SQL conditions."""

from collections.abc import Iterator

from sqlalchemy import ColumnElement, false, or_, select

from filterd.store.query import build_clauses
from filterd.store.records import IdRange, SearchFilter
from filterd.store.schema import held, held_recipients
from filterd.store.terms import ACTION, LOCAL_PART, RECIPIENT, SUBJECT, RecipientFilter, Term


def build_conditions(
    search: SearchFilter, mailbox: RecipientFilter | None, id_range: IdRange
) -> Iterator[ColumnElement[bool]]:
    copy_ids = select(held_recipients.c.id)
    if mailbox:
        # A recipient in `search.query` is then looked for only among this mailbox's copies.
        copy_ids = copy_ids.where(match_mailbox(mailbox))
        yield held.c.id.in_(copy_ids)
    for clause in build_clauses(search):
        alternatives = [_match_message(term) for term in clause if term.field not in (RECIPIENT, LOCAL_PART)]
        if addresses := [_match_address(term) for term in clause if term.field in (RECIPIENT, LOCAL_PART)]:
            alternatives.append(held.c.id.in_(copy_ids.where(or_(*addresses))))
        yield or_(*alternatives)
    id_range = id_range.restrict_times(search)
    # An unbounded range would make SQLite prefer the primary key to a more selective plan.
    if id_range.low != IdRange().low:
        yield held.c.id > id_range.low
    if id_range.high != IdRange().high:
        yield held.c.id < id_range.high
    if search.min_score is not None:
        yield held.c.score >= search.min_score
    if search.max_score is not None:
        yield held.c.score <= search.max_score


def match_mailbox(mailbox: RecipientFilter) -> ColumnElement[bool]:
    return or_(*map(_match_address, mailbox.terms)) & held_recipients.c.address.not_in(mailbox.excluded)


def _match_message(term: Term) -> ColumnElement[bool]:
    if term.field == ACTION:
        return held.c.id.is_not(None) if term.value == "quarantine" else false()
    if term.is_exact:
        return held.c.search_keys.contains(f"\n{term.key}\n", autoescape=True)
    return (held.c.subject if term.field == SUBJECT else held.c.senders).contains(term.value, autoescape=True)


def _match_address(term: Term) -> ColumnElement[bool]:
    address = held_recipients.c.address
    if term.field == LOCAL_PART:
        return or_(address == term.value, *(address.startswith(term.value + end, autoescape=True) for end in "@+"))
    if term.value.startswith("@"):
        return address.endswith(term.value, autoescape=True)
    local_part, separator, domain = term.value.rpartition("@") if "@" in term.value else (term.value, "", "")
    if not local_part or "+" in local_part:
        return address == term.value
    has_domain = address.endswith(f"@{domain}", autoescape=True) if separator else ~address.contains("@")
    return or_(address == term.value, address.startswith(f"{local_part}+", autoescape=True) & has_domain)
