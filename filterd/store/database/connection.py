"""Connections and transactions. All that differs between SQLite and PostgreSQL is in this file."""

import itertools
import math
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite
lazy import sqlalchemy.dialects.postgresql as postgresql

from filterd.common.errors import FilterdError
from filterd.store import StoreError, schema
from filterd.store.clock import get_time
from filterd.store.database.sqlite_file import LOCK_TIMEOUT_SECONDS, FileIds, SqliteFile
lazy from filterd.store.migrations import upgrade_schema

type DriverConnection = sa.Connection | sqlite3.Connection

_BEGIN_WRITE = "BEGIN IMMEDIATE"
_PENDING_PURGES = "pending purges"
_MAX_STARTUP_REBUILD_BYTES = 256 << 20
_STATEMENT_ROW_COUNTS = (128, 32, 8)
_MIN_ROWS_FOR_COPY = 8
_SCHEMA_LOCK = int.from_bytes(b"filterd")
# An unreachable server must cause an error within seconds, not after TCP's default of 15 minutes.
_POSTGRESQL_DEFAULTS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "10",
    "keepalives_interval": "3",
    "application_name": "filterd",
}


class Database:
    def __init__(self, location: str | Path, on_replaced: Callable[[str], object] = lambda _message: None) -> None:
        """`on_replaced` receives a log message each time that the SQLite file is found removed or replaced."""
        self.file = location if isinstance(location, Path) else None
        self.replacement_count = 0
        self.on_upgraded: Callable[[], object] = lambda: None  # for work that need not share the upgrade's transaction
        self._on_replaced = on_replaced
        self._sqlite = SqliteFile(self.file) if self.file else None
        if self._sqlite:
            self._engine = sa.create_engine(
                "sqlite://", creator=self._sqlite.connect, poolclass=sa.QueuePool, pool_size=3, max_overflow=-1
            )
        else:
            self._engine = _create_postgresql_engine(str(location))
        self.name = str(self.file or self._engine.url.set(drivername="postgresql", query={}))  # masks the password
        self._is_prepared = False
        self._prepare_lock = threading.Lock()
        self._driver: sqlite3.Connection | None = None
        self._driver_file_ids: FileIds | None = None
        self._driver_lock = threading.Lock()

    def begin_read(self) -> AbstractContextManager[sa.Connection]:
        return self._begin_transaction("BEGIN")

    def begin_write(self) -> AbstractContextManager[sa.Connection]:
        """A transaction that is on disk when the block ends."""
        return self._begin_transaction(_BEGIN_WRITE)

    @contextmanager
    def begin_driver_write(self) -> Iterator[DriverConnection]:
        """Like `begin_write`, for `execute_sql` only. On SQLite it bypasses SQLAlchemy, for the path of a message."""
        if not (file := self._sqlite):
            with self.begin_write() as connection:
                yield connection
            return
        with self._driver_lock:
            try:
                file_ids = self._prepare_database()
                if not self._driver or file_ids is not self._driver_file_ids:
                    self._close_driver()
                    self._driver, self._driver_file_ids = file.connect(), file_ids
                with self._driver as driver:
                    driver.execute(_BEGIN_WRITE)
                    yield driver
            except (sa.exc.SQLAlchemyError, sqlite3.Error, OSError) as error:
                raise self._convert_error(error) from error
        self._check_file_ids(file_ids)

    def begin_snapshot(self) -> AbstractContextManager[sa.Connection]:
        """A read transaction whose queries all see one snapshot."""
        return self._begin_transaction("BEGIN", "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def build_upsert(self, table: sa.Table) -> Any:
        """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing`."""
        if self.file:
            return sqlite.insert(table)
        return postgresql.insert(table)

    def execute_sql(self, connection: DriverConnection, statement: str, values: Sequence[object] = ()) -> list[Any]:
        """Execute SQL with `?` placeholders on the driver. Building a statement costs too much per message."""
        if isinstance(connection, sqlite3.Connection):
            return connection.execute(statement, values).fetchall()
        cursor = connection.connection.cursor()
        cursor.execute(statement if self.file else statement.replace("?", "%s"), values)
        return list(cursor.fetchall()) if cursor.description else []

    def add_to_counter(self, connection: sa.Connection, name: str, amount: int) -> int:
        """Return the new value. The counter's row stays locked until the transaction ends."""
        return self.add_to_counters(connection, {name: amount})[name]

    def add_to_counters(self, connection: DriverConnection, amounts: dict[str, int]) -> dict[str, int]:
        statement = (
            f"INSERT INTO counters (name, value) VALUES {','.join(['(?,?)'] * len(amounts))} "
            "ON CONFLICT (name) DO UPDATE SET value = counters.value + excluded.value RETURNING name, value"
        )
        return dict(self.execute_sql(connection, statement, [*itertools.chain.from_iterable(amounts.items())]))

    def insert_rows(
        self, connection: DriverConnection, columns: Sequence[sa.Column[Any]], rows: Sequence[Sequence[object]]
    ) -> None:
        """Insert many rows in one statement: row by row, the driver would release and acquire the GIL for each."""
        target = f"{columns[0].table.name} ({','.join([column.name for column in columns])})"
        if not self.file and isinstance(connection, sa.Connection) and len(rows) >= _MIN_ROWS_FOR_COPY:
            # psycopg parses a long statement's placeholders in Python, which takes several times as long.
            with connection.connection.cursor().copy(f"COPY {target} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
            return
        prefix = f"INSERT INTO {target} VALUES "
        placeholders = f"({','.join('?' * len(columns))})"
        start = 0
        while remaining_count := len(rows) - start:
            # A cached statement keeps its last values in memory, so only a few lengths are used.
            row_count = next((count for count in _STATEMENT_ROW_COUNTS if count <= remaining_count), remaining_count)
            chunk, start = rows[start : start + row_count], start + row_count
            self.execute_sql(
                connection, prefix + ",".join([placeholders] * len(chunk)), [*itertools.chain.from_iterable(chunk)]
            )

    def lock_tables(self, connection: sa.Connection) -> None:
        """Block other writers until the transaction ends, as SQLite always does."""
        if not self.file:
            connection.exec_driver_sql(f"LOCK TABLE {', '.join(schema.metadata.tables)} IN EXCLUSIVE MODE")

    def try_advisory_lock(self, connection: sa.Connection, key: int) -> bool:
        """Exclude other hosts until the transaction ends. A SQLite store has no other hosts."""
        return bool(self.file or connection.scalar(sa.select(sa.func.pg_try_advisory_xact_lock(key))))

    def resume_serials(self, connection: sa.Connection) -> None:
        """Advance the sequence past the serial numbers of rows that were copied in."""
        if not self.file:
            sequence = sa.func.pg_get_serial_sequence(schema.history.name, schema.history.c.serial.name)
            connection.execute(sa.select(sa.func.setval(sequence, sa.func.max(schema.history.c.serial))))

    @contextmanager
    def lock_database(self) -> Iterator[sa.Connection]:
        """A transaction on a SQLite store that no other process has open, or can open until the block ends."""
        with self.begin_read():
            pass  # creates the tables
        self.close()
        try:
            with self._engine.begin() as connection:  # the only connection: `_prepare_database` would open a second
                try:
                    connection.exec_driver_sql("PRAGMA locking_mode=EXCLUSIVE")
                    connection.exec_driver_sql("PRAGMA busy_timeout=1000")
                    connection.exec_driver_sql("BEGIN EXCLUSIVE")
                except sa.exc.OperationalError as error:
                    raise StoreError(f"the store at {self.name} is in use; stop filterd first") from error
                yield connection
        except (sa.exc.SQLAlchemyError, sqlite3.Error) as error:
            raise self._convert_error(error) from error
        finally:
            self.close()

    def close(self) -> None:
        self._engine.dispose()
        if self._sqlite:
            with self._driver_lock:
                self._close_driver()
            self._sqlite.close()
            self._is_prepared = False

    def read_counters(self) -> dict[str, int]:
        with self.begin_read() as connection:
            return dict(self.execute_sql(connection, "SELECT name, value FROM counters"))

    def set_counters(self, values: dict[str, int]) -> None:
        insert = self.build_upsert(schema.counters).values(
            [{"name": name, "value": values[name]} for name in sorted(values)]
        )
        with self.begin_write() as connection:
            connection.execute(
                insert.on_conflict_do_update(index_elements=["name"], set_={"value": insert.excluded.value})
            )

    def get_spare_bytes(self, reserve_fraction: float = 1.0) -> float:
        """How much may be written before the disk's reserve is used. A PostgreSQL server's disk cannot be measured."""
        return self._sqlite.get_spare_bytes(reserve_fraction) if self._sqlite else math.inf

    def request_purge(self, connection: sa.Connection) -> None:
        """Record that this transaction deletes message content. Call `purge_deleted` after it commits."""
        if self._sqlite:
            self.add_to_counter(connection, _PENDING_PURGES, 1)

    def purge_deleted(self) -> None:
        """Erase deleted content from the SQLite files. If that is not possible yet, the request stays pending."""
        if not self._sqlite:
            return
        with suppress(StoreError, sqlite3.Error, OSError):
            with self.begin_read() as connection:
                rows = self.execute_sql(
                    connection, "SELECT value FROM counters WHERE name = ? AND value > 0", [_PENDING_PURGES]
                )
            if rows and self._sqlite.purge_free_pages():
                with self.begin_write() as connection:
                    statement = "UPDATE counters SET value = 0 WHERE name = ? AND value = ?"
                    self.execute_sql(connection, statement, [_PENDING_PURGES, rows[0][0]])

    @contextmanager
    def _begin_transaction(self, sqlite_start: str, postgresql_start: str | None = None) -> Iterator[sa.Connection]:
        try:
            file_ids = self._prepare_database()
        except (sa.exc.SQLAlchemyError, sqlite3.Error, OSError) as error:
            raise self._convert_error(error) from error
        try:
            with self._engine.begin() as connection:
                if start := sqlite_start if self.file else postgresql_start:
                    self.execute_sql(connection, start)
                yield connection
        except (sa.exc.SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error) as error:
            raise self._convert_error(error) from error
        if sqlite_start == _BEGIN_WRITE:
            self._check_file_ids(file_ids)

    def _check_file_ids(self, file_ids: FileIds | None) -> None:
        if self._sqlite and self._sqlite.read_ids() != file_ids:
            raise StoreError(f"the store at {self.name} was removed or replaced during a write")

    def _close_driver(self) -> None:
        if self._driver:
            self._driver.close()
        self._driver = None

    def _convert_error(self, error: Exception) -> StoreError:
        cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        return StoreError(f"the store at {self.name} cannot be used: {cause}")

    def _prepare_database(self) -> FileIds | None:
        """Create or upgrade the tables, once for each file. Return the ids of the SQLite files that are open."""
        if not (file := self._sqlite):
            if self._prepare_tables():
                self.on_upgraded()
            return None
        with self._prepare_lock:
            if file.ids and file.ids != file.read_ids():
                file.detach_files()
                self._engine.dispose()
                self._is_prepared = False
                self.replacement_count += 1
                self._on_replaced(f"the store at {self.name} was removed or replaced while in use")
            if self._is_prepared:
                return file.ids
            file.open()
            is_upgraded = self._prepare_tables()
            # A larger file would delay start-up, so the next purge rebuilds it, in the background.
            file.rebuild_if_needed(_MAX_STARTUP_REBUILD_BYTES)
            file_ids = file.ids
        if is_upgraded:
            self.on_upgraded()
        return file_ids

    def _prepare_tables(self) -> bool:
        """Return whether the tables of an earlier release were upgraded."""
        if self._is_prepared:
            return False
        with self._engine.begin() as connection:
            if (revision := _read_revision(connection)) != schema.REVISION:
                lock = _BEGIN_WRITE if self.file else f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})"
                connection.exec_driver_sql(lock)
                self._upgrade_tables(connection, revision := _read_revision(connection))
                insert = self.build_upsert(schema.counters).values(name=schema.CONFIRMED_TIME, value=int(get_time()))
                connection.execute(insert.on_conflict_do_nothing())
        self._is_prepared = True
        return revision not in (None, schema.REVISION)

    def _upgrade_tables(self, connection: sa.Connection, revision: str | None) -> None:
        if revision is None:
            # A new store skips the migrations, which saves Alembic's import time and memory.
            schema.metadata.create_all(connection, checkfirst=False)
            connection.execute(schema.version.insert().values(version_num=schema.REVISION))
        elif revision != schema.REVISION:
            upgrade_schema(connection)
            self.request_purge(connection)


