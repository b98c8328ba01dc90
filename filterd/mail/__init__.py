"""Bytes to what the reader sees."""
