"""Queries for commands that change nothing. SQLite is read without SQLAlchemy, and is neither created nor upgraded."""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from filterd.config.settings import Settings
from filterd.store import SQLITE_FILE, StoreError, format_sqlite_uri, open_store, store_exists

type RunQuery = Callable[[str, Sequence[object]], list[Any]]


@contextmanager
def open_query_runner(settings: Settings) -> Iterator[RunQuery]:
    """Yield a function that runs SQL with `?` marks, from any thread. A missing SQLite table has no rows."""
    if settings.store:
        with closing(open_store(settings)) as store:

            def query_postgresql(statement: str, values: Sequence[object]) -> list[Any]:
                with store.database.begin_read() as connection:
                    return store.database.execute_sql(connection, statement, values)

            yield query_postgresql
        return
    if not store_exists(settings):
        yield lambda _statement, _values: []
        return

    file = (settings.state / SQLITE_FILE).resolve()
    # Even a reader would create the write-ahead log. If there is none, no process has the store open.
    access = "mode=ro" if file.with_name(f"{file.name}-wal").exists() else "immutable=1"
    lock = threading.Lock()  # two threads would share one cached statement

    def query_sqlite(statement: str, values: Sequence[object]) -> list[Any]:
        try:
            with lock:
                return connection.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            if str(error).startswith("no such table"):  # an empty store, or one from before an upgrade
                return []
            raise StoreError(f"the store at {file} cannot be used: {error}") from error

    try:
        connection = sqlite3.connect(format_sqlite_uri(file, access), uri=True, check_same_thread=False)
    except sqlite3.Error as error:
        raise StoreError(f"the store at {file} cannot be used: {error}") from error
    with closing(connection):
        yield query_sqlite
