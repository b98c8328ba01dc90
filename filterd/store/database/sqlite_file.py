"""The SQLite file: opening it, detecting its replacement, its free disk space, and purging deleted content."""

import fcntl
import math
import os
import shutil
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filterd.common.files import create_private_directory, inherit_directory_owner, path_exists
from filterd.store import StoreError, format_sqlite_uri

LOCK_TIMEOUT_SECONDS = 10
SUFFIXES = ("", "-wal", "-shm")

# The inode of each of SUFFIXES, or None if that file is missing.
type FileIds = tuple[tuple[int, int] | None, ...]

_MAX_RESERVED_BYTES = 256 << 20
_MAX_LOG_BYTES = 12 << 20
_REOPEN_DELAY_SECONDS = 1.0  # for a copy into the state directory to finish
_CHECKPOINT_TIMEOUT_MILLISECONDS = 250  # writers wait while a checkpoint waits for readers
_VACUUM_PAGE_COUNT = 250  # per transaction, to keep the write-ahead log small on a full disk
_PRAGMAS = "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON", "cache_size=-512", "journal_size_limit=16777216"


class _Connection(sqlite3.Connection):
    """Unlike its base class, it supports weak references."""


class SqliteFile:
    """SQLite goes on committing to a file that was unlinked or renamed, so the inodes are compared with the path's."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.ids: FileIds | None = None  # None while closed
        self._names = [f"{path}{suffix}" for suffix in SUFFIXES]
        self._connections: weakref.WeakSet[sqlite3.Connection] = weakref.WeakSet()
        self._pinned: sqlite3.Connection | None = None  # keeps the inodes allocated, so their numbers are not reused
        self._is_detached = False
        self._reopen_time: float | None = None

    def open(self) -> None:
        """Create the file if necessary. The caller must hold a lock against other threads."""
        if self._pinned:
            return
        if self._is_detached:
            self._check_replacement()
        elif not path_exists(self.path):
            # Closing any descriptor of the file drops all of this process's locks on it, so this must precede
            # SQLite's own open. SQLite gives its side files the mode and owner of the main file.
            create_private_directory(self.path.parent)
            self.path.touch(mode=0o600)
            inherit_directory_owner(self.path)
        main_id = self.read_ids()[0]
        self._pinned = self.connect()
        self.ids = (main_id, *self.read_ids()[1:])
        self._is_detached, self._reopen_time = False, None

    def connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            format_sqlite_uri(self.path, "mode=rw"),
            uri=True,
            timeout=LOCK_TIMEOUT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=48,
            factory=_Connection,
        )
        try:
            _enable_write_ahead_log(connection)
            for pragma in (*_PRAGMAS, "user_version"):  # the last one is a read, which creates the side files
                connection.execute(f"PRAGMA {pragma}").fetchall()
            # Fewer checkpoints write fewer pages, but the log must stay small beside the disk's reserve.
            log_bytes = min(shutil.disk_usage(self.path.parent).total // 16, _MAX_LOG_BYTES)
            connection.execute(f"PRAGMA wal_autocheckpoint={log_bytes // _read_pragma(connection, 'page_size')}")
        except sqlite3.Error, OSError:
            connection.close()
            raise
        self._connections.add(connection)
        return connection

    def close(self) -> None:
        if self._pinned:
            self._pinned.close()
        self._pinned = self.ids = None

    def read_ids(self) -> FileIds:
        return tuple(map(_read_file_id, self._names))

    def detach_files(self) -> None:
        """Stop using files that are no longer at their paths, and leave nothing that could corrupt their successor."""
        assert self._pinned
        assert self.ids
        for connection in list(self._connections):
            with suppress(sqlite3.ProgrammingError):  # already closed
                # The last close would delete the write-ahead log by name, which may now be another file's.
                connection.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)
        with suppress(OSError, sqlite3.Error), _lock_directory(self.path.parent):
            pairs = list(zip(self.ids, self.read_ids(), strict=True))
            is_reopened = pairs[0][0] == pairs[0][1] and any(new not in (old, None) for old, new in pairs)
            if not is_reopened:
                self._pinned.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                for name, (old, new) in zip(self._names[1:], pairs[1:], strict=True):
                    if old == new:
                        Path(name).unlink()
        self.close()
        self._is_detached = True

    def get_spare_bytes(self, reserve_fraction: float = 1.0) -> int:
        """The free disk space beyond a reserve for the mail queue, temporary files and deletions."""
        usage = shutil.disk_usage(self.path.parent)
        return usage.free - int(min(usage.total // 3, _MAX_RESERVED_BYTES) * reserve_fraction)

    def rebuild_if_needed(self, max_bytes: float = math.inf) -> None:
        """A file created without auto_vacuum cannot shrink, and its free pages may contain deleted messages."""
        with closing(self.connect()) as connection:
            if _read_pragma(connection, "auto_vacuum"):
                return
            page_count = _read_pragma(connection, "page_count") - _read_pragma(connection, "freelist_count")
            # VACUUM writes the used pages to a temporary file and then to the write-ahead log.
            used_bytes = page_count * _read_pragma(connection, "page_size")
            if used_bytes < min(max_bytes, shutil.disk_usage(self.path.parent).free / 2):
                with suppress(sqlite3.OperationalError):  # locked or out of space: the next purge tries again
                    connection.executescript("PRAGMA auto_vacuum=INCREMENTAL; VACUUM")
                    _truncate_write_ahead_log(connection)

    def purge_free_pages(self) -> bool:
        """Return free pages to the file system and empty the write-ahead log. False if a reader prevented that."""
        with closing(self.connect()) as connection:
            for _ in range(0, _read_pragma(connection, "freelist_count"), _VACUUM_PAGE_COUNT):
                connection.executescript(f"PRAGMA incremental_vacuum({_VACUUM_PAGE_COUNT})")
            is_purged = _truncate_write_ahead_log(connection)
        self.rebuild_if_needed()
        return is_purged

    def _check_replacement(self) -> None:
        # An empty file is not created here: restoring a copy would overwrite the mail held in it meanwhile.
        if not path_exists(self.path) or not self.path.stat().st_size:
            self._reopen_time = None
            raise StoreError(f"the store at {self.path} was removed; restore it, or restart filterd for an empty one")
        self._reopen_time = self._reopen_time or time.monotonic() + _REOPEN_DELAY_SECONDS
        if time.monotonic() < self._reopen_time:
            raise StoreError(f"the store at {self.path} was replaced; the new file is about to be opened")


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _read_file_id(name: str) -> tuple[int, int] | None:
    try:
        status = os.stat(name)  # noqa: PTH116
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _read_pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchall()[0][0])


def _truncate_write_ahead_log(connection: sqlite3.Connection) -> bool:
    connection.execute(f"PRAGMA busy_timeout={_CHECKPOINT_TIMEOUT_MILLISECONDS}")
    return not _read_pragma(connection, "wal_checkpoint(TRUNCATE)")


def _enable_write_ahead_log(connection: sqlite3.Connection) -> None:
    # When two processes switch a new file at once, SQLite fails one of them without waiting for the lock.
    for attempts_left in reversed(range(100)):
        try:
            if not _read_pragma(connection, "page_count"):
                # These can be set only before the first write. Larger pages mean fewer system calls per message.
                connection.executescript("PRAGMA page_size=8192; PRAGMA auto_vacuum=INCREMENTAL")
            connection.execute("PRAGMA journal_mode=WAL")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not attempts_left:
                raise
            threading.Event().wait(0.02)
        else:
            return
