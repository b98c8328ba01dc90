"""A bit-sliced signature index: one Bloom filter per row, stored transposed, so that a query reads only its own bits.

A signature can match a row that lacks the term, but never misses one, so candidates must be verified. Building it for
a block of rows at once costs a fraction of a trigram index that the database would update for each row.
The hash functions and sizes are part of the stored format.
"""

import itertools
import zlib
from collections.abc import Iterable, Mapping, Sequence

lazy import numpy as np
lazy from numpy.typing import NDArray

from filterd.store.terms import SUBJECT, Document, Term

BIT_COUNT = 1536

_MULTIPLIERS = (0x85EBCA6B, 0xC2B2AE35, 0x27D4EB2F, 0x165667B1, 0x7FEB352D, 0x846CA68B)
_BITS_PER_KEY = len(_MULTIPLIERS)
_MAX_BITS_PER_TERM = 14  # more would cost reads and exclude almost nothing
_BITS_PER_TRIGRAM = {SUBJECT: 3}
_DEFAULT_BITS_PER_TRIGRAM = 2
_CHUNK_ROW_COUNT = 128  # bounds the temporary arrays; a multiple of 8


def build_slices(documents: Iterable[Document]) -> list[bytes]:
    """Return, for each of BIT_COUNT bits, a bitmap of the documents that set it."""
    chunks = [_build_chunk(chunk) for chunk in itertools.batched(documents, _CHUNK_ROW_COUNT, strict=False)]
    return [bitmap.tobytes() for bitmap in np.hstack(chunks)]


def get_term_bits(term: Term) -> list[int]:
    """The bits that every matching row has set. There are none for a substring of fewer than three bytes."""
    if term.is_exact:
        return _hash_keys([term.key]).ravel().tolist()
    bits = _hash_trigrams(term.field, term.value.encode())
    # One bit of every trigram first: a near miss may differ in a single one.
    return list(dict.fromkeys(bits.ravel().tolist()))[
        : max(_MAX_BITS_PER_TERM, min(bits.shape[1], 2 * _MAX_BITS_PER_TERM))
    ]


def find_candidates(clauses: Sequence[Sequence[Sequence[int]]], slices: Mapping[int, int], row_count: int) -> list[int]:
    """The offsets of the rows that have, for every clause, all bits of one of its terms."""
    all_rows = matches = (1 << row_count) - 1
    for clause in clauses:
        clause_matches = 0
        for bits in clause:
            term_matches = all_rows
            for bit in bits:
                term_matches &= slices[bit]
            clause_matches |= term_matches
        matches &= clause_matches
    if not matches:
        return []
    bitmap = np.frombuffer(matches.to_bytes(row_count // 8, "little"), np.uint8)
    return np.flatnonzero(np.unpackbits(bitmap, bitorder="little")).tolist()


def _build_chunk(documents: Sequence[Document]) -> NDArray[np.uint8]:
    matrix = np.zeros(BIT_COUNT * _CHUNK_ROW_COUNT, bool)

    def set_bits(bits: NDArray[np.int64], counts: list[int]) -> None:
        bits *= _CHUNK_ROW_COUNT
        bits += np.arange(len(counts)).repeat(counts)
        matrix[bits.ravel()] = True

    keys = [key for document in documents for key in document.keys]
    set_bits(_hash_keys(keys), [len(document.keys) for document in documents])
    for field in documents[0].texts:
        texts = [document.texts[field].encode() for document in documents]
        # A trigram that spans two documents only adds a false candidate.
        set_bits(_hash_trigrams(field, b"".join(texts) + b"\0\0"), list(map(len, texts)))
    return np.packbits(matrix.reshape(BIT_COUNT, _CHUNK_ROW_COUNT), axis=1, bitorder="little")


def _hash_keys(keys: Sequence[str]) -> NDArray[np.int64]:
    return _hash_values(np.fromiter(map(zlib.crc32, map(str.encode, keys)), np.uint32, len(keys)), _BITS_PER_KEY)


def _hash_trigrams(field: str, text: bytes) -> NDArray[np.int64]:
    values = np.frombuffer(text, np.uint8).astype(np.uint32)
    trigrams = values[:-2] | values[1:-1] << 8 | values[2:] << 16 | ord(field) << 24
    return _hash_values(trigrams, _BITS_PER_TRIGRAM.get(field, _DEFAULT_BITS_PER_TRIGRAM))


def _hash_values(values: NDArray[np.uint32], hash_count: int) -> NDArray[np.int64]:
    """Return `hash_count` rows of bit numbers. `values` is overwritten."""
    values *= np.uint32(0x9E3779B1)
    values ^= values >> 15
    hashes = values * np.array(_MULTIPLIERS[:hash_count], np.uint32)[:, None]
    hashes >>= 16
    hashes *= BIT_COUNT
    hashes >>= 16
    return hashes.astype(np.int64)
