"""The verdicts that filterd gave, bounded in number and in age."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from sqlalchemy import Connection, select

from filterd.config.store import HistorySettings
from filterd.store import StoreError
from filterd.store.database import Database
from filterd.store.database.retention import get_retention_time
from filterd.store.events import delete_old_events
from filterd.store.history.index import delete_blocks, get_serial_range, index_next_block
from filterd.store.history.search import HistorySearch
from filterd.store.quarantine import Quarantine
from filterd.store.records import (
    SECONDS_PER_DAY,
    SECONDS_PER_HOUR,
    VerdictRecord,
    deserialize_verdict,
    get_id_prefix,
    get_id_timestamp,
    serialize_record,
)
from filterd.store.schema import BLOCK_BITS, held, held_contents, history, history_block, hourly

_COLUMNS = (history.c.id, history.c.identity, history.c.action, history.c.verdict)
_LOCK_COUNTER = "history writes"
_TRIM_BATCH_SIZE = 20_000
_BLOCKS_PER_QUERY = 2000
_MAX_INDEXED_LOOKUPS = 2000  # each costs a probe per block, so a scan is faster for more


class History(HistorySearch):
    def __init__(
        self, database: Database, settings: HistorySettings, quarantine: Quarantine, aliases: Mapping[str, str]
    ) -> None:
        super().__init__(database, quarantine, aliases)
        self._settings = settings

    def write_verdicts(self, verdicts: Sequence[VerdictRecord]) -> None:
        rows = [(verdict.id, verdict.identity, verdict.action, serialize_record(verdict)) for verdict in verdicts]
        counts = Counter([(int(get_id_timestamp(row[0])) // SECONDS_PER_HOUR, row[2]) for row in rows])
        upsert = self._database.build_upsert(hourly)
        upsert = upsert.on_conflict_do_update(
            index_elements=["hour", "action"], set_={"messages": hourly.c.messages + upsert.excluded.messages}
        )
        with self._database.begin_write() as connection:
            if self._database.get_spare_bytes(reserve_fraction=0.5) < 0:
                raise StoreError(f"the disk of the store at {self._database.name} is almost full")
            # The lock makes hosts commit in serial order, which the search index relies on.
            self._database.add_to_counter(connection, _LOCK_COUNTER, 1)
            self._database.insert_rows(connection, _COLUMNS, rows)
            for (hour, action), messages in counts.items():
                connection.execute(upsert, {"hour": hour, "action": action, "messages": messages})

    def trim_verdicts(self) -> None:
        """Delete the verdicts that exceed `history.days` or `history.max_rows`."""
        cutoff = get_retention_time(self._database) - self._settings.days * SECONDS_PER_DAY
        with self._database.begin_read() as connection:
            first, last = get_serial_range(connection)
            oldest_retained = (
                select(history.c.serial).where(history.c.id >= get_id_prefix(cutoff)).order_by(history.c.id).limit(1)
            )
            first_retained = max(connection.scalar(oldest_retained) or last + 1, last + 1 - self._settings.max_rows)
        for start in range(first, first_retained, _TRIM_BATCH_SIZE):
            end = min(start + _TRIM_BATCH_SIZE, first_retained)
            with self._database.begin_write() as connection:
                connection.execute(history.delete().where(history.c.serial < end))
                delete_blocks(connection, end)
                connection.execute(hourly.delete().where(hourly.c.hour < cutoff // SECONDS_PER_HOUR))
        delete_old_events(self._database, cutoff)
        self._database.purge_deleted()

    def index_blocks(self, max_seconds: float) -> bool:
        """Extend the search index. False if `max_seconds` passed while there was more to do."""
        deadline = time.monotonic() + max_seconds
        while time.monotonic() < deadline:
            if self._database.get_spare_bytes(reserve_fraction=0.5) < 0 or not index_next_block(self._database):
                return True
        return False

    def get_hourly_counts(self, since: float) -> dict[tuple[int, str], int]:
        """The number of messages for each hour since the epoch, and each action."""
        with self._database.begin_read() as connection:
            rows = connection.execute(select(hourly).where(hourly.c.hour >= since // SECONDS_PER_HOUR))
            return {(row.hour, row.action): row.messages for row in rows}

    def get_latest_ids(self, identities: Collection[str]) -> dict[str, str]:
        """The id of the latest stored verdict for each of `identities` that has one."""
        if not identities:
            return {}
        with self._database.begin_read() as connection:
            return dict(sorted((verdict.identity, verdict.id) for verdict in find_verdicts(connection, identities)))

    def get_first_verdicts(self, identities: Iterable[str]) -> dict[str, VerdictRecord]:
        """The earliest stored verdict for each of `identities`."""
        requested = set(identities)
        first: dict[str, VerdictRecord] = {}
        with self._database.begin_read() as connection:
            find = find_verdicts if len(requested) <= _MAX_INDEXED_LOOKUPS else _scan_verdicts
            for verdict in find(connection, requested):
                first[verdict.identity] = min(verdict, first.get(verdict.identity, verdict), key=lambda each: each.id)
        return first


def _scan_verdicts(connection: Connection, identities: Collection[str]) -> Iterator[VerdictRecord]:
    history_query = select(history.c.identity, history.c.verdict)
    held_query = select(held.c.identity, held_contents.c.verdict).join(held_contents)
    for query in (history_query, held_query):
        for identity, encoded in connection.execute(query.execution_options(yield_per=5000)):
            if identity in identities:
                yield deserialize_verdict(encoded)


def find_verdicts(connection: Connection, identities: Collection[str]) -> Iterator[VerdictRecord]:
    """Every verdict for `identities` in the history or the quarantine."""
    first, last = get_serial_range(connection)
    blocks = range(first >> BLOCK_BITS, (last >> BLOCK_BITS) + 1)
    history_query = select(history.c.verdict).where(history.c.identity.in_(identities))
    queries = [select(held_contents.c.verdict).join(held).where(held.c.identity.in_(identities))]
    for start in range(0, len(blocks), _BLOCKS_PER_QUERY):
        queries.append(history_query.where(history_block.in_(blocks[start : start + _BLOCKS_PER_QUERY])))
    return (deserialize_verdict(encoded) for query in queries for encoded in connection.scalars(query))
