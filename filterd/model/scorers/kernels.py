"""The loops of the second layer, compiled by Cython. Arguments without a type are one-dimensional memoryviews."""

from array import array
from collections.abc import Mapping, Sequence
from typing import Any

import cython
from cython import Py_ssize_t

if not cython.compiled:
    from math import log1p


def fill_indicator_row(row: Any, indicators: Mapping[str, float], indices: Mapping[str, int]) -> None:
    """Set `row[indices[name]]` to log(1 + value) for each indicator that has an index."""
    for name, value in indicators.items():
        if value and (found := indices.get(name)) is not None:
            index: Py_ssize_t = found
            row[index] = log1p(value)


class TreeNodes:
    """`TreeEnsemble` describes and validates the arrays."""

    def __init__(self, roots: Any, left: Any, feature: Any, threshold: Any, value: Any) -> None:
        self._roots, self._left, self._feature, self._threshold, self._value = roots, left, feature, threshold, value

    def add_contributions(self, contributions: Any, row: Any) -> None:
        """Add to each feature's contribution the change in the node value at every split on it."""
        for tree in range(len(self._roots)):
            node: Py_ssize_t = self._roots[tree]
            while self._left[node] != node:
                feature: Py_ssize_t = self._feature[node]
                child: Py_ssize_t = self._left[node] + (row[feature] > self._threshold[node])
                contributions[feature] += self._value[child] - self._value[node]
                node = child


class SecondLayer:
    """A linear blend plus trees. The inputs are the views' margins, then the indicators at their `indices`."""

    def __init__(self, intercepts: Any, center: Any, blend: Any, indices: Mapping[str, int], trees: TreeNodes) -> None:
        self._intercepts, self._center, self._blend = intercepts, center, blend
        self._indices, self._trees = indices, trees

    def compute_contributions(self, margins: Sequence[float], indicators: Mapping[str, float]) -> Any:
        """What each input adds to the confidence."""
        input_count = len(self._blend)
        cells = memoryview(array("d", bytes(2 * 8 * input_count)))
        row, contributions = cells[:input_count], cells[input_count:]
        for index in range(len(margins)):
            margin: cython.double = margins[index]
            row[index] = self._intercepts[index] + margin
        fill_indicator_row(row, indicators, self._indices)
        self._trees.add_contributions(contributions, row)
        for index in range(input_count):
            contributions[index] += (row[index] - self._center[index]) * self._blend[index]
        return contributions

    def score_inputs(
        self, margins: Sequence[float], indicators: Mapping[str, float], count: Py_ssize_t
    ) -> tuple[float, list[tuple[int, float]]]:
        """The sum of the contributions, and the index and value of up to `count` of them, largest magnitude first."""
        values = self.compute_contributions(margins, indicators)
        total: cython.double = 0
        for index in range(len(values)):
            total += values[index]
        largest = []
        for _ in range(count):
            best_index: Py_ssize_t = -1
            magnitude: cython.double = 0
            for index in range(len(values)):
                if abs(values[index]) > magnitude:
                    best_index, magnitude = index, abs(values[index])
            if best_index >= 0:
                largest.append((best_index, values[best_index]))
                values[best_index] = 0
        return total, largest
