"""Stored mail as input."""
