"""Spam and ham reports, and the errors that they show."""

from filterd.store.reports.repository import Reports

__all__ = ["Reports"]
