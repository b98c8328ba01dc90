"""Connections, transactions and file handling, for SQLite and PostgreSQL."""

from filterd.store.database.connection import Database

__all__ = ["Database"]
