"""Copying a whole store: to a backup, back from one, or from SQLite to PostgreSQL.

A backup is itself a SQLite store, with the models inside it. So an old one is upgraded as any store is.
"""

import itertools
import random
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, Table, exists, func, select

from filterd.common.batches import iterate_batches
from filterd.common.errors import FilterdError
from filterd.common.files import is_directory, path_exists, sync_directory
from filterd.config.settings import Settings
from filterd.model.repository import ModelRepository
from filterd.store import SQLITE_FILE, StoreError, format_sqlite_uri, open_model_repository, schema
from filterd.store import store_exists as store_exists
from filterd.store.database import Database
from filterd.store.database.sqlite_file import SUFFIXES
from filterd.store.values import ACTIVATIONS

_TABLES = [table for table in schema.metadata.sorted_tables if table is not schema.version]
_LARGE_ROW_TABLES = (
    schema.held_contents,
    schema.reports,
    schema.models,
    schema.training_examples,
    schema.report_features,
    schema.traffic_examples,
)
_BACKUP_APPLICATION_ID = int.from_bytes(b"fltd")
_BATCH_ROWS = 1000
_BATCH_BYTES = 8 << 20


class RowCounts(NamedTuple):
    held: int
    verdicts: int
    reports: int
    models: int

    def __str__(self) -> str:
        return f"{self.held:,} held, {self.verdicts:,} verdicts, {self.reports:,} reports, {self.models:,} models"


def back_up_store(settings: Settings, file: Path) -> RowCounts:
    """Write a snapshot of the store, which can stay in use, to `file` atomically."""
    _require_state(settings)
    if not is_directory(file.parent) or (path_exists(file) and not file.is_file()):
        raise FilterdError(f"cannot write {file}: name a file in a directory that exists")
    if file.exists() and file.stat().st_size and not _is_backup(file):
        raise FilterdError(f"{file} exists and is not a backup; choose another name")
    with tempfile.TemporaryDirectory(prefix=".filterd-", dir=file.parent) as directory:
        temporary_file = Path(directory, SQLITE_FILE)
        with (
            closing(_open_database(settings)) as source,
            closing(Database(temporary_file)) as backup,
            backup.begin_write() as destination,
            source.begin_snapshot() as origin,
        ):
            destination.exec_driver_sql(f"PRAGMA application_id={_BACKUP_APPLICATION_ID}")
            _copy_tables(origin, backup, destination)
            if source.file:
                _import_models(open_model_repository(settings), destination)
            row_counts = _count_rows(destination)
        temporary_file.replace(file)
        sync_directory(file.parent)
    return row_counts


def restore_store(
    settings: Settings, file: Path, replace: bool, on_damaged: Callable[[Path], object] = lambda _path: None
) -> RowCounts:
    """If the SQLite store is damaged, it is renamed, and `on_damaged` receives its new path."""
    with _open_backup(file) as backup, backup.begin_snapshot() as origin, closing(_open_database(settings)) as target:
        if target.file and (damaged_path := _move_damaged_file(target.file, replace)):
            on_damaged(damaged_path)
        repository = open_model_repository(settings) if target.file else None
        with target.lock_database() if target.file else target.begin_write() as destination:
            _clear_target(target, destination, replace, has_models=bool(repository and repository.list_ids()))
            _copy_tables(origin, target, destination)
            target.request_purge(destination)
            row_counts = _count_rows(destination)
            if repository:
                _export_models(destination, repository)
        target.purge_deleted()
    return row_counts


def _move_damaged_file(file: Path, replace: bool) -> Path | None:
    if not path_exists(file) or not _is_damaged(file):
        return None
    if not replace:
        raise FilterdError(f"the store at {file} is damaged; add --replace to restore and keep the damaged file")
    candidates = (file.with_name(f"{file.name}.damaged-{number}") for number in itertools.count(1))
    damaged_path = next(path for path in candidates if not path.exists())
    for suffix in reversed(SUFFIXES):
        with suppress(FileNotFoundError):
            Path(f"{file}{suffix}").rename(f"{damaged_path}{suffix}")
    return damaged_path


def _is_damaged(file: Path) -> bool:
    with closing(sqlite3.connect(file)) as connection:
        connection.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)
        try:
            return connection.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                return True
            raise StoreError(f"the store at {file} cannot be used: {error}") from error


