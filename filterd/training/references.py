"""Chooses the training messages that a model file keeps, as hashes, for the online learner."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from filterd.model.references import MessageFeatures, ReferenceExample
from filterd.training.examples import FOLDER, Example
from filterd.training.stack.padding import Row

_MAX_PER_CLASS = 300


def select_references(examples: Sequence[Example], margins: NDArray[np.float64]) -> list[ReferenceExample]:
    """`margins` are held-out confidences over the tag threshold. Only the default algorithm's rows have the views.

    Half of each class are the messages nearest to the other class, and the rest are spread evenly.
    """
    references = []
    for is_spam in (False, True):
        indexes = [
            index
            for index, example in enumerate(examples)
            if example.is_spam == is_spam
            and example.trusted
            and example.rank <= FOLDER
            and isinstance(example.row, Row)
        ]
        indexes.sort(key=lambda index: margins[index] if is_spam else -margins[index])
        if len(indexes) > _MAX_PER_CLASS:
            half = _MAX_PER_CLASS // 2
            indexes[half:] = [indexes[position] for position in np.linspace(half, len(indexes) - 1, half, dtype=int)]
        references += [
            ReferenceExample(MessageFeatures(examples[index].row.hash_views(), float(margins[index])), is_spam)
            for index in indexes
        ]
    return references
