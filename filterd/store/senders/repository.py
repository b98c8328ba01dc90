"""The sender tables. A row gets a new revision when its level changes, so that workers can follow the changes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import batched, chain, takewhile
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from filterd.store import StoreError
from filterd.store.clock import get_time
from filterd.store.database import Database
from filterd.store.database.retention import get_retention_time
from filterd.store.history.repository import find_verdicts
from filterd.store.learning.records import REPORT_REVISION
from filterd.store.schema import GENERATION, correspondents, reports, reputation_reports, reputations
from filterd.store.senders.levels import MIN_GOOD_WEIGHT, Level, compute_level, compute_unit_weight

_REVISION = "sender revision"
_APPLIED_REPORTS = "reputation report revision"
_BATCH_ROWS = 500
_PAGE_ROWS = 20_000
_MIN_KEY, _MAX_KEY = -(2**63), 2**63 - 1
_WEIGHTS = "key, ham + reported_ham, spam + reported_spam, level"
_MAX_VERDICTS_PER_CALL = 10
_MIN_RETAINED_WEIGHT = 0.25
# In messages. The administrator's reports add up; each user has one vote for a sender.
_SITE_REPORT_WEIGHT, _USER_REPORT_WEIGHT = 4, 1.5
_HISTORY_DELAY_SECONDS = 1.5  # a reported message's verdict may still be in a worker's batch
_LABELS = ("ham", "spam")

type LevelRows = list[tuple[int, int]]


class Position(NamedTuple):
    generation: int  # revisions are comparable only within one generation of the store
    revision: int
    has_new_reports: bool


class SenderRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get_position(self) -> Position:
        with self._database.begin_read() as connection:
            counters = self._read_counters(connection)
        return Position(
            counters.get(GENERATION, 0) + self._database.replacement_count,
            counters.get(_REVISION, 0),
            counters.get(REPORT_REVISION, 0) > counters.get(_APPLIED_REPORTS, 0),
        )

    def list_changes(self, after_revision: int) -> LevelRows:
        return self._query(
            f"SELECT key, {Level.KNOWN} FROM correspondents WHERE revision > ? "
            "UNION ALL SELECT key, level FROM reputations WHERE revision > ? AND revision > 0",
            [after_revision, after_revision],
        )

    def iterate_levels(self) -> Iterator[LevelRows]:
        """Yield every key whose level is not UNKNOWN, in pages."""
        yield from self._iterate_pages(
            f"SELECT key, {Level.KNOWN} FROM correspondents WHERE expires_at > ?", get_time()
        )
        yield from self._iterate_pages("SELECT key, level FROM reputations WHERE level > ?", int(Level.UNKNOWN))

    def add_correspondents(self, expiry_times: Mapping[int, float]) -> None:
        """Store each key until its time, or its stored time if that is later."""
        for batch in batched(sorted(expiry_times.items()), _BATCH_ROWS, strict=False):
            with self._database.begin_write() as connection:
                revision = self._database.add_to_counter(connection, _REVISION, 1)
                self._database.execute_sql(
                    connection,
                    f"INSERT INTO correspondents (key, expires_at, revision) VALUES {_format_marks(3, len(batch))} "
                    "ON CONFLICT (key) DO UPDATE SET expires_at = excluded.expires_at, revision = excluded.revision "
                    "WHERE correspondents.expires_at < excluded.expires_at",
                    [value for key, expires_at in batch for value in (key, expires_at, revision)],
                )

    def add_verdicts(self, counts: Mapping[int, Sequence[int]]) -> None:
        """Add each key's numbers of ham and spam messages, in one transaction."""
        unit = compute_unit_weight(get_time())
        with self._database.begin_write() as connection:
            if self._database.get_spare_bytes(reserve_fraction=0.5) < 0:
                raise StoreError(f"the disk of the store at {self._database.name} is almost full")
            rows = []
            for key, (ham, spam) in counts.items():
                # A flood from one sender must not outweigh the history of everyone on its network.
                weight = unit * min(1, _MAX_VERDICTS_PER_CALL / (ham + spam))
                rows.append((key, ham * weight, spam * weight))
            self._write_weights(connection, rows, "ham", "spam", "reputations.{0} + excluded.{0}")

    def apply_reports(self) -> None:
        """Recompute the reported weights of each sender that has a new, changed or withdrawn report."""
        with self._database.begin_read() as connection:
            counters = self._read_counters(connection)
            changes = self._database.execute_sql(
                connection,
                "SELECT identity, revision, time FROM reports WHERE revision > ? ORDER BY revision LIMIT ?",
                [counters.get(_APPLIED_REPORTS, 0), _BATCH_ROWS],
            )
            ready = list(takewhile(lambda row: abs(get_time() - row[2]) > _HISTORY_DELAY_SECONDS, changes))
            if changes and not ready:
                return
            revision = ready[-1][1] if ready else counters.get(REPORT_REVISION, 0)
            # Withdrawing all of a user's reports gives them one revision, which the LIMIT may have split.
            same_revision = connection.scalars(select(reports.c.identity).where(reports.c.revision == revision))
            identities = sorted({*same_revision, *(row[0] for row in ready)})
        for batch in batched(identities, _BATCH_ROWS, strict=False):
            self._apply_reports_of(batch)
        self._database.set_counters({_APPLIED_REPORTS: revision})

    def expire_senders(self) -> None:
        """Delete expired correspondents and reputations, and lower the levels that decay has changed."""
        now = get_retention_time(self._database)
        unit = compute_unit_weight(now)
        total = "ham + spam + reported_ham + reported_spam"
        decayed = f"SELECT {_WEIGHTS} FROM reputations WHERE level > 0 AND {total} < ?"
        for page in self._iterate_pages(decayed, 2 * MIN_GOOD_WEIGHT * unit):
            with self._database.begin_write() as connection:
                self._update_levels(connection, page, unit)
        negligible = f"SELECT key FROM reputations WHERE level = 0 AND {total} < ?"
        for table, pages in (
            (reputations, self._iterate_pages(negligible, _MIN_RETAINED_WEIGHT * unit)),
            (correspondents, self._iterate_pages("SELECT key FROM correspondents WHERE expires_at < ?", now)),
        ):
            for page in pages:
                with self._database.begin_write() as connection:
                    connection.execute(table.delete().where(table.c.key.in_([row[0] for row in page])))
        with self._database.begin_write() as connection:
            is_reported = select(reports.c.identity).where(reports.c.identity == reputation_reports.c.identity).exists()
            connection.execute(reputation_reports.delete().where(~is_reported))

    def _apply_reports_of(self, identities: Collection[str]) -> None:
        links = reputation_reports.c
        with self._database.begin_read() as connection:
            # Anyone can send a copy of a message, so only the first delivery identifies its sender.
            verdicts = sorted(find_verdicts(connection, identities), key=lambda verdict: verdict.id, reverse=True)
        first_keys = {verdict.identity: verdict.sender_keys for verdict in verdicts}
        new_links = [{"key": key, "identity": identity} for identity, keys in first_keys.items() for key in keys]
        with self._database.begin_write() as connection:
            if new_links:
                connection.execute(self._database.build_upsert(reputation_reports).on_conflict_do_nothing(), new_links)
            keys = select(links.key).where(links.identity.in_(identities))
            votes: dict[int, dict[str, tuple[str, float]]] = {key: {} for key in connection.scalars(keys)}
            query = select(links.key, links.identity, reports.c.reporter, reports.c.label, reports.c.time)
            query = query.join(reports, reports.c.identity == links.identity).order_by(reports.c.revision)
            for row in connection.execute(query.where(links.key.in_(keys), reports.c.label.is_not(None))):
                weight = _USER_REPORT_WEIGHT if row.reporter else _SITE_REPORT_WEIGHT
                votes[row.key][row.reporter or row.identity] = row.label, weight * compute_unit_weight(row.time)
            rows = [
                (key, *(sum([weight for label, weight in cast.values() if label == name], 0.0) for name in _LABELS))
                for key, cast in votes.items()
            ]
            self._write_weights(connection, rows, "reported_ham", "reported_spam", "excluded.{0}")

    def _write_weights(
        self, connection: Connection, rows: list[Any], ham_column: str, spam_column: str, new_value: str
    ) -> None:
        # Taking the counter's lock first serializes the writers, so that they cannot deadlock on rows.
        self._database.add_to_counter(connection, _REVISION, 0)
        columns = (ham_column, spam_column)
        assignments = ", ".join(f"{column} = {new_value.format(column)}" for column in columns)
        unit = compute_unit_weight(get_time())
        for batch in batched(sorted(rows), _BATCH_ROWS, strict=False):
            statement = (
                f"INSERT INTO reputations (key, {', '.join(columns)}) VALUES {_format_marks(3, len(batch))} "
                f"ON CONFLICT (key) DO UPDATE SET {assignments} RETURNING {_WEIGHTS}"
            )
            weights = self._database.execute_sql(connection, statement, [*chain.from_iterable(batch)])
            self._update_levels(connection, weights, unit)

    def _update_levels(self, connection: Connection, weights: list[Any], unit: float) -> None:
        changed: dict[Level, list[int]] = {}
        for key, ham, spam, old_level in weights:
            if (level := compute_level(ham, spam, unit)) != old_level:
                changed.setdefault(level, []).append(key)
        for level, keys in changed.items():
            revision = self._database.add_to_counter(connection, _REVISION, 1)
            statement = f"UPDATE reputations SET level = ?, revision = ? WHERE key IN {_format_marks(len(keys), 1)}"
            self._database.execute_sql(connection, statement, [int(level), revision, *keys])

    def _iterate_pages(self, query: str, parameter: float) -> Iterator[list[Any]]:
        """`query` selects `key` first, and ends in a WHERE clause. Each page is a transaction of its own."""
        start = _MIN_KEY
        while page := self._query(f"{query} AND key >= ? ORDER BY key LIMIT {_PAGE_ROWS}", [parameter, start]):
            yield page
            if len(page) < _PAGE_ROWS or (start := page[-1][0] + 1) > _MAX_KEY:
                return

    def _query(self, statement: str, values: Sequence[object]) -> list[Any]:
        with self._database.begin_read() as connection:
            return self._database.execute_sql(connection, statement, values)

    def _read_counters(self, connection: Connection) -> dict[str, int]:
        return dict(self._database.execute_sql(connection, "SELECT name, value FROM counters"))


def _format_marks(column_count: int, row_count: int) -> str:
    return ",".join([f"({','.join('?' * column_count)})"] * row_count)
