"""The search behind `filterd history`, the API and the web pages."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter

from msgspec.structs import replace
from sqlalchemy import func, select

from filterd.store.database import Database
from filterd.store.events import find_events
from filterd.store.history.index import iterate_matches
from filterd.store.paging import read_page
from filterd.store.quarantine import Quarantine
from filterd.store.query import build_clauses
from filterd.store.records import (
    IdRange,
    Page,
    SearchFilter,
    Trace,
    VerdictRecord,
    deserialize_verdict,
    get_address_key,
    is_valid_id,
)
from filterd.store.schema import held_recipients, history
from filterd.store.terms import RecipientFilter, build_score_clause, matches_term
from filterd.store.tracing import build_trace, remove_foreign_events

MAX_MATCH_COUNT = 1000  # counting further would take time in proportion to the history

_BATCH_SIZE = 100


class HistorySearch:
    """Held mail is found even after its verdict has expired from the history."""

    def __init__(self, database: Database, quarantine: Quarantine, aliases: Mapping[str, str]) -> None:
        self._database = database
        self._quarantine = quarantine
        self._aliases = aliases

    def find_page(
        self, search: SearchFilter, limit: int, before: str | None = None, after: str | None = None
    ) -> Page[Trace]:
        return self._find_page(search, None, limit, before, after)

    def find_recipient_page(
        self, recipient: str, search: SearchFilter, limit: int, before: str | None = None, after: str | None = None
    ) -> Page[Trace]:
        """For self-service: only the mail of `recipient`, with nothing about other recipients."""
        return self._find_page(replace(search, recipient=recipient), self._build_owner(recipient), limit, before, after)

    def iterate_traces(self, search: SearchFilter) -> Iterator[Trace]:
        """Every match, newest first."""
        verdicts = self._iterate_verdicts(search, None, IdRange(), is_descending=True)
        for batch in itertools.batched(verdicts, _BATCH_SIZE, strict=False):
            yield from self.load_traces(batch)

    def get_verdict(self, verdict_id: str) -> VerdictRecord | None:
        with self._database.begin_read() as connection:
            encoded = connection.scalar(select(history.c.verdict).where(history.c.id == verdict_id))
        return deserialize_verdict(encoded) if encoded else None

    def get_trace(self, verdict_id: str, recipient: str | None = None) -> Trace | None:
        """With `recipient`, only if the message was for them, and with nothing about other recipients."""
        owner = None if recipient is None else self._build_owner(recipient)
        if not is_valid_id(verdict_id):
            return None
        verdict = self.get_verdict(verdict_id)
        if not verdict and (held := self._quarantine.get_message(verdict_id)):
            verdict = held.verdict
        return next(iter(self._load_owned_traces([verdict] if verdict else [], owner)), None)

    def load_traces(self, verdicts: Sequence[VerdictRecord]) -> list[Trace]:
        held_addresses, events = defaultdict(set), defaultdict(list)
        copies = select(held_recipients).where(held_recipients.c.id.in_([verdict.id for verdict in verdicts]))
        with self._database.begin_snapshot() as connection:
            for copy in connection.execute(copies):
                held_addresses[copy.id].add(copy.address)
            for event in find_events(connection, {verdict.identity for verdict in verdicts}):
                events[event.identity].append(event)
        return [build_trace(verdict, held_addresses[verdict.id], events[verdict.identity]) for verdict in verdicts]

    def load_recipient_traces(self, recipient: str, verdicts: Sequence[VerdictRecord]) -> list[Trace]:
        return self._load_owned_traces(verdicts, self._build_owner(recipient))

    def _build_owner(self, recipient: str) -> RecipientFilter:
        if get_address_key(recipient)[:1] in "@":
            raise ValueError(f"recipient must be one mailbox, not {recipient!r}")
        return RecipientFilter(recipient, self._aliases)

    def _load_owned_traces(self, verdicts: Sequence[VerdictRecord], owner: RecipientFilter | None) -> list[Trace]:
        if not owner:
            return self.load_traces(verdicts)
        traces = self.load_traces([*filter(None, map(owner.restrict_verdict, verdicts))])
        return [remove_foreign_events(trace, owner.address) for trace in traces]

    def _find_page(
        self, search: SearchFilter, owner: RecipientFilter | None, limit: int, before: str | None, after: str | None
    ) -> Page[Trace]:
        newest = list(itertools.islice(self._iterate_verdicts(search, owner, IdRange(), True), MAX_MATCH_COUNT + 1))
        is_capped = len(newest) > MAX_MATCH_COUNT

        def iterate_verdicts(id_range: IdRange, is_descending: bool) -> Iterator[VerdictRecord]:
            # The matches that were counted are reused, and the search is repeated only for older ones.
            counted = [verdict for verdict in newest if id_range.low < verdict.id < id_range.high]
            older: Iterator[VerdictRecord] = iter(())
            if is_capped:
                older_range = IdRange(id_range.low, min(id_range.high, newest[-1].id))
                older = self._iterate_verdicts(search, owner, older_range, is_descending)
            return itertools.chain(counted, older) if is_descending else itertools.chain(older, reversed(counted))

        verdicts, newer, older = read_page(iterate_verdicts, attrgetter("id"), limit, before, after)
        return Page(
            self._load_owned_traces(verdicts, owner), newer, older, min(len(newest), MAX_MATCH_COUNT), is_capped
        )

    def _iterate_verdicts(
        self, search: SearchFilter, owner: RecipientFilter | None, id_range: IdRange, is_descending: bool
    ) -> Iterator[VerdictRecord]:
        id_range = id_range.restrict_times(search)
        if id_range.low >= id_range.high:
            return
        clauses = build_clauses(search)
        mailbox = owner or (
            RecipientFilter(search.recipient, self._aliases, is_broad=True) if search.recipient else None
        )

        def is_match(verdict: VerdictRecord) -> bool:
            # Restricting first makes `action` the recipient's own, and keeps a query from revealing other recipients.
            if not (visible := mailbox.restrict_verdict(verdict) if mailbox else verdict):
                return False
            for clause in clauses:
                for term in clause:
                    if matches_term(visible, term):
                        break
                else:
                    return False
            return (search.min_score is None or visible.score >= search.min_score) and (
                search.max_score is None or visible.score <= search.max_score
            )

        with self._database.begin_read() as connection:
            oldest_id = connection.scalar(select(func.min(history.c.id))) or id_range.high
        all_clauses = [*clauses, mailbox.terms] if mailbox else [*clauses]
        if search.min_score is not None or search.max_score is not None:
            all_clauses.append(build_score_clause(search.min_score, search.max_score))
        recent = iterate_matches(self._database, all_clauses, is_match, id_range, is_descending)
        held_range = IdRange(id_range.low, min(id_range.high, oldest_id))
        held = (each.verdict for each in self._quarantine.search_messages(search, held_range, is_descending))
        yield from itertools.chain(*((recent, held) if is_descending else (held, recent)))
