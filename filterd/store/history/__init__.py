"""The history of verdicts."""

from filterd.store.history.repository import History

__all__ = ["History"]
