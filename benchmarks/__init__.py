"""Measurements of speed and accuracy on real mail. Run one as `python -m benchmarks.NAME CORPORA_DIR`."""
