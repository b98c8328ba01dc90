"""The audit trail: releases, deletions and reports. Each event is written in the transaction of its change."""

from collections.abc import Collection, Sequence

from msgspec.structs import astuple
from sqlalchemy import Connection, exists, select

from filterd.store.database import Database
from filterd.store.records import Event
from filterd.store.schema import events, held

EVENT_COUNTER = "last event"
_LAST_LOGGED_SERIAL = "last logged event"
_LOG_BATCH_SIZE = 5000
_SELECT_EVENTS = select(*(events.c[name] for name in Event.__struct_fields__)).order_by(events.c.serial)


def record_events(database: Database, connection: Connection, new_events: Sequence[Event]) -> None:
    """Call this last in a transaction: it locks a counter that every kind of change shares."""
    if new_events:
        first_serial = database.add_to_counter(connection, EVENT_COUNTER, len(new_events)) - len(new_events) + 1
        rows = [(serial, *astuple(event)) for serial, event in enumerate(new_events, first_serial)]
        database.insert_rows(connection, list(events.columns), rows)


def find_events(connection: Connection, identities: Collection[str]) -> list[Event]:
    return [Event(*row) for row in connection.execute(_SELECT_EVENTS.where(events.c.identity.in_(identities)))]


def claim_unlogged_events(database: Database) -> list[Event]:
    """The next events that no daemon has logged. This is how a command's changes reach the daemon's log."""
    values = database.read_counters()
    if (last_serial := values.get(EVENT_COUNTER, 0)) <= values.get(_LAST_LOGGED_SERIAL, 0):
        return []
    with database.begin_write() as connection:
        logged_serial = database.add_to_counter(connection, _LAST_LOGGED_SERIAL, 0)
        count = max(0, min(last_serial - logged_serial, _LOG_BATCH_SIZE))
        database.add_to_counter(connection, _LAST_LOGGED_SERIAL, count)
        query = _SELECT_EVENTS.where(events.c.serial.between(logged_serial + 1, logged_serial + count))
        return [Event(*row) for row in connection.execute(query)]


def delete_old_events(database: Database, cutoff: float) -> None:
    """Delete the events before `cutoff`, except those of messages that are still held."""
    is_expired = (events.c.time < cutoff) & ~exists().where(held.c.identity == events.c.identity)
    with database.begin_read() as connection:
        if not connection.scalar(select(exists().where(is_expired))):
            return
    with database.begin_write() as connection:
        connection.execute(events.delete().where(is_expired))
