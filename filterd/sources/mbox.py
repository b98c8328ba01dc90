"""Splitting mbox (mboxo, mboxrd, mboxcl, mboxcl2) and MMDF files, with one message in memory at a time."""

import re
from collections.abc import Iterator

from filterd.sources.mailboxes import MAX_MESSAGE_SIZE, check_message_size

FIELD_NAME = rb"[!-9;-~]{1,100}+[ \t]?:"
MMDF_DELIMITER = b"\x01\x01\x01\x01\n"

_AFTER_EMPTY_MESSAGE = rb"(?:\r?\n){0,3}From \S{1,100}+ [^\n]{0,20}?\d:\d\d:\d\d \d{4}"
# Body text may start with "From " too. A separator has a time, one address or nothing, and a header field after it.
_SEPARATOR = re.compile(
    rb"\nFrom (?:(?:-|\S{1,100}?@\S{1,100}+)? ?\r?|[^\n]{0,300}?\d:\d\d[^\n]{0,100}+)\n(?=>From |%b|%b)"
    % (FIELD_NAME, _AFTER_EMPTY_MESSAGE)
)
_MAX_SEPARATOR_LENGTH = 600
_HEADER_END = re.compile(rb"\n\r?\n")
_CONTENT_LENGTH = re.compile(rb"\nContent-Length:[ \t]*+(\d{1,10})[ \t\r]*+\n", re.IGNORECASE)
_BLANK_LINES = re.compile(rb"(?:\r?\n){0,2}+")


def split_mbox(name: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield each message with its separator line. `name` identifies the file in error messages."""
    buffer = bytearray()
    search_start = 0
    while True:
        if separator := _SEPARATOR.search(buffer, search_start):
            end = _apply_content_length(buffer, separator.start() + 1, chunks)
            yield bytes(buffer[:end])
            del buffer[:end]
            search_start = 0
        elif chunk := next(chunks, b""):
            check_message_size(name, len(buffer))
            search_start = max(len(buffer) - _MAX_SEPARATOR_LENGTH, 0)
            buffer += chunk
        else:
            break
    if buffer:
        yield bytes(buffer)


def _apply_content_length(buffer: bytearray, end: int, chunks: Iterator[bytes]) -> int:
    """Return `end`, or the later offset that Content-Length gives if a separator or the end of the file is there.

    mboxcl2 does not quote "From " lines in bodies. Other writers leave the sender's Content-Length, which may be wrong.
    """
    header_end = _HEADER_END.search(buffer, 0, end)
    if not header_end or not (lengths := _CONTENT_LENGTH.findall(buffer, 0, header_end.end())):
        return end
    body_end = header_end.end() + int(lengths[-1])
    if not end < body_end <= MAX_MESSAGE_SIZE:
        return end
    while len(buffer) < body_end + _MAX_SEPARATOR_LENGTH and (chunk := next(chunks, b"")):
        buffer += chunk
    if body_end > len(buffer) or not (blank_lines := _BLANK_LINES.match(buffer, body_end)):
        return end
    is_consistent = blank_lines.end() == len(buffer) or _SEPARATOR.match(buffer, blank_lines.end() - 1)
    return blank_lines.end() if is_consistent else end


def split_mmdf(name: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
    buffer = bytearray()
    for chunk in chunks:
        check_message_size(name, len(buffer))
        search_start = max(len(buffer) - len(MMDF_DELIMITER), 0)
        buffer += chunk
        while (end := buffer.find(MMDF_DELIMITER, search_start)) >= 0:
            if buffer[:end].strip():
                yield bytes(buffer[:end])
            del buffer[: end + len(MMDF_DELIMITER)]
            search_start = 0
    if buffer.strip():
        yield bytes(buffer)
