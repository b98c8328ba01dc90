"""Fitting the starter model, which must hold on kinds of mail that no public corpus has."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from filterd.features.buckets import HASH_BITS, find_view_bounds, hash_views
from filterd.features.views import OPENING_VIEW, TEXT, WORDS_VIEW, build_view_sources
from filterd.mail.message import Message
from filterd.model.file_format import ModelMetadata, TrainingSummary
from filterd.model.scan import SPAM_SCORE
from filterd.model.scorers.protocol import Parameters
from filterd.model.scorers.starter import TEXT_NORM_FLOOR
from filterd.model.scorers.view_table import quantize_weights
from filterd.training.starter_weights import DECAY, GROUPS

BUDGET = 0.01
_BIAS = -4.0  # the log-odds of a message with no points
_TEXT_WEIGHT = 1.0  # points per unit of the text model's log-odds
_TEXT_RANGE = (-1.5, 3.0)
_L2_PENALTY = 1e-4
# An n-gram that only one or two sources have identifies the source, not the class.
_MIN_SOURCES_PER_BUCKET = 3
_SOURCE_SIZE_EXPONENT = 0.35  # a source's weight grows with its size to this power
_VIEW_COUNT = WORDS_VIEW + 1 - OPENING_VIEW
# Collectors rewrite URLs and addresses, and converters insert them.
_URL_OR_ADDRESS = re.compile(rb"://|www\.|@")


class Source(NamedTuple):
    """Mail of one class from one origin."""

    name: str
    is_spam: bool
    rows: scipy.sparse.csr_array  # from `vectorize_texts`
    weight: float = 1.0


def vectorize_texts(messages: Sequence[Message]) -> scipy.sparse.csr_array:
    """Return the text model's input, with one row per message."""
    columns, values = [], []
    for message in messages:
        sources = list(build_view_sources(message))
        sources[TEXT] = b" ".join(word for word in sources[TEXT].split() if not _URL_OR_ADDRESS.search(word))
        buckets = hash_views(sources)
        bounds = find_view_bounds(buckets)[OPENING_VIEW : WORDS_VIEW + 2]
        counts = np.diff(bounds)
        columns.append(buckets[bounds[0] : bounds[-1]] - np.uint32(OPENING_VIEW << HASH_BITS))
        values.append(np.repeat((counts + TEXT_NORM_FLOOR) ** -0.5, counts))
    row_starts = np.cumsum([0, *map(len, columns)], dtype=np.int32)
    return scipy.sparse.csr_array(
        (np.concatenate(values), np.concatenate(columns).view(np.int32), row_starts),
        (len(messages), _VIEW_COUNT << HASH_BITS),
    )


def fit_starter(sources: Sequence[Source]) -> tuple[ModelMetadata, Parameters]:
    weights = _TEXT_WEIGHT * _fit_text_weights(sources).reshape(_VIEW_COUNT, -1)
    arrays = quantize_weights(weights, np.ones(weights.shape, np.uint8))
    arrays["steps"] = arrays["steps"].round(6)
    ham_count, spam_count = (sum(s.rows.shape[0] for s in sources if s.is_spam == label) for label in (False, True))
    metadata = ModelMetadata(
        algorithm="signs",
        starter=True,
        tag_threshold=_BIAS + SPAM_SCORE,
        quarantine_threshold=None,
        training=TrainingSummary(ham=ham_count, spam=spam_count, budget=BUDGET),
    )
    settings = {
        "groups": GROUPS,
        "decay": DECAY,
        "bias": _BIAS,
        "required_points": SPAM_SCORE,
        "text_range": _TEXT_RANGE,
    }
    return metadata, Parameters("starter", settings, arrays)


def _fit_text_weights(sources: Sequence[Source]) -> NDArray[np.float64]:
    """Fit a logistic regression with balanced classes and no intercept, so that unknown text scores zero."""
    sizes = np.array([source.rows.shape[0] for source in sources])
    labels = np.repeat([source.is_spam for source in sources], sizes)
    sample_weights = np.repeat([source.weight for source in sources] * sizes ** (_SOURCE_SIZE_EXPONENT - 1), sizes)
    sample_weights /= 2 * np.bincount(labels, sample_weights)[labels.astype(np.intp)]
    is_shared = np.sum([source.rows.sum(axis=0) > 0 for source in sources], axis=0) >= _MIN_SOURCES_PER_BUCKET
    rows = scipy.sparse.vstack([source.rows for source in sources], format="csr")[:, is_shared]
    regression = LogisticRegression(alpha=_L2_PENALTY, fit_intercept=False, solver="newton-cg", tol=1e-8)
    weights = np.zeros(len(is_shared))
    weights[is_shared] = regression.fit(rows, labels, sample_weights).coef_[0]
    return weights
