"""Copies of spam with the text of good mail appended, to teach the model that such text excuses nothing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from filterd.features.buckets import HASH_BITS, Buckets, hash_views
from filterd.features.indicators import TEXT_RATES, TEXT_SAMPLE, Indicators
from filterd.features.ngrams import Hashes
from filterd.features.views import MARKUP, TEXT, VIEWS
from filterd.training.learner import FOLD_COUNT
from filterd.training.stack.view_svm import hash_buckets

PADDED_SOURCES = (TEXT, MARKUP)
_MAX_COPIES = 2000
_FILLER_BYTES = (1000, 6000)
_MAX_FILLERS = 6


class Row(NamedTuple):
    sources: tuple[bytes, ...]
    indicators: Indicators
    buckets: tuple[Hashes, ...] = ()  # for each view, in place of `sources`, when the text is no longer available

    def hash_views(self) -> Buckets:
        """Return what `get_view_buckets` returned for the message."""
        if self.sources:
            return hash_views(self.sources)
        return np.concatenate([buckets + np.uint32(index << HASH_BITS) for index, buckets in enumerate(self.buckets)])


def create_padded_copies(
    rows: Sequence[Row], labels: NDArray[np.bool_], folds: NDArray[np.intp]
) -> tuple[NDArray[np.intp], list[Row]]:
    """The index of each copy's original, and the copies."""
    rng = np.random.default_rng(0)
    # Ham from the same fold, so that a copy is as new to the SVM that scores it as a spammer's would be.
    ham = [np.flatnonzero(~labels & (folds == fold)) for fold in range(FOLD_COUNT)]
    spam = [index for index in np.flatnonzero(labels).tolist() if len(ham[folds[index]])]
    originals = np.sort(rng.permutation(np.array(spam, np.intp))[:_MAX_COPIES])
    copies = []
    for original in originals.tolist():
        row = rows[original]
        copy = row if row.sources else _create_blank_row(row)
        length = len(copy.sources[TEXT]) + int(rng.integers(*_FILLER_BYTES))
        for filler in rng.choice(ham[folds[original]], _MAX_FILLERS):
            if (remaining_bytes := length - len(copy.sources[TEXT])) > 0:
                copy = _append_filler(copy, rows[filler], remaining_bytes)
        copies.append(copy if row.sources else _merge_buckets(row, copy))
    return originals, copies


def _create_blank_row(row: Row) -> Row:
    """Spaces stand in for the text of a hashed row, so that each view reads only as much filler as would fit."""
    length = max(round(100 * row.indicators.get("TEXT_LENGTH", 0)), len(row.buckets[0]))
    return Row(tuple(b" " * length if source == TEXT else b"" for source in range(MARKUP + 1)), row.indicators)


def _merge_buckets(row: Row, padded: Row) -> Row:
    buckets = (
        np.union1d(own, hash_buckets(view, padded.sources[view.source])) if view.source in PADDED_SOURCES else own
        for view, own in zip(VIEWS, row.buckets, strict=True)
    )
    return Row((), padded.indicators, tuple(buckets))


def _append_filler(row: Row, filler: Row, remaining_bytes: int) -> Row:
    sources, indicators = list(row.sources), dict(row.indicators)
    sources[TEXT] += b" " + filler.sources[TEXT][:remaining_bytes]
    before, after = (min(len(text), TEXT_SAMPLE) for text in (row.sources[TEXT], sources[TEXT]))
    for name in TEXT_RATES:
        indicators[name] = (
            before * indicators.get(name, 0) + (after - before) * filler.indicators.get(name, 0)
        ) / after
    indicators["TEXT_LENGTH"] = after / 100
    if "HTML_TAGS" not in filler.indicators:  # its links stand in its text, and come along
        sources[MARKUP] += b" " + filler.sources[MARKUP].removeprefix(b"text/plain ")
        for name in ("LINKS", "QUOTE_MARKS"):
            indicators[name] = indicators.get(name, 0) + filler.indicators.get(name, 0)
    return Row(tuple(sources), indicators)
