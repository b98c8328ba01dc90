"""Hashed byte n-grams and words, and the sums of a weight table over them."""

from collections.abc import Sequence
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, ulonglong
from numpy.typing import NDArray

if not cython.compiled:
    from filterd.common.buffers import prefetch_address

Hashes = NDArray[np.uint32]

WHOLE_WORDS = 0  # as the size of an n-gram

# Odd constants with well-mixed bits: the top bits of a product are a good hash.
_MULTIPLIER_32 = 0x9E3779B1
_MULTIPLIER_64 = 0x9E3779B97F4A7C15
# Shifted, the multiplier pushes the bytes after an n-gram's end out of the product.
_MULTIPLIERS = {size: (_MULTIPLIER_64 << 8 * (-size % 8)) % 2**64 for size in (WHOLE_WORDS, 5, 6, 7, 8)}
_MULTIPLIERS[4] = _MULTIPLIER_32 << 32
_PREFETCH_DISTANCE = cython.declare(Py_ssize_t, 48)  # in buckets; it halves the wait for a table's cache misses


def hash_ngrams(text: bytes, size: int) -> NDArray[np.uint32]:
    """One hash for each word, or for each n-gram of `size` bytes in `text` padded with spaces. Use the top bits."""
    hashes = np.empty(len(text) + 1, np.uint32)
    return hashes[: _write_hashes(text, size, hashes.data, 0)]


@cython.boundscheck(False)
@cython.wraparound(False)
def find_buckets(texts: Sequence[bytes], sizes: Sequence[int], bits: cython.int) -> NDArray[np.uint32]:
    """The distinct buckets of each text in turn, unsorted, as `text_index << bits | top bits of the hash`."""
    if len(texts) != len(sizes) or not 3 <= bits <= 24:
        raise ValueError(f"texts and sizes differ in length, or bits={bits} is not from 3 to 24")
    result = np.empty(sum([len(text) for text in texts]) + len(texts), np.uint32)
    buckets = result.data
    bitmap = bytearray(1 << (bits - 3))
    seen: cython.p_uchar = bitmap
    count: Py_ssize_t = 0
    for text_index in range(len(texts)):
        prefix: cython.uint = text_index << bits
        start = count
        for index in range(start, _write_hashes(texts[text_index], sizes[text_index], buckets, start)):
            bucket: cython.uint = buckets[index] >> (32 - bits)
            bitmap_byte: cython.uint = seen[bucket >> 3]
            seen[bucket >> 3] = bitmap_byte | 1 << (bucket & 7)
            # Without a branch, which the processor could not predict.
            buckets[count] = prefix | bucket
            count += 1 - (bitmap_byte >> (bucket & 7) & 1)
        for index in range(start, count):
            seen[(buckets[index] ^ prefix) >> 3] = 0
    return result[:count]


class BucketTable:
    """Two bytes for each bucket of consecutive texts: a signed weight, then an unsigned squared IDF."""

    def __init__(self, table: NDArray[np.uint8], bits: cython.int, first_text: Py_ssize_t) -> None:
        self._cells = table.reshape(-1).data
        self._bits, self._first_text, self._text_count = bits, first_text, table.size >> (bits + 1)

    @cython.boundscheck(False)
    @cython.wraparound(False)
    def sum_buckets(self, buckets: Any) -> list[tuple[int, int, int]]:
        """For each text, the sums of both columns and the bucket count. `buckets` is a memoryview of `find_buckets`."""
        cells, bits, length = self._cells, self._bits, len(buckets)
        first_bucket: Py_ssize_t = self._first_text << bits
        sums: list[tuple[int, int, int]] = []
        position: Py_ssize_t = 0
        while position < length and buckets[position] < first_bucket:
            position += 1
        for text_index in range(self._text_count):
            weight_sum: Py_ssize_t = 0
            idf_sum: Py_ssize_t = 0
            start = position
            while position < length:
                row: Py_ssize_t = buckets[position] - first_bucket
                if row >> bits != text_index:  # this also keeps `row` inside the table
                    break
                if cython.compiled and position + _PREFETCH_DISTANCE < length:
                    prefetch_address(cython.address(cells[2 * (buckets[position + _PREFETCH_DISTANCE] - first_bucket)]))
                weight: Py_ssize_t = cells[2 * row]
                weight_sum += (weight ^ 128) - 128
                idf_sum += cells[2 * row + 1]
                position += 1
            sums.append((weight_sum, idf_sum, position - start))
        return sums


def sort_unique(buckets: NDArray[Any]) -> NDArray[Any]:
    """Like `np.unique`, at a third of its cost. It sorts `buckets` in place."""
    buckets.sort()
    keep = np.empty(len(buckets), np.bool_)
    keep[0] = True
    np.not_equal(buckets[1:], buckets[:-1], out=keep[1:])
    return buckets.compress(keep)


@cython.boundscheck(False)
@cython.wraparound(False)
def _write_hashes(text: bytes, size: cython.int, hashes: Any, count: Py_ssize_t) -> Py_ssize_t:
    """Write from `hashes[count]` on, and return the new count."""
    length = len(text)
    if not 0 <= count < len(hashes) - length:
        raise ValueError(f"hashes has no room for {length + 1} items from index {count}")
    multiplier: ulonglong = _MULTIPLIERS[size]
    mask: ulonglong = 2**64 - 1
    key: ulonglong = 0  # eight bytes, little-endian
    byte: ulonglong
    padded_text: bytes = b"".join((b" ", text, b"       "))
    padded: cython.p_const_uchar = padded_text
    if size == WHOLE_WORDS:
        # A longer word counts by its first eight bytes, which also drops most suffixes.
        position_factor: ulonglong = 1
        for index in range(1, length + 2):
            byte = padded[index]
            is_space: ulonglong = byte == ord(" ")
            hashes[count] = (key * multiplier & mask) >> 32
            count += is_space
            key = (key + byte * position_factor) * (1 - is_space)
            position_factor = (position_factor << 8 & mask) * (1 - is_space) + is_space
        return count
    for index in range(7):
        byte = padded[index]
        key = key >> 8 | byte << 56
    for index in range(length + 1):
        byte = padded[index + 7]
        key = key >> 8 | byte << 56
        hashes[count + index] = (key * multiplier & mask) >> 32
    return count + length + 1
