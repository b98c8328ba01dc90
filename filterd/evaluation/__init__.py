"""Measuring accuracy on labelled mail, and reporting it."""
