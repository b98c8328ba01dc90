"""The one route of a message: parse, collect signals, score, decide, dispatch, record."""
