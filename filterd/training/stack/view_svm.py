"""The first layer of the default model: one view's linear SVM, and its margins for mail that it has not seen."""

import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from filterd.features.buckets import HASH_BITS
from filterd.features.ngrams import Hashes, hash_ngrams, sort_unique
from filterd.features.views import View
from filterd.model.scorers.stack import NORM_FLOOR
from filterd.training.stack.blend import Floats, LinearModel

COST = 5.0
PASSES = 6  # more take longer, and were no more accurate
# An SVM depends only on the messages near or across its boundary. Past this many, a trial run finds those.
WORKING_SET = 16_000
_IDF_SAMPLE_SIZE = 25_000
_BATCH_SIZE = 500

Indices = NDArray[np.intp]


class TrainingTargets(NamedTuple):
    """An entry for each text. One with no weight is scored and not learnt from."""

    labels: NDArray[np.bool_]
    weights: Floats
    folds: Indices

    def select_rows(self, rows: Indices | slice) -> TrainingTargets:
        return TrainingTargets(self.labels[rows], self.weights[rows], self.folds[rows])


class ViewFit(NamedTuple):
    weights: Floats  # each already times its bucket's IDF
    squared_idf: NDArray[np.uint8]
    intercept: float
    held_out: Floats
    mean_squared_idf: Floats  # of each original text, as if it had not been in the training mail
    max_squared_idf: float  # that of a bucket which no training text has


def hash_buckets(view: View, text: bytes) -> Hashes:
    """The distinct buckets of the n-grams of `text`, sorted."""
    return sort_unique(hash_ngrams(view.extract_text(text), view.gram) >> np.uint32(32 - HASH_BITS))


class _ViewVectorizer:
    """Each text as its distinct buckets, weighted by IDF and scaled to unit length.

    The buckets take more memory than the texts and little time to find, so they are not kept.
    """

    def __init__(self, view: View, texts: Sequence[bytes | Hashes], originals: int) -> None:
        self._view, self._texts = view, texts
        counts = np.ones(1 << HASH_BITS, np.int32)
        sample = range(0, originals, originals // _IDF_SAMPLE_SIZE + 1)
        for row in sample:
            counts[self._get_buckets(row)] += 1
        self._counts, self._sample_size = counts, len(sample)
        self.squared_idf = self.compute_squared_idf(counts)
        self.idf_weights = np.sqrt(self.squared_idf, dtype=np.float64)

    def compute_squared_idf(self, counts: NDArray[np.integer]) -> NDArray[np.uint8]:
        """Rounded here, so that training sees the same numbers that the model file stores."""
        squared_idf: NDArray[np.uint8] = (
            ((np.log((self._sample_size + 1) / counts) + 1) ** 2).round().clip(1, 255).astype(np.uint8)
        )
        return squared_idf

    def compute_mean_squared_idf(self, row_count: int) -> Floats:
        """Leave-one-out: each text's own occurrence is subtracted from the document frequencies."""
        squared_idf = self.compute_squared_idf(np.maximum(self._counts - 1, 1))
        row_buckets = map(self._get_buckets, range(row_count))
        return np.array([squared_idf.take(buckets).sum() / len(buckets) for buckets in row_buckets])

    def _get_buckets(self, row: int) -> Hashes:
        text = self._texts[row]
        return hash_buckets(self._view, text) if isinstance(text, bytes) else text

    def build_matrix(self, rows: Indices) -> csr_matrix:
        buckets = list(map(self._get_buckets, rows.tolist()))
        starts = np.cumsum([0, *map(len, buckets)], dtype=np.int32)
        columns = np.concatenate(buckets).view(np.int32)
        del buckets
        values = self.idf_weights[columns]
        for start, end in pairwise(starts.tolist()):
            vector = values[start:end]
            vector *= (vector @ vector + NORM_FLOOR) ** -0.5
        return csr_matrix((values, columns, starts), (len(rows), 1 << HASH_BITS))

    def compute_margins(self, linear_model: LinearModel, rows: Indices) -> Floats:
        batches = (rows[start : start + _BATCH_SIZE] for start in range(0, len(rows), _BATCH_SIZE))
        return (
            np.concatenate([np.zeros(0), *(self.build_matrix(batch) @ linear_model.weights for batch in batches)])
            + linear_model.bias
        )


def fit_view(view: View, texts: Sequence[bytes | Hashes], targets: TrainingTargets, originals: int) -> ViewFit:
    """The first `originals` texts are real mail, and the rest are altered copies."""
    vectors = _ViewVectorizer(view, texts, originals)
    rows = _select_working_set(vectors, targets)
    matrix, (labels, weights, folds) = vectors.build_matrix(rows), targets.select_rows(rows)
    held_out = np.zeros(len(texts))
    for fold in np.unique(targets.folds):
        linear_model = _fit_svm(matrix, labels, weights * (folds != fold))
        held_out[rows[folds == fold]] = (matrix @ linear_model.weights)[folds == fold] + linear_model.bias
        others = np.setdiff1d(np.flatnonzero(targets.folds == fold), rows)
        held_out[others] = vectors.compute_margins(linear_model, others)
    linear_model = _fit_svm(matrix, labels, weights)
    bucket_weights = linear_model.weights * vectors.idf_weights
    mean_squared_idf = vectors.compute_mean_squared_idf(originals)
    max_squared_idf = float(vectors.compute_squared_idf(np.ones(1, np.int32))[0])
    return ViewFit(bucket_weights, vectors.squared_idf, linear_model.bias, held_out, mean_squared_idf, max_squared_idf)


def _select_working_set(vectors: _ViewVectorizer, targets: TrainingTargets) -> Indices:
    rows = np.flatnonzero(targets.weights)
    if len(rows) <= WORKING_SET:
        return rows
    spam, ham = rows[targets.labels[rows]], rows[~targets.labels[rows]]
    sample = np.concatenate([members[:: len(members) // (WORKING_SET // 4) + 1] for members in (spam, ham)])
    sample_model = _fit_svm(vectors.build_matrix(sample), targets.labels[sample], targets.weights[sample])
    signed_margins = vectors.compute_margins(sample_model, rows) * np.where(targets.labels[rows], 1, -1)
    signed_margins[np.isin(rows, sample)] = -np.inf  # so that both classes stay, however easy one of them is
    return np.sort(rows[signed_margins.argsort(kind="stable")[:WORKING_SET]])


def _fit_svm(matrix: csr_matrix, labels: NDArray[np.bool_], weights: Floats) -> LinearModel:
    if len(set(labels[weights > 0].tolist())) < 2:
        return LinearModel(np.zeros(1 << HASH_BITS), 0.0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), config_context(assume_finite=True):
        svm = LinearSVC(C=COST, dual=True, max_iter=PASSES, intercept_scaling=0.2, random_state=0)
        svm.fit(matrix, labels, weights)
    return LinearModel(svm.coef_[0], float(svm.intercept_[0]))
