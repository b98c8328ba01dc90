"""Looks up a range of bytes among fixed keywords, ignoring ASCII case, without allocating a key."""

from typing import Any

import cython
from cython import Py_ssize_t

_LOWER_CASE = cython.declare(bytes, bytes(range(256)).lower())
_RECORD_BYTES = cython.declare(Py_ssize_t, 32)
_SLOT_MASK = cython.declare(Py_ssize_t, 511)


class KeywordTable:
    """An open-addressing hash table in two byte arrays, so that a lookup touches few cache lines."""

    def __init__(self, values: dict[str, Any]) -> None:
        """`values` has at most 255 keys, each in lower case and shorter than `_RECORD_BYTES`."""
        self._slots = bytearray(_SLOT_MASK + 1)  # a keyword's index, or 0 for an empty slot
        self._keywords = bytearray(_RECORD_BYTES)  # a record for each index: the length, then the keyword
        self._values = [None, *values.values()]
        for index, name in enumerate(values, 1):
            keyword = name.encode()
            if not 0 < len(keyword) < _RECORD_BYTES:
                raise ValueError(f"the keyword {name!r} is empty, or too long for its record")
            self._keywords += bytes([len(keyword)]) + keyword.ljust(_RECORD_BYTES - 1)
            slot = _hash_range(keyword, 0, len(keyword))
            while self._slots[slot]:
                slot = (slot + 1) & _SLOT_MASK
            self._slots[slot] = index

    def get(self, source: bytes, start: Py_ssize_t, end: Py_ssize_t) -> Any:
        """The value of the keyword `source[start:end]`, or None."""
        if not 0 <= start < end <= len(source):
            return None
        text: cython.p_const_uchar = source
        lower_case: cython.p_const_uchar = _LOWER_CASE
        slots: cython.p_uchar = self._slots
        keywords: cython.p_uchar = self._keywords
        slot = _hash_range(source, start, end)
        while index := slots[slot]:
            record = index * _RECORD_BYTES
            if keywords[record] == end - start:
                position = start
                while position < end and lower_case[text[position]] == keywords[record + 1 + position - start]:
                    position += 1
                if position == end:
                    return self._values[index]
            slot = (slot + 1) & _SLOT_MASK
        return None


@cython.cfunc
@cython.inline
def _hash_range(source: bytes, start: Py_ssize_t, end: Py_ssize_t) -> Py_ssize_t:
    return ((source[start] & 31) * 16 + (source[end - 1] & 31) * 5 + (end - start) * 67) & _SLOT_MASK
