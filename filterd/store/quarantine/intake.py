"""Inserting held mail. A batch of messages shares one transaction, and so one fsync."""

import hashlib
from collections.abc import Sequence

from msgspec.structs import replace

from filterd.common.envelope import Envelope
from filterd.common.printable import make_printable
from filterd.store.database import Database
from filterd.store.database.connection import DriverConnection
from filterd.store.records import VerdictRecord, get_address_key, serialize_record
from filterd.store.schema import held, held_contents, held_recipients
from filterd.store.terms import REFERENCE, SENDER, SUBJECT, build_document

HELD_BYTES_COUNTER = "held bytes"
HELD_MESSAGES_COUNTER = "held messages"

_SUMMARY_COLUMNS, _CONTENT_COLUMNS, _COPY_COLUMNS = (
    tuple(table.columns) for table in (held, held_contents, held_recipients)
)


class HeldRows:
    """A message's rows."""

    def __init__(self, verdict: VerdictRecord, envelope: Envelope, raw: bytes, relay: str | None) -> None:
        checksum = hashlib.sha256(serialize_record(replace(envelope, client=())))
        checksum.update(raw)
        self.checksum = checksum.digest()
        self.identity = verdict.identity
        self.size = len(raw)
        search_columns = build_search_columns(verdict, envelope)
        self.summary = (verdict.id, verdict.identity, verdict.score, self.size, *search_columns, self.checksum)
        self.contents = (verdict.id, self.checksum, serialize_record(verdict), serialize_record(envelope), relay, raw)
        self.copies = [
            (verdict.id, position, get_address_key(recipient.address), 0.0, False)
            for position, recipient in enumerate(envelope.recipients)
        ]


def build_search_columns(verdict: VerdictRecord, envelope: Envelope) -> tuple[str, str, str]:
    """The values of `senders`, `subject` and `search_keys`."""
    if verdict.envelope_sender is None:
        verdict = replace(verdict, envelope_sender=make_printable(envelope.sender))
    keys, texts = build_document(verdict, (SENDER, REFERENCE))
    return texts[SENDER], texts[SUBJECT], "\n".join(["", *keys, ""])


def insert_messages(database: Database, batch: Sequence[HeldRows], max_size: int) -> list[bool]:
    """Return, for each message, whether it was within the size limits and was stored."""
    if _insert_batch(database, batch, max_size):
        return [True] * len(batch)
    return [len(batch) > 1 and _insert_batch(database, [message], max_size) for message in batch]


def _insert_batch(database: Database, batch: Sequence[HeldRows], max_size: int) -> bool:
    # An MTA that missed the 250 reply sends the same bytes again, which must be held only once.
    messages = {message.checksum: message for message in batch}.values()
    added_bytes = sum([message.size for message in messages])
    lookup = "SELECT id FROM held WHERE identity = ? AND checksum = ?"
    with database.begin_driver_write() as connection:
        amounts = {HELD_BYTES_COUNTER: added_bytes, HELD_MESSAGES_COUNTER: len(messages)}
        total_bytes = database.add_to_counters(connection, amounts)[HELD_BYTES_COUNTER]
        parameters = [value for message in messages for value in (message.identity, message.checksum)]
        duplicates = database.execute_sql(connection, " UNION ALL ".join([lookup] * len(messages)), parameters)
        if duplicates:
            total_bytes -= delete_rows(database, connection, [held_id for (held_id,) in duplicates])
        # The content is written twice: to the write-ahead log, and from there to the file.
        is_full = total_bytes > max_size or 2 * added_bytes > database.get_spare_bytes()
        if is_full and len(duplicates) < len(messages):
            connection.rollback()
            return False
        database.insert_rows(connection, _SUMMARY_COLUMNS, [message.summary for message in messages])
        database.insert_rows(connection, _CONTENT_COLUMNS, [message.contents for message in messages])
        database.insert_rows(connection, _COPY_COLUMNS, [copy for message in messages for copy in message.copies])
    return True


def delete_rows(database: Database, connection: DriverConnection, ids: Sequence[str]) -> int:
    """Delete whole messages, and return their total size."""
    statement = f"DELETE FROM held WHERE id IN ({','.join('?' * len(ids))}) RETURNING size"
    sizes: list[int] = [size for (size,) in database.execute_sql(connection, statement, ids)]
    database.add_to_counters(connection, {HELD_BYTES_COUNTER: -sum(sizes), HELD_MESSAGES_COUNTER: -len(sizes)})
    return sum(sizes)
