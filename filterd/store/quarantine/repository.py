"""Held mail: the exact bytes and envelope, kept until the last recipient's copy is released or deleted."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, and_, func, select, true

from filterd.common.batches import iterate_batches
from filterd.common.envelope import Envelope
from filterd.common.printable import make_printable
from filterd.config.store import QuarantineSettings
from filterd.store.clock import get_time
from filterd.store.database import Database
from filterd.store.database.retention import get_retention_time
from filterd.store.events import record_events
from filterd.store.paging import read_page
from filterd.store.quarantine.conditions import build_conditions, match_mailbox
from filterd.store.quarantine.intake import (
    HELD_BYTES_COUNTER,
    HELD_MESSAGES_COUNTER,
    HeldRows,
    delete_rows,
    insert_messages,
)
from filterd.store.records import (
    ADMINISTRATOR,
    SECONDS_PER_DAY,
    Event,
    EventKind,
    HeldMessage,
    IdRange,
    Page,
    QuarantineTotals,
    SearchFilter,
    VerdictRecord,
    deserialize_envelope,
    deserialize_verdict,
)
from filterd.store.schema import held, held_contents, held_recipients
from filterd.store.terms import RecipientFilter

_BATCH_SIZE = 500
_MAX_INSERT_COUNT = 256  # SQLite allows 500 terms in a compound SELECT
_MAX_DELETE_BYTES = 1 << 20
_ALL_IDS = IdRange()


class Quarantine:
    def __init__(self, database: Database, settings: QuarantineSettings, aliases: Mapping[str, str]) -> None:
        self._aliases = aliases
        self._database = database
        self._settings = settings
        self._max_size = int(settings.max_megabytes * 1e6)

    def hold_message(self, verdict: VerdictRecord, envelope: Envelope, raw: bytes, relay: str | None = None) -> bool:
        """Store the message for the envelope's recipients and sync it. False if a size limit is reached."""
        return self.hold_messages([(verdict, envelope, raw, relay)])[0]

    def hold_messages(self, messages: Sequence[tuple[VerdictRecord, Envelope, bytes, str | None]]) -> list[bool]:
        """Like `hold_message`, with one fsync for many `messages`."""
        return [
            is_held
            for batch in itertools.batched(messages, _MAX_INSERT_COUNT, strict=False)
            for is_held in insert_messages(self._database, [HeldRows(*message) for message in batch], self._max_size)
        ]

    def get_totals(self) -> QuarantineTotals:
        values = self._database.read_counters()
        return QuarantineTotals(values.get(HELD_MESSAGES_COUNTER, 0), values.get(HELD_BYTES_COUNTER, 0), self._max_size)

    def get_message(self, held_id: str, recipient: str | None = None) -> HeldMessage | None:
        """The held message. With `recipient`, only if it is held for them, and without other recipients."""
        return next(iter(self.get_messages([held_id], recipient)), None)

    def get_messages(self, ids: Sequence[str], recipient: str | None = None) -> list[HeldMessage]:
        with self._database.begin_read() as connection:
            return _load_messages(connection, ids, self._match_recipient(recipient))

    def get_raw_message(self, held_id: str) -> bytes | None:
        with self._database.begin_read() as connection:
            return connection.execute(select(held_contents.c.raw).where(held_contents.c.id == held_id)).scalar()

    def find_page(
        self, search: SearchFilter, limit: int, before: str | None = None, after: str | None = None
    ) -> Page[HeldMessage]:
        """One page of matches, each with all of its remaining recipients."""

        def iterate_ids(id_range: IdRange, is_descending: bool) -> Iterator[str]:
            return iter(self._select_ids(search, id_range, is_descending, limit + 1))

        ids, newer, older = read_page(iterate_ids, str, limit, before, after)
        match_count = self.count_messages(search) if newer or older else len(ids)
        return Page(self.get_messages(ids), newer, older, match_count)

    def count_messages(self, search: SearchFilter) -> int:
        query = select(func.count()).select_from(held).where(*self._build_conditions(search, IdRange()))
        with self._database.begin_read() as connection:
            return connection.execute(query).scalar_one()

    def search_messages(
        self, search: SearchFilter, id_range: IdRange = _ALL_IDS, is_descending: bool = True
    ) -> Iterator[HeldMessage]:
        """Every match, in id order. No transaction stays open while the caller works."""
        while ids := self._select_ids(search, id_range, is_descending, _BATCH_SIZE):
            yield from self.get_messages(ids)
            if len(ids) < _BATCH_SIZE:
                return
            id_range = id_range._replace(high=ids[-1]) if is_descending else id_range._replace(low=ids[-1])

    def find_ids(self, search: SearchFilter) -> Sequence[str]:
        """The ids of all matches, oldest first."""
        return self._select_ids(search, _ALL_IDS, is_descending=False, limit=None)

    def iterate_raw_messages(self) -> Iterator[bytes]:
        """Newest first."""
        return (
            raw
            for held_id in reversed(self.find_ids(SearchFilter()))
            if (raw := self.get_raw_message(held_id)) is not None
        )

    def claim_copies(
        self, held_id: str, seconds: float, recipient: str | None = None
    ) -> tuple[HeldMessage, list[int]] | None:
        """Reserve the unclaimed copies for `seconds`. Pass their positions to `complete_release` afterwards."""
        now = get_time()
        copies = held_recipients.c
        update = held_recipients.update().where(copies.id == held_id, self._match_recipient(recipient))
        update = update.where(copies.claimed_until < now).values(claimed_until=now + seconds)
        with self._database.begin_write() as connection:
            self._lock_quarantine(connection)
            if positions := sorted(connection.scalars(update.returning(copies.position))):
                return _load_messages(connection, [held_id], copies.position.in_(positions))[0], positions
        return None

    def complete_release(
        self, held_id: str, claimed: Collection[int], sent: Collection[int], actor: str = ADMINISTRATOR
    ) -> None:
        """Delete the copies in `sent`, and unclaim the others."""
        copies = held_recipients.c
        with self._database.begin_write() as connection:
            self._lock_quarantine(connection)
            unclaim = held_recipients.update().values(claimed_until=0)
            connection.execute(unclaim.where(copies.id == held_id, copies.position.in_(claimed)))
            self._remove_copies(connection, [held_id], copies.position.in_(sent), "released", actor)
        self._database.purge_deleted()

    def delete_message(self, held_id: str, recipient: str | None = None, actor: str = ADMINISTRATOR) -> bool:
        return bool(self.delete_messages([held_id], recipient, actor))

    def delete_messages(
        self, ids: Sequence[str], recipient: str | None = None, actor: str = ADMINISTRATOR, kind: EventKind = "deleted"
    ) -> set[str]:
        """Delete the copies for `recipient`, or all copies, and return the ids of the messages that had any."""
        deleted: set[str] = set()
        for batch in self._split_by_size(ids):
            with self._database.begin_write() as connection:
                self._lock_quarantine(connection)
                deleted |= self._remove_copies(connection, batch, self._match_recipient(recipient), kind, actor)
        self._database.purge_deleted()
        return deleted

    def undo_hold(self, held_id: str) -> None:
        """Delete a message whose transaction was deferred, so that no event is due."""
        with self._database.begin_write() as connection:
            self._lock_quarantine(connection)
            delete_rows(self._database, connection, [held_id])
            self._database.request_purge(connection)

    def expire_messages(self) -> int:
        """Delete messages older than `quarantine.retention_days`, if it is set, and return their count."""
        if self._settings.retention_days is None:
            return 0
        cutoff = get_retention_time(self._database) - self._settings.retention_days * SECONDS_PER_DAY
        return len(self.delete_messages(self.find_ids(SearchFilter(until=cutoff)), actor="filterd", kind="expired"))

    def get_undigested_ids(self) -> dict[str, list[str]]:
        """For each recipient, the ids of the held mail that no digest has listed, newest first."""
        copies = held_recipients.c
        query = select(copies.address, copies.id).where(~copies.in_digest).distinct().order_by(copies.id.desc())
        ids_by_address = defaultdict(list)
        with self._database.begin_read() as connection:
            for address, held_id in connection.execute(query):
                if address[:1] not in "@":  # not a mailbox: its link would match a whole domain
                    ids_by_address[address].append(held_id)
        return ids_by_address

    def mark_in_digest(self, recipient: str, ids: Collection[str]) -> None:
        update = held_recipients.update().where(self._match_recipient(recipient), held_recipients.c.id.in_(ids))
        with self._database.begin_write() as connection:
            self._lock_quarantine(connection)
            connection.execute(update.values(in_digest=True))

    def _lock_quarantine(self, connection: Connection) -> None:
        """Every change first locks the size counter, so that hosts cannot deadlock or miscount."""
        self._database.add_to_counter(connection, HELD_BYTES_COUNTER, 0)

    def _split_by_size(self, ids: Sequence[str]) -> Iterator[list[str]]:
        """Small transactions let new mail be held meanwhile, and need little disk space for the write-ahead log."""
        for page in itertools.batched(ids, _BATCH_SIZE, strict=False):
            with self._database.begin_read() as connection:
                rows = connection.execute(select(held.c.id, held.c.size).where(held.c.id.in_(page))).all()
            for batch in iterate_batches(rows, lambda row: row.size, _BATCH_SIZE, _MAX_DELETE_BYTES):
                yield [row.id for row in batch]

    def _remove_copies(
        self, connection: Connection, ids: Sequence[str], condition: ColumnElement[bool], kind: EventKind, actor: str
    ) -> set[str]:
        copies = held_recipients.c
        identities = {row.id: row.identity for row in connection.execute(select(held).where(held.c.id.in_(ids)))}
        delete = held_recipients.delete().where(copies.id.in_(ids), condition).returning(copies.id, copies.address)
        removed = sorted({(row.id, row.address) for row in connection.execute(delete)})
        affected = {held_id for held_id, _ in removed}
        if emptied := affected - set(connection.scalars(select(copies.id).where(copies.id.in_(affected)))):
            delete_rows(self._database, connection, sorted(emptied))
            self._database.request_purge(connection)
        now, actor = get_time(), make_printable(actor)
        new_events = [Event(now, kind, address, actor, identities[held_id], held_id) for held_id, address in removed]
        record_events(self._database, connection, new_events)
        return affected

    def _match_recipient(self, recipient: str | None) -> ColumnElement[bool]:
        return true() if recipient is None else match_mailbox(RecipientFilter(recipient, self._aliases))

    def _build_conditions(self, search: SearchFilter, id_range: IdRange) -> Iterator[ColumnElement[bool]]:
        mailbox = None if search.recipient is None else RecipientFilter(search.recipient, self._aliases)
        return build_conditions(search, mailbox, id_range)

    def _select_ids(
        self, search: SearchFilter, id_range: IdRange, is_descending: bool, limit: int | None
    ) -> Sequence[str]:
        query = select(held.c.id).where(*self._build_conditions(search, id_range)).limit(limit)
        with self._database.begin_read() as connection:
            return connection.scalars(query.order_by(held.c.id.desc() if is_descending else held.c.id)).all()


def _load_messages(connection: Connection, ids: Sequence[str], condition: ColumnElement[bool]) -> list[HeldMessage]:
    """The messages, in the order given, each with those of its remaining recipients that meet the condition."""
    positions = defaultdict(list)
    copies = select(held_recipients.c.id, held_recipients.c.position).where(
        and_(held_recipients.c.id.in_(ids), condition)
    )
    for held_id, position in connection.execute(copies.order_by(held_recipients.c.position)):
        positions[held_id].append(position)
    contents = held_contents.c
    query = select(held.c.id, held.c.size, contents.verdict, contents.envelope, contents.relay).join(held_contents)
    found = {}
    for row in connection.execute(query.where(held.c.id.in_(positions))):
        envelope = deserialize_envelope(row.envelope)
        recipients = tuple(envelope.recipients[position] for position in positions[row.id])
        found[row.id] = HeldMessage(
            deserialize_verdict(row.verdict), replace(envelope, recipients=recipients), row.size, row.relay
        )
    return [found[held_id] for held_id in ids if held_id in found]