def _read_revision(connection: sa.Connection) -> str | None:
    if schema.version.name not in sa.inspect(connection).get_table_names():
        return None
    return connection.execute(sa.select(schema.version.c.version_num)).scalar()


def _create_postgresql_engine(location: str) -> sa.Engine:
    if not location.startswith(("postgresql://", "postgres://")):
        raise FilterdError("store must be a URL such as postgresql://filterd@db.example.org/filterd")
    try:
        url = sa.make_url(location).set(drivername="postgresql+psycopg")
        engine = sa.create_engine(
            url.set(query=_POSTGRESQL_DEFAULTS | dict(url.query)),
            connect_args={"prepare_threshold": None, "client_encoding": "utf8"},
            pool_pre_ping=True,
            pool_size=2,
            max_overflow=6,
            pool_timeout=LOCK_TIMEOUT_SECONDS,
        )
    except ImportError as error:
        raise FilterdError(
            "PostgreSQL needs its driver: install filterd with its extra, as in pip install '.[postgresql]'"
        ) from error
    except (sa.exc.ArgumentError, ValueError) as error:
        raise FilterdError("store is not a valid postgresql:// URL; percent-encode @, : and / in a password") from error

    @sa.event.listens_for(engine, "connect")
    def set_timeouts(connection: Any, _record: object) -> None:
        # A host that crashes while holding a counter's lock must not block the others for long.
        connection.execute(f"SET lock_timeout = '{LOCK_TIMEOUT_SECONDS}s'; SET tcp_keepalives_idle = 30")
        connection.commit()

    return engine
