"""Retaining the features of spam between trainings, since mail servers expunge Junk folders after a few weeks.

Ham is not retained: users keep the mail that they want, and deleting a message from an inbox must withdraw its label.
"""

from collections.abc import Collection, Sequence
from compression import zstd
from typing import Any, NamedTuple

import msgspec
import numpy as np

from filterd.features import FEATURE_VERSION
from filterd.features.views import VIEWS
from filterd.store.training_examples import RetainedExample, TrainingExampleRepository
from filterd.training.algorithms import TrainingOptions
from filterd.training.examples import INDIRECT, Example
from filterd.training.stack.padding import Row
from filterd.training.stack.view_svm import hash_buckets
from filterd.training.vector.vocabulary import Counts

MAX_RETAINED_EXAMPLES = 5000
_FORMAT_PREFIX = f"{FEATURE_VERSION}/"
_NAME = "expunged spam"


class _PackedRow(NamedTuple):
    indicators: dict[str, float]
    arrays: list[bytes]


class SpamRetention:
    """The retained examples of one training run: those of its `sources`, in the row format of its algorithm."""

    def __init__(
        self, repository: TrainingExampleRepository, sources: Collection[str], algorithm: str, options: TrainingOptions
    ) -> None:
        self._repository = repository
        self._is_hashed = algorithm == "stack"
        self._format = _FORMAT_PREFIX + ("hashes" if self._is_hashed else "words" if options.words_only else "vector")
        self._sources = sources
        self._stored: dict[str, RetainedExample] = {}

    def load_examples(self) -> list[Example]:
        stored = self._repository.read_examples(self._format, self._sources)
        self._stored = {example.identity: example for example in stored}
        unpack_row = _unpack_hashes if self._is_hashed else _unpack_counts
        return [
            Example(
                _NAME,
                example.identity,
                example.arrival,
                True,
                example.weight,
                example.trusted,
                INDIRECT,
                unpack_row(msgspec.msgpack.decode(zstd.decompress(example.features), type=_PackedRow)),
                example.source,
            )
            for example in stored
        ]

    def save_examples(self, examples: Sequence[Example]) -> None:
        """Retain the newest spam among `examples`, which are in order of arrival, and nothing else."""
        spam = [example for example in examples if example.is_spam and example.source in self._sources]
        spam = spam[-MAX_RETAINED_EXAMPLES:]
        self._repository.write_examples(
            [self._pack_example(each) for each in spam if each.identity not in self._stored]
        )
        self._repository.delete_examples_except(self._format, {example.identity for example in spam}, _FORMAT_PREFIX)

    def _pack_example(self, example: Example) -> RetainedExample:
        row: Any = example.row
        arrays = _pack_hashes(row) if self._is_hashed else _pack_counts(row)
        indicators = {name: float(value) for name, value in row.indicators.items()}
        features = zstd.compress(msgspec.msgpack.encode(_PackedRow(indicators, arrays)))
        return RetainedExample(
            example.identity, self._format, example.source, example.arrival, example.weight, example.trusted, features
        )


def _pack_hashes(row: Row) -> list[bytes]:
    """Each view's sorted buckets as deltas, grouped by byte position: that compresses to about one byte a bucket."""
    deltas = (np.diff(hash_buckets(view, row.sources[view.source]), prepend=0).astype("<u4") for view in VIEWS)
    return [array.view(np.uint8).reshape(-1, 4).tobytes("F") for array in deltas]


def _unpack_hashes(packed: _PackedRow) -> Row:
    deltas = (np.frombuffer(data, np.uint8).reshape(4, -1).flatten("F").view("<u4") for data in packed.arrays)
    return Row((), packed.indicators, tuple(array.cumsum(dtype=np.uint32) for array in deltas))


def _pack_counts(row: Counts) -> list[bytes]:
    """The words in alphabetical order, so that no text can be read from them."""
    words = row.words.split()
    order = sorted(range(len(words)), key=words.__getitem__)
    return [b" ".join(sorted(words)), row.occurrences[order].astype("<u2").tobytes()]


def _unpack_counts(packed: _PackedRow) -> Counts:
    words, occurrences = packed.arrays
    return Counts(packed.indicators, words, np.frombuffer(occurrences, "<u2"))
