"""The interface of every learner, for `train` and `evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from filterd.mail.message import Message
from filterd.model.scorers.protocol import Parameters
from filterd.training.examples import Example

FOLD_COUNT = 5
_RUNS_PER_FOLD = 10
_MIN_RUN_LENGTH = 15


@dataclass(frozen=True)
class FitResult:
    parameters: Parameters
    held_out: NDArray[np.float64]  # each example's confidence from a model that was trained without its fold

    def apply_threshold(self, tag_threshold: float) -> FitResult:
        """Return the final result, for a model whose scores depend on the threshold that was chosen from `held_out`."""
        return self


class Learner(Protocol):
    """Picklable, and deterministic."""

    def extract_row(self, message: Message, is_spam: bool) -> Any:
        """All that `fit` needs of a message: it becomes the example's `row`."""

    def fit(self, examples: Sequence[Example]) -> FitResult:
        """`examples` are in order of arrival."""


def assign_folds(labels: NDArray[np.bool_], count: int = FOLD_COUNT) -> NDArray[np.intp]:
    """Split each class into runs of consecutive examples, and assign the runs to folds round-robin.

    A run keeps a campaign's copies together. Several runs per fold keep a season's regular senders from being held
    out all at once, which would make the model look less sure of them than it is.
    """
    folds = np.zeros(len(labels), np.intp)
    for members in (np.flatnonzero(labels), np.flatnonzero(~labels)):
        runs = count * min(max(len(members) // (count * _MIN_RUN_LENGTH), 1), _RUNS_PER_FOLD)
        folds[members] = np.arange(len(members)) * runs // max(len(members), 1) % count
    return folds
