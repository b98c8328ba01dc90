"""A message's views as hash buckets: the input of every text model."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from filterd.features.ngrams import find_buckets
from filterd.features.views import VIEWS, build_view_sources
from filterd.mail.message import Message

type Buckets = NDArray[np.uint32]

HASH_BITS = 17

_NGRAM_SIZES = [view.gram for view in VIEWS]
_VIEW_OFFSETS = np.arange(len(VIEWS) + 1, dtype=np.uint32) << HASH_BITS


def get_view_buckets(message: Message) -> Buckets:
    """Return `hash_views` of `message`. The result is cached on the message, so callers must not modify it."""
    if message.view_buckets is None:
        message.view_buckets = hash_views(build_view_sources(message))
    buckets: Buckets = message.view_buckets
    return buckets


def hash_views(sources: Sequence[bytes]) -> Buckets:
    """Return the distinct buckets of each view in turn, unsorted, as `view_index << HASH_BITS | bucket`."""
    return find_buckets([view.extract_text(sources[view.source]) for view in VIEWS], _NGRAM_SIZES, HASH_BITS)


def find_view_bounds(buckets: Buckets) -> list[int]:
    """Return the index in `buckets` at which each view starts, followed by the length of `buckets`."""
    bounds: list[int] = buckets.searchsorted(_VIEW_OFFSETS).tolist()
    return bounds
