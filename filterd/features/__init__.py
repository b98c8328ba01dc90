"""A decoded message to numbers: deterministic, and the same code in training and serving."""

# Raise this when a change to decoding or features moves the numbers that a trained model sees.
# Adding an indicator needs no new version, since a model names the ones that it uses.
FEATURE_VERSION = 2
# Models of these versions keep at least 99% of their verdicts on the current features, so they may still quarantine.
COMPATIBLE_FEATURE_VERSIONS = frozenset({1, FEATURE_VERSION})
