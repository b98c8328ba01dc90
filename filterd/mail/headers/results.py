"""Adding result headers to a message without changing any other byte.

Large input is processed in blocks, which keeps temporary memory small and lets other threads run in between.
"""

import re
from collections.abc import Iterable, Iterator

from filterd.mail.encoding.lines import expand_line_ends, has_only_crlf
from filterd.mail.headers.fields import remove_fields

RESULT_PREFIX = b"x-spam-"

_BLANK_LINE = re.compile(rb"\n\r?\n")
_END_OF_FIELD = re.compile(rb"\n(?![ \t])")
_MBOX_LINE = re.compile(rb"From (?![ \t]*:)[^\n]*\n")
_BLOCK_BYTES = 1 << 18


def replace_result_headers(raw: bytes, headers: Iterable[tuple[str, str]], *, mbox: bool = False) -> bytes:
    """Remove every X-Spam-* header and put `headers` on top, with the message's own line ending.

    With `mbox`, a leading "From " line stays first, as procmail needs it.
    """
    return b"".join(build_result_pieces(raw, headers, mbox=mbox))


def build_result_pieces(
    raw: bytes, headers: Iterable[tuple[str, str]], *, mbox: bool = False
) -> list[bytes | memoryview]:
    """The pieces that `replace_result_headers` joins. The body is not copied."""
    separator = _MBOX_LINE.match(raw) if mbox else None
    start = separator.end() if separator else 0
    end = find_body_offset(raw)
    first_newline = raw.find(b"\n", start, end)
    line_ending = "\r\n" if first_newline < 0 or raw[first_newline - 1 : first_newline] == b"\r" else "\n"
    result_headers = "".join([f"{name}: {value}{line_ending}" for name, value in headers]).encode()
    if result_headers and raw.startswith((b" ", b"\t"), start):
        # Leading whitespace would continue the last result header. Like Postfix, start the body at that line.
        result_headers += line_ending.encode()
    pieces: list[bytes | memoryview] = [raw[:start] + result_headers]
    while start < end:
        field_end = _END_OF_FIELD.search(raw, start + _BLOCK_BYTES, end) if end - start > _BLOCK_BYTES else None
        block_end = field_end.end() if field_end else end
        pieces.append(remove_fields(raw, start, block_end, RESULT_PREFIX))
        start = block_end
    pieces.append(memoryview(raw)[end:])
    return pieces


def find_body_offset(raw: bytes) -> int:
    """Where the body starts: after the first blank line, or at the end when there is none."""
    if raw.startswith((b"\n", b"\r\n")):
        return raw.index(b"\n") + 1
    blank_line = _BLANK_LINE.search(raw)
    return blank_line.end() if blank_line else len(raw)


def convert_to_crlf(raw: bytes) -> bytes:
    """Make every bare CR and LF a CRLF, so that no later server can see a line, or an end of data, that we did not."""
    if has_only_crlf(raw):
        return raw
    return b"".join(map(expand_line_ends, _iterate_blocks(raw)))


def _iterate_blocks(raw: bytes) -> Iterator[bytes]:
    """No block ends in the middle of a CRLF."""
    start = 0
    while start < len(raw):
        end = start + _BLOCK_BYTES + raw.startswith(b"\r\n", start + _BLOCK_BYTES - 1)
        yield raw[start:end]
        start = end
