"""Training of the algorithms that use a word-count vector."""
