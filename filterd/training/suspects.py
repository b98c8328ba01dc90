"""Spam that lies in inboxes: finding it by its out-of-fold confidence, and fitting again without it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from filterd.training.examples import FOLDER, Example, get_labels
from filterd.training.label_noise import estimate_label_probabilities
from filterd.training.learner import FitResult, Learner

_MAX_REFITS = 2
# Learners tolerate this fraction of mislabelled ham, so less does not pay for another fit.
_TOLERATED_FRACTION = 0.003
_MIN_SUSPECT_COUNT = 2
_SUSPECT_WEIGHT = 0.001


def fit_without_suspects(examples: Sequence[Example], learner: Learner) -> tuple[list[Example], FitResult]:
    """Return the fit, and `examples` with the suspects marked. A suspect counts as unlabelled mail.

    Mislabelled spam also lowers the confidence of the spam that resembles it, so each fit reveals more of it.
    """
    marked, fit = list(examples), learner.fit(examples)
    excluded = np.zeros(len(examples), np.bool_)
    ham_count = np.count_nonzero(~get_labels(examples))
    for _ in range(_MAX_REFITS):
        suspects = find_suspects(examples, fit.held_out)
        if np.count_nonzero(suspects != excluded) < max(_TOLERATED_FRACTION * ham_count, _MIN_SUSPECT_COUNT):
            break
        excluded = suspects
        marked = [
            replace(example, weight=_SUSPECT_WEIGHT, trusted=False, is_suspect=True) if is_suspect else example
            for example, is_suspect in zip(examples, excluded.tolist(), strict=True)
        ]
        fit = learner.fit(marked)
    return marked, fit


def find_suspects(examples: Sequence[Example], confidences: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Mark the unreported ham that is more probably spam. Read and unread mail each get their own noise rate."""
    labels, ranks = get_labels(examples), np.array([example.rank for example in examples])
    suspects = np.zeros(len(examples), np.bool_)
    for group in (~labels & (ranks == FOLDER), ~labels & (ranks < FOLDER)):
        if group.any():
            rows = group | labels
            suspects[group] = estimate_label_probabilities(confidences[rows], labels[rows])[group[rows]] < 0.5
    return suspects
