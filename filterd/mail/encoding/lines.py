"""Line ends, and the changes that transport and storage make to a message's lines."""

import re

import cython
from cython import Py_ssize_t

if not cython.compiled:
    from filterd.common.buffers import copy_bytes, create_buffer, find_byte, find_bytes, finish_buffer

_QUOTED_FROM_LINE = re.compile(rb"\n>++From ")
_MAX_QUOTED_LINES = 100_000
# Postfix breaks longer lines here, and starts the next with a space.
_MAX_LINE_LENGTH = cython.declare(Py_ssize_t, 998)


def normalize_lines(raw: bytes) -> bytes:
    """Convert line ends to LF, and remove a BOM, mbox quoting and the breaks that Postfix puts in long lines."""
    start: Py_ssize_t = 3 if raw.startswith(b"\xef\xbb\xbf") else 0
    end = len(raw)
    while end > start and raw[end - 1] in b"\r\n":  # so that `rstrip` seldom has to copy the message
        end -= 1
    data = _convert_range_to_lf(raw, start, end)
    if _has_quoted_from(data):
        data = _QUOTED_FROM_LINE.sub(b"\nFrom ", data, _MAX_QUOTED_LINES)
    return _join_long_lines(data).rstrip()


def convert_to_lf(data: bytes) -> bytes:
    return _convert_range_to_lf(data, 0, len(data))


def expand_line_ends(data: bytes) -> bytes:
    """Convert every bare CR and LF to CRLF."""
    result = create_buffer(2 * len(data))
    source: cython.p_const_uchar = data
    target: cython.p_uchar = result
    length: Py_ssize_t = 0
    previous: cython.uchar = 0
    for position in range(len(data)):
        byte = source[position]
        if byte != ord("\r") and byte != ord("\n"):
            target[length] = byte
            length += 1
        elif byte == ord("\r") or previous != ord("\r"):
            target[length], target[length + 1] = ord("\r"), ord("\n")
            length += 2
        previous = byte
    return finish_buffer(result, length)


def find_dot_line(data: bytes) -> Py_ssize_t:
    """The offset of the first CRLF that a dot follows, or -1. This takes a third of the time of `bytes.find`."""
    return find_bytes(data, b"\r\n.", 0, len(data))


def stuff_dots(data: bytes) -> bytes:
    """Double each dot that follows an LF, as SMTP requires."""
    result = create_buffer(2 * len(data))
    source: cython.p_const_uchar = data
    target: cython.p_uchar = result
    length: Py_ssize_t = 0
    is_line_start: cython.int = 0
    for position in range(len(data)):
        byte = source[position]
        target[length] = target[length + 1] = byte
        length += 1 + (is_line_start & (byte == ord(".")))
        is_line_start = byte == ord("\n")
    return finish_buffer(result, length)


def has_only_crlf(data: bytes) -> bool:
    """Whether every CR and every LF in `data` is part of a CRLF."""
    start: Py_ssize_t = 0
    while (position := find_byte(data, ord("\n"), start, len(data))) >= 0:
        if position == start or find_byte(data, ord("\r"), start, position) != position - 1:
            return False
        start = position + 1
    return find_byte(data, ord("\r"), start, len(data)) < 0


@cython.cfunc
def _convert_range_to_lf(data: bytes, start: Py_ssize_t, end: Py_ssize_t) -> bytes:
    position = find_byte(data, ord("\r"), start, end)
    if position < 0:
        return data[start:end]
    result = create_buffer(end - start)
    length: Py_ssize_t = 0
    while position >= 0:
        length = copy_bytes(result, length, data, start, position)
        start = position + 1
        if start == end or data[start] != ord("\n"):
            result[length] = ord("\n")
            length += 1
        position = find_byte(data, ord("\r"), start, end)
    return finish_buffer(result, copy_bytes(result, length, data, start, end))


@cython.cfunc
def _has_quoted_from(data: bytes) -> cython.bint:
    position: Py_ssize_t = 0
    # A search for ">From " would stop at every HTML tag.
    while (position := find_bytes(data, b"From ", position + 1, len(data))) >= 0:
        if data[position - 1] == ord(">"):
            return True
    return False


@cython.cfunc
def _join_long_lines(data: bytes) -> bytes:
    pieces: list[bytes] = []
    line_start: Py_ssize_t = 0
    piece_start: Py_ssize_t = 0
    while (limit := line_start + _MAX_LINE_LENGTH) < len(data):
        line_start = data.rfind(b"\n", line_start, limit) + 1
        if not line_start:
            if data.startswith(b"\n ", limit):
                pieces.append(data[piece_start:limit])
                piece_start = limit + 2
            line_start = find_byte(data, ord("\n"), limit, len(data)) + 1
            if not line_start:
                break
    return b"".join([*pieces, data[piece_start:]]) if pieces else data
