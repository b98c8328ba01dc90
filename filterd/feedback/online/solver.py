"""A linear SVM over the views, fitted by dual coordinate descent (Hsieh et al., 2008)."""

import math
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from filterd.features.buckets import HASH_BITS, Buckets
from filterd.features.views import VIEWS
from filterd.feedback.online.kernels import add_to_weights, count_buckets, sum_squared_idf, sum_weights

NORM_FLOOR = 300.0  # added to a view's squared norm, so that a nearly empty view has little effect
_BUCKET_COUNT = len(VIEWS) << HASH_BITS
_MIN_STEP = 0.01


@dataclass(slots=True)
class _Row:
    buckets: memoryview
    view_scales: array[float]  # with the label's sign
    squared_norm: float
    target: float
    max_alpha: float
    alpha: float = 0.0


class LinearSvm:
    """Features are IDF-weighted buckets. Each view has the same norm, and a whole message has a norm of about one.

    An example's dual coefficient, alpha, is about the score that it adds to a copy of itself. `max_alpha` therefore
    bounds what a wrong label can do.
    """

    def __init__(self, documents: Sequence[Buckets]) -> None:
        """`documents` give the inverse document frequencies."""
        counts = np.ones(_BUCKET_COUNT, np.float32)
        for buckets in documents:
            count_buckets(buckets.data, counts.data)
        idf = np.log(np.float32(len(documents) + 1) / counts) + 1
        self.squared_idf = (idf * idf).round().clip(1, 255).astype(np.uint8)
        self._weights = np.zeros(_BUCKET_COUNT, np.float32)  # each already multiplied by its bucket's IDF
        self._rows: list[_Row] = []

    def __len__(self) -> int:
        return len(self._rows)

    def get_view_weights(self) -> NDArray[np.float32]:
        """One row per view. A view's margin is its weight sum over the root of its squared IDFs plus NORM_FLOOR."""
        weights: NDArray[np.float32] = self._weights * np.float32(len(VIEWS) ** -0.5)
        return weights.reshape(len(VIEWS), -1)

    def add_example(self, buckets: Buckets, is_spam: bool, target: float, max_alpha: float) -> int:
        """Ask for an output of at least `target` on the label's side of zero. Return the example's index."""
        self._rows.append(self._build_row(buckets, is_spam, target, max_alpha))
        return len(self._rows) - 1

    def compute_output(self, buckets: Buckets) -> float:
        return self._compute_margin(self._build_row(buckets, True, 0.0, 0.0))

    def remove_example(self, index: int) -> None:
        """Subtract the example's contribution. Its index stays in use."""
        row = self._rows[index]
        self._set_alpha(row, 0.0)
        row.max_alpha = 0.0

    def optimize_examples(self, indexes: Iterable[int]) -> None:
        for index in indexes:
            row = self._rows[index]
            alpha = row.alpha + (row.target - self._compute_margin(row)) / row.squared_norm
            alpha = min(max(alpha, 0.0), row.max_alpha)
            if abs(alpha - row.alpha) > _MIN_STEP:
                self._set_alpha(row, alpha)

    def limit_joint_effect(self, indexes: Sequence[int], max_effect: float) -> None:
        """Lower `max_alpha` so that these examples together add about `max_effect` to the score of one of them.

        Call it before any optimization, while the weights are zero.
        """
        rows = [self._rows[index] for index in indexes]
        for row in rows:
            self._set_alpha(row, 1.0)
        mean_effect = sum(map(self._compute_margin, rows)) / len(rows)
        for row in rows:
            self._weights[np.asarray(row.buckets)] = row.alpha = 0.0
            row.max_alpha = max_effect / max(mean_effect, 1.0)

    def estimate_held_out_margin(self, index: int) -> float:
        """The output on the label's side without the example's own contribution, as in leave-one-out validation."""
        row = self._rows[index]
        return self._compute_margin(row) - row.alpha * row.squared_norm

    def _build_row(self, buckets: Buckets, is_spam: bool, target: float, max_alpha: float) -> _Row:
        idf_sums = array("d", [0.0] * len(VIEWS))
        sum_squared_idf(buckets.data, self.squared_idf.data, idf_sums, HASH_BITS)
        scales = [(1 if is_spam else -1) / math.sqrt(len(VIEWS) * (total + NORM_FLOOR)) for total in idf_sums]
        squared_norm = sum([total * scale * scale for total, scale in zip(idf_sums, scales, strict=True)])
        return _Row(buckets.data, array("d", scales), squared_norm, target, max_alpha)

    def _compute_margin(self, row: _Row) -> float:
        return sum_weights(row.buckets, self._weights.data, row.view_scales, HASH_BITS)

    def _set_alpha(self, row: _Row, alpha: float) -> None:
        step, row.alpha = alpha - row.alpha, alpha
        add_to_weights(row.buckets, self._weights.data, self.squared_idf.data, row.view_scales, step, HASH_BITS)
