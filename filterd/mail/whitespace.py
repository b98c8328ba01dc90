"""Collapsing runs of whitespace, in a text or in a header field."""

import cython
from cython import Py_ssize_t

from filterd.common.buffers import build_byte_set

if not cython.compiled:
    from filterd.common.buffers import create_buffer, finish_buffer, skip_bytes

_WHITESPACE = b"\t\n\v\f\r "
_IS_WHITESPACE = cython.declare(bytes, build_byte_set(_WHITESPACE))
_DROPPED = cython.declare(cython.uchar, ord("\t"))  # in a translation table; a real tab becomes a space


def _build_table(spaces: bytes, dropped: bytes) -> bytes:
    return bytes.maketrans(spaces + dropped, b" " * len(spaces) + bytes([_DROPPED] * len(dropped)))


_TEXT_TABLE = cython.declare(bytes, _build_table(_WHITESPACE, bytes([*range(9), *range(14, 27), *range(28, 32), 127])))
_FIELD_TABLE = cython.declare(bytes, _build_table(_WHITESPACE + b"\x1c\x1d\x1e\x1f", b""))


def skip_whitespace(data: bytes, start: Py_ssize_t) -> Py_ssize_t:
    return skip_bytes(data, _IS_WHITESPACE, start, len(data))


def collapse_whitespace(text: bytes) -> bytes:
    """Remove control characters other than ESC, and leave one space between words."""
    return _collapse_range(text, 0, len(text), _TEXT_TABLE)


def unfold_field(data: bytes, start: Py_ssize_t, end: Py_ssize_t) -> bytes:
    """`data[start:end]` with one space between words."""
    return _collapse_range(data, start, end, _FIELD_TABLE)


@cython.cfunc
def _collapse_range(data: bytes, start: Py_ssize_t, end: Py_ssize_t, translation: bytes) -> bytes:
    start, end = max(start, 0), min(end, len(data))
    result = create_buffer(max(end - start, 0))
    source: cython.p_const_uchar = data
    table: cython.p_const_uchar = translation
    target: cython.p_uchar = result
    dropped = _DROPPED
    length: Py_ssize_t = 0
    was_space: cython.int = 1
    for position in range(start, end):
        byte = table[source[position]]
        if byte != dropped:
            # Without a branch, which the processor could not predict.
            is_space: cython.int = byte == ord(" ")
            target[length] = byte
            length += 1 - (is_space & was_space)
            was_space = is_space
    return finish_buffer(result, max(length - was_space, 0))
