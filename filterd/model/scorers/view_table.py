"""Linear models over consecutive views, quantized into one table."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from filterd.features.buckets import HASH_BITS, Buckets
from filterd.features.ngrams import WHOLE_WORDS, BucketTable, hash_ngrams
from filterd.features.views import VIEWS

type ViewSums = list[tuple[int, int, int]]  # each view's sum of weight levels, sum of squared IDFs and bucket count

MAX_WEIGHT = 127
_BUCKET_COUNT = 1 << HASH_BITS


def quantize_weights(weights: NDArray[Any], squared_idf: NDArray[np.uint8]) -> dict[str, NDArray[Any]]:
    """Return the arrays `table` and `steps` for `weights` and `squared_idf`, which have one row per view.

    A bucket's two bytes are adjacent, so that one cache miss fetches both.
    """
    steps = np.maximum(np.abs(weights).max(axis=1), 1e-9) / MAX_WEIGHT
    levels = (weights / steps[:, None]).round().astype(np.int8)
    return {"table": np.stack((levels.view(np.uint8), squared_idf), axis=-1), "steps": steps}


class ViewTable:
    """A view's margin is its weight sum over its L2 norm. `norm_floor` keeps a nearly empty view near zero."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]], first_view: int, norm_floor: float) -> None:
        self._table = np.ascontiguousarray(arrays["table"])
        self._steps: list[float] = arrays["steps"].tolist()
        self._norm_floor = norm_floor
        self.views = VIEWS[first_view : first_view + len(self._steps)]
        if self._table.dtype != np.uint8 or self._table.shape != (len(self.views), _BUCKET_COUNT, 2):
            raise ValueError("its weights do not fit its views")
        self._weights = self._table.view(np.int8)[..., 0]
        self._bucket_table = BucketTable(self._table, HASH_BITS, first_view)

    def sum_views(self, buckets: Buckets) -> ViewSums:
        return self._bucket_table.sum_buckets(buckets.data)

    def compute_margins(self, sums: ViewSums) -> list[float]:
        return [self.compute_margin(index, weight_sum, idf_sum) for index, (weight_sum, idf_sum, _) in enumerate(sums)]

    def compute_margin(self, view_index: int, weight_sum: int, idf_sum: int) -> float:
        return weight_sum * self._steps[view_index] / math.sqrt(idf_sum + self._norm_floor)

    def look_up_tokens(self, view_index: int, text: bytes) -> tuple[NDArray[np.int8], NDArray[np.uint8]]:
        """Return the weight level and squared IDF of each word or n-gram in `text`, which the view has extracted."""
        rows = self._table[view_index].take(hash_ngrams(text, self.views[view_index].gram) >> 32 - HASH_BITS, axis=0)
        return rows.view(np.int8)[:, 0], rows[:, 1]

    def split_margin(self, view_index: int, source: bytes, idf_sum: int) -> dict[str, float]:
        """Attribute a view's margin to words. An n-gram belongs to the word that contains its middle."""
        view = self.views[view_index]
        text = view.extract_text(source)
        buckets = hash_ngrams(text, view.gram) >> 32 - HASH_BITS
        _, inverse, counts = np.unique(buckets, return_inverse=True, return_counts=True)
        scale = self.compute_margin(view_index, 1, idf_sum)
        weights = self._weights[view_index][buckets] * scale / counts[inverse]
        if view.gram != WHOLE_WORDS:
            word_indices = np.cumsum(np.frombuffer(text + b"." * view.gram, np.uint8) == ord(" "))
            middles = word_indices[view.gram // 2 - 1 :][: len(buckets)]
            weights = np.bincount(middles, weights, text.count(b" ") + 1).astype(np.float64)
            text = source[: view.length]  # the same words, as they were written
        totals: defaultdict[str, float] = defaultdict(float)
        for word, weight in zip(text.split(b" "), weights.tolist(), strict=True):
            if word:
                totals[word.decode(errors="replace")] += weight
        return totals
