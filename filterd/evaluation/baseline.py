"""The baseline of a replay: online logistic regression on byte 4-grams, as Waterloo entered it in TREC 2007."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

_PREFIX_BYTES = 3500
_LEARNING_RATE = 0.002
_BUCKET_COUNT = 4_000_037  # a prime


class OnlineLogisticRegression:
    def __init__(self) -> None:
        self._weights = np.zeros(_BUCKET_COUNT, np.float32)

    def score_and_learn(self, raw: bytes, is_spam: bool) -> float:
        """Return the log-odds of spam from before the message was learnt."""
        buckets = _hash_four_grams(raw[:_PREFIX_BYTES].ljust(4))
        log_odds = float(self._weights[buckets].sum())
        self._weights[buckets] += _LEARNING_RATE * (is_spam - expit(log_odds))
        return log_odds


def _hash_four_grams(data: bytes) -> NDArray[np.uint32]:
    return np.unique(np.ndarray(len(data) - 3, "<u4", data, 0, (1,)) % np.uint32(_BUCKET_COUNT))
