"""Held mail."""

from filterd.store.quarantine.repository import Quarantine

__all__ = ["Quarantine"]
