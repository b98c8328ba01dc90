"""The parts of SMTP that filterd reads itself, because aiosmtpd's own are slow or alter the bytes."""

import re

from filterd.common.spool import Spool
from filterd.mail.encoding.lines import find_dot_line

XFORWARD_NAMES = (b"NAME", b"ADDR", b"PORT", b"PROTO", b"HELO", b"IDENT", b"SOURCE")

_END_OF_DATA = b"\r\n.\r\n"
_PATH = re.compile(
    rb"""(FROM|TO):[ \t]*+
    (?: < ( (?> [^">\r\n\0]++ | " (?> [^"\\\r\n\0]++ | \\[^\r\n\0] )*+ " )*+ ) >
      | ( [^<>"\s\0]++ ) )
    (?: [ \t]++ ( [^\r\n\0]*+ ) )?""",
    re.IGNORECASE | re.VERBOSE,
)
_SIZE = re.compile(rb"(?i)(?:^|\s)SIZE=([0-9]{1,20})(?:\s|$)")
_ATTRIBUTE = re.compile(rb"(?i)(?<!\S)(%b)=([!-~]*+)(?!\S)" % b"|".join(XFORWARD_NAMES))


def parse_path(keyword: bytes, argument: bytes) -> tuple[bytes, bytes] | None:
    """The address and the parameters after MAIL or RCPT, byte for byte. None if they are malformed."""
    match = _PATH.fullmatch(argument)
    if not match or match[1].upper() != keyword:
        return None
    return match[2] or match[3] or b"", match[4] or b""


def parse_declared_size(parameters: bytes) -> int:
    match = parameters and _SIZE.search(parameters)
    return int(match[1]) if match else 0


def parse_xforward(argument: bytes) -> dict[bytes, bytes] | None:
    """The attributes, with their values still in xtext. None if any is malformed or unknown."""
    found = _ATTRIBUTE.findall(argument)
    return {name.upper(): value for name, value in found} if 0 < len(found) == len(argument.split()) else None


class DataReader:
    """Reads what follows DATA, a chunk at a time. Only CRLF.CRLF ends it, and lines may be of any length."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        # The DATA command's own line end counts as the one before a dot on the first line, but is no content.
        self._partial_terminator = b"\r\n"
        self._skip_bytes = 2
        self.has_dots = False  # at the start of any line

    def feed_bytes(self, chunk: bytes) -> bytes | None:
        """At the end of the data, return the bytes after the terminator."""
        data = self._partial_terminator + chunk
        # In most mail the first line that starts with a dot is the end, so one pass is enough.
        dot = find_dot_line(data)
        end = data.find(_END_OF_DATA, dot) if dot >= 0 else -1
        if end >= 0:
            self._write_content(memoryview(data)[: end + 2], dot)
            return data[end + len(_END_OF_DATA) :]
        partial_length = next((length for length in (4, 3, 2, 1) if data.endswith(_END_OF_DATA[:length])), 0)
        self._partial_terminator = data[len(data) - partial_length :]
        self._write_content(memoryview(data)[: len(data) - partial_length], dot)
        return None

    def _write_content(self, content: bytes | memoryview, first_dot: int) -> None:
        if 0 <= first_dot < len(content) - 2:
            self.has_dots = True
            content = bytes(content).replace(b"\r\n.", b"\r\n")
        if content:
            self._spool.write_bytes(content[self._skip_bytes :])
            self._skip_bytes = 0
