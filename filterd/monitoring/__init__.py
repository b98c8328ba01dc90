"""The log, and the counters and status that processes share."""
