"""Held mail, verdict history, reports and models: SQLite by default, PostgreSQL for several hosts.

Importing this package is cheap. SQLAlchemy is loaded when a store is opened.
"""

import os
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from filterd.common.errors import FilterdError
from filterd.common.files import path_exists
from filterd.config.settings import Settings
from filterd.model.repository import DirectoryModelRepository, ModelRepository
lazy from filterd.store.database import Database
lazy from filterd.store.store import Store

SQLITE_FILE = "store.sqlite"


class StoreError(FilterdError):
    """The store cannot be read or written at present."""


def format_sqlite_uri(file: Path, query: str) -> str:
    # `Path.as_uri` would import an HTTP client.
    return f"file://{quote(os.fsencode(file.absolute()))}?{query}"


def store_exists(settings: Settings) -> bool:
    return bool(settings.store) or path_exists(settings.state / SQLITE_FILE)


def open_store(settings: Settings, on_replaced: Callable[[str], object] = lambda _message: None) -> Store:
    """Return the store. It connects, and creates or upgrades its tables, at first use."""
    return Store(Database(settings.store or settings.state / SQLITE_FILE, on_replaced), settings)


def open_model_repository(settings: Settings) -> ModelRepository:
    return open_store(settings).models if settings.store else DirectoryModelRepository(settings.state / "models")