def move_store(settings: Settings, url: str, replace: bool) -> RowCounts:
    """Copy the state directory into PostgreSQL. filterd must be stopped, or later mail would be missed."""
    local = msgspec.structs.replace(settings, store=None)
    _require_state(local)
    with (
        closing(Database(url)) as target,
        closing(_open_database(local)) as source,
        source.lock_database() as origin,
        target.begin_write() as destination,
    ):
        _clear_target(target, destination, replace)
        _copy_tables(origin, target, destination)
        _import_models(open_model_repository(local), destination)
        return _count_rows(destination)


def _require_state(settings: Settings) -> None:
    if not store_exists(settings) and not open_model_repository(settings).list_ids():
        raise FilterdError(f"{settings.state} has no store and no models; check --state and --config")


def _open_database(settings: Settings) -> Database:
    return Database(settings.store or settings.state / SQLITE_FILE)


def _read_pragma(file: Path, name: str) -> object:
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(format_sqlite_uri(file.resolve(), "immutable=1"), uri=True)) as connection,
    ):
        return connection.execute(f"PRAGMA {name}").fetchone()[0]
    return None


def _is_backup(file: Path) -> bool:
    return _read_pragma(file, "application_id") == _BACKUP_APPLICATION_ID


@contextmanager
def _open_backup(file: Path) -> Iterator[Database]:
    """A copy of the backup, since opening it may upgrade it."""
    with tempfile.TemporaryDirectory(prefix="filterd-") as directory:
        copy = Path(shutil.copyfile(file, Path(directory, file.name)))
        if not _is_backup(copy) or _read_pragma(copy, "quick_check") != "ok":
            raise FilterdError(f"{file} is damaged, or was not made by `filterd store backup`")
        with closing(Database(copy)) as backup:
            yield backup


def _clear_target(target: Database, destination: Connection, replace: bool, has_models: bool = False) -> None:
    target.lock_tables(destination)
    user_tables = (schema.held, schema.history, schema.reports, schema.models)
    if not replace and (has_models or any(destination.scalar(select(exists(table.select()))) for table in user_tables)):
        raise FilterdError(f"the store at {target.name} is not empty; add --replace to discard what it has")
    for table in reversed(_TABLES):
        destination.execute(table.delete())


def _copy_tables(origin: Connection, target: Database, destination: Connection) -> None:
    destination.execute(schema.counters.delete())  # a new database already has some
    for table in _TABLES:
        for rows in _read_batches(origin, table):
            target.insert_rows(destination, list(table.columns), rows)
    target.resume_serials(destination)
    target.add_to_counter(destination, schema.GENERATION, random.randrange(1, 1 << 32))


def _read_batches(origin: Connection, table: Table) -> Iterator[list[tuple[object, ...]]]:
    is_large = table in _LARGE_ROW_TABLES
    rows = origin.execute(table.select().execution_options(yield_per=8 if is_large else _BATCH_ROWS))

    def get_row_size(row: tuple[object, ...]) -> int:
        return sum(len(value) for value in row if isinstance(value, bytes)) if is_large else 0

    return iterate_batches(map(tuple, rows), get_row_size, _BATCH_ROWS, _BATCH_BYTES)


def _import_models(repository: ModelRepository, destination: Connection) -> None:
    activations = repository.get_activations()
    for model_id in repository.list_ids():
        destination.execute(schema.models.insert(), {"id": model_id, "content": repository.read_model(model_id)})
    destination.execute(schema.named_values.insert(), {"name": ACTIVATIONS, "value": msgspec.json.encode(activations)})


def _export_models(destination: Connection, repository: ModelRepository) -> None:
    """With a SQLite store, models are files in the state directory."""
    for model_id, content in destination.execute(schema.models.select()):
        repository.write_model(model_id, content)
    values = schema.named_values
    activations = destination.scalar(values.delete().where(values.c.name == ACTIVATIONS).returning(values.c.value))
    repository.set_activations(msgspec.json.decode(activations or b"[]", type=list[str]))
    destination.execute(schema.models.delete())


def _count_rows(connection: Connection) -> RowCounts:
    counted = (schema.held.c.id, schema.history.c.serial, schema.reports.c.label, schema.models.c.id)
    return RowCounts(*(connection.execute(select(func.count(column))).scalar_one() for column in counted))
