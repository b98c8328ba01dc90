"""The supervisor and worker processes."""
