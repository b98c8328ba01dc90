"""The SVM solver's inner loops. `scales` has one factor for each view, and a bucket's view is `bucket >> bits`."""

from typing import Any

import cython
from cython import Py_ssize_t


def count_buckets(buckets: Any, counts: Any) -> None:
    for position in range(len(buckets)):
        counts[buckets[position]] += 1


def sum_squared_idf(buckets: Any, squared_idf: Any, sums: Any, bits: cython.int) -> None:
    """Add to `sums`, which has one item for each view."""
    for position in range(len(buckets)):
        bucket: Py_ssize_t = buckets[position]
        sums[bucket >> bits] += squared_idf[bucket]


def sum_weights(buckets: Any, weights: Any, scales: Any, bits: cython.int) -> float:
    total: cython.double = 0.0
    for position in range(len(buckets)):
        bucket: Py_ssize_t = buckets[position]
        total += weights[bucket] * scales[bucket >> bits]
    return total


def add_to_weights(buckets: Any, weights: Any, squared_idf: Any, scales: Any, step: float, bits: cython.int) -> None:
    for position in range(len(buckets)):
        bucket: Py_ssize_t = buckets[position]
        weights[bucket] += step * scales[bucket >> bits] * squared_idf[bucket]
