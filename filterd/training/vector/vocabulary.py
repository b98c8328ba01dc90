"""Choosing the words and the scale of the feature vector, from training mail alone."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from filterd.features.indicators import Indicators
from filterd.features.vectorizer import count_words, is_word, scale_counts
from filterd.mail.message import Message


class Counts(NamedTuple):
    """What is kept of a message, packed, since all training mail is in memory at once."""

    indicators: Indicators
    words: bytes  # the distinct ones, between spaces
    occurrences: NDArray[np.uint16]

    @classmethod
    def from_message(cls, message: Message, indicators: Indicators) -> Counts:
        counts = count_words(message)
        present = {name: value for name, value in indicators.items() if value}
        return cls(present, b" ".join(counts), np.fromiter(counts.values(), np.uint16, len(counts)))


@dataclass(frozen=True)
class Vectors:
    indicators: list[str]
    words: list[str]
    scales: NDArray[np.float32]
    rows: NDArray[np.float32]  # of all messages, whether or not they took part in the choice


class Corpus:
    def __init__(self, messages: Sequence[Counts], labels: NDArray[np.bool_]) -> None:
        self._labels = labels
        self._names, self._indicators = _build_sparse_table(
            (message.indicators for message in messages), [list(message.indicators.values()) for message in messages]
        )
        self._words, self._counts = _build_sparse_table(
            (message.words.split() for message in messages), [message.occurrences for message in messages]
        )

    def build_vectors(self, training: NDArray[np.bool_], word_count: int, differential: bool) -> Vectors:
        words = self._select_words(training, word_count, differential)
        seen = np.flatnonzero(self._indicators.T @ training)
        counts = scipy.sparse.hstack((self._indicators[:, seen], self._counts[:, words])).toarray()
        # As LIBSVM's guide asks, every feature runs from 0 to 1.
        maxima = np.log1p(counts[training].max(axis=0, initial=1))
        scales = (1 / maxima).astype(np.float32)
        return Vectors(
            [self._names[index] for index in seen],
            [self._words[index].decode() for index in words],
            scales,
            scale_counts(counts, scales),
        )

    def _select_words(self, training: NDArray[np.bool_], word_count: int, differential: bool) -> list[int]:
        """A word's frequency is the share of messages that have it, so that no class wins by being larger or longer."""
        present = self._counts.sign().T
        spam, ham = (present @ (training & members).astype(np.float64) for members in (self._labels, ~self._labels))
        relevance = spam + ham
        if differential:
            relevance = np.abs(spam / (training & self._labels).sum() - ham / (training & ~self._labels).sum())
        chosen: list[int] = []
        for index in np.argsort(-relevance, kind="stable"):
            if len(chosen) == word_count or not relevance[index]:
                break
            if is_word(self._words[index]):
                chosen.append(int(index))
        return chosen


def _build_sparse_table(keys: Iterable[Iterable[Any]], values: Sequence[Any]) -> tuple[list[Any], Any]:
    """The distinct keys in sorted order, and a sparse matrix with a column for each and a row for each message."""
    numbers: defaultdict[Any, int] = defaultdict(count().__next__)
    columns = np.concatenate([np.fromiter(map(numbers.__getitem__, row), np.int32) for row in keys])
    starts = np.cumsum([0, *map(len, values)])
    data = np.concatenate(values, dtype=np.float32)
    names = sorted(numbers)
    positions = np.argsort([numbers[name] for name in names]).astype(np.int32)
    return names, scipy.sparse.csr_array((data, positions[columns], starts), (len(values), len(names)))
