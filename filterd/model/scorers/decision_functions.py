"""The papers' decision functions, from plain arrays. Each is a baseline plus a contribution per feature."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from filterd.model.scorers.trees import TreeEnsemble

Arrays = Mapping[str, NDArray[Any]]
Row = NDArray[np.float32]
Contributions = NDArray[np.float64]


class DecisionFunction(Protocol):
    baseline: float

    def compute_contributions(self, row: Row) -> Contributions: ...


class Linear:
    def __init__(self, arrays: Arrays, feature_count: int) -> None:
        self._weights = arrays["weights"].astype(np.float64).reshape(feature_count)
        self.baseline = float(arrays["bias"].item())

    def compute_contributions(self, row: Row) -> Contributions:
        return self._weights * row


class Stumps:
    """One-predicate rules: each adds its `weights` entry when its `feature` is above its `threshold`."""

    def __init__(self, arrays: Arrays, feature_count: int) -> None:
        self._feature, self._width = arrays["feature"].astype(np.intp), feature_count
        self._threshold, self._weights = (arrays[name].reshape(len(self._feature)) for name in ("threshold", "weights"))
        self.baseline = float(arrays["bias"].item())

    def compute_contributions(self, row: Row) -> Contributions:
        is_above = row[self._feature] > self._threshold
        return np.bincount(self._feature, self._weights * is_above, self._width).astype(np.float64)


class Gaussian:
    """An SVM with the kernel exp(-gamma |x - s|²). The baseline is its output for a row of zeros."""

    def __init__(self, arrays: Arrays, feature_count: int) -> None:
        self._gamma = float(arrays["gamma"].item())
        if self._gamma <= 0:
            raise ValueError("its kernel's gamma is not positive")
        # One row per feature, so that only the message's nonzero features are read.
        self._vectors = np.ascontiguousarray(arrays["vectors"].reshape(-1, feature_count).T, np.float32)
        self._at_zero = -self._gamma * np.square(self._vectors).sum(axis=0, dtype=np.float64)
        self._weights = arrays["weights"].reshape(len(self._at_zero))
        self._kernel_at_zero = np.exp(self._at_zero)
        self.baseline = float(arrays["bias"].item() + self._weights @ self._kernel_at_zero)

    def compute_contributions(self, row: Row) -> Contributions:
        """Each kernel's change from zero is shared out as the features share the change in its exponent."""
        present = row.nonzero()[0]
        values, vectors = row[present], self._vectors[present]
        change = self._gamma * (2 * values @ vectors - values @ values).astype(np.float64)
        slopes = self._kernel_at_zero.copy()  # the limit where the exponent hardly moves
        np.divide(np.exp(self._at_zero + change) - self._kernel_at_zero, change, out=slopes, where=abs(change) > 1e-9)
        slopes *= self._weights * self._gamma
        contributions = np.zeros(len(row))
        contributions[present] = values * (2 * (vectors @ slopes.astype(np.float32)) - values * slopes.sum())
        return contributions


DECISION_FUNCTIONS: dict[str, Callable[[Arrays, int], DecisionFunction]] = {
    "linear": Linear,
    "stumps": Stumps,
    "gaussian": Gaussian,
    "trees": TreeEnsemble,
}
