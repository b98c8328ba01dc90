"""Confidence-rated AdaBoost over one-predicate rules (Schapire and Singer, as Akehurst et al. apply it)."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from filterd.model.scorers.decision_functions import Arrays

MAX_THRESHOLDS = 15  # for each feature


def compute_thresholds(column: NDArray[np.float32]) -> NDArray[np.float32]:
    """Zero, which asks whether the feature is there at all, and quantiles of its other values."""
    present = column[column > 0]
    shares = np.arange(1, MAX_THRESHOLDS) / MAX_THRESHOLDS
    cuts = np.quantile(present, shares, method="lower") if len(present) else present
    return np.unique(np.append(cuts, np.float32(0)))


@dataclass(frozen=True)
class Boosting:
    rounds: int

    decision_function = "stumps"
    link = "margin"

    def fit(self, rows: NDArray[np.float32], labels: NDArray[np.bool_], weights: NDArray[np.float64]) -> Arrays:
        thresholds = np.full((rows.shape[1], MAX_THRESHOLDS), np.inf, np.float32)
        exceeded = np.zeros(rows.T.shape, np.uint8)  # how many of a feature's thresholds lie below each value
        for feature, column in enumerate(np.ascontiguousarray(rows.T)):
            cuts = compute_thresholds(column)
            thresholds[feature, : len(cuts)] = cuts
            exceeded[feature] = cuts.searchsorted(column)
        # One sparse product gives the weight of each class between any two neighbouring thresholds.
        features, messages = exceeded.nonzero()
        cells = (labels[messages] * len(thresholds) + features) * MAX_THRESHOLDS + exceeded[features, messages] - 1
        bin_matrix = scipy.sparse.csr_array(
            (np.ones(len(cells)), (cells, messages)), (2 * thresholds.size, len(labels))
        )

        signs = np.where(labels, 1.0, -1.0)
        smoothing = 1 / len(labels)  # keeps a rule that is never wrong from getting an infinite weight
        chosen, steps, bias = [], [], 0.0
        for _ in range(self.rounds):
            weights = weights / weights.sum()
            between = (bin_matrix @ weights).reshape(2, *thresholds.shape)
            above = between[..., ::-1].cumsum(axis=-1)[..., ::-1].reshape(2, -1)
            below = np.maximum(np.bincount(labels, weights, 2)[:, None] - above, 0)
            # Half the normalising factor Z, whose product over the rounds bounds the training error.
            best = int((np.sqrt(above.prod(axis=0)) + np.sqrt(below.prod(axis=0))).argmin())
            true_output, false_output = (
                0.5 * np.log((spam + smoothing) / (ham + smoothing)) for ham, spam in (above[:, best], below[:, best])
            )
            feature, rank = divmod(best, MAX_THRESHOLDS)
            weights = weights * np.exp(-signs * np.where(exceeded[feature] > rank, true_output, false_output))
            chosen.append(best)
            steps.append(true_output - false_output)
            bias += false_output
        return {
            "feature": np.array(chosen) // MAX_THRESHOLDS,
            "threshold": thresholds.ravel()[chosen],
            "weights": np.array(steps),
            "bias": np.array(bias),
        }
