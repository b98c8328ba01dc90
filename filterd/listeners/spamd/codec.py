"""SpamAssassin's spamd protocol, without sockets. A connection carries one request and one reply."""

import re
import zlib
from collections.abc import Callable

from filterd.common.spool import LARGE_MESSAGE_BYTES, Spool
from filterd.features.phishing import INDICATOR_DESCRIPTIONS
from filterd.mail.headers.results import find_body_offset, replace_result_headers
from filterd.policy.verdict import Verdict
from filterd.store.records import Label

MAX_HEADER_BYTES = 8192
PONG = b"SPAMD/1.5 0 PONG\r\n"
EX_DATAERR, EX_UNAVAILABLE, EX_TEMPFAIL, EX_PROTOCOL = 65, 69, 75, 76

_OK = b"SPAMD/1.1 0 EX_OK\r\n"
_REQUEST = re.compile(rb"(PING|SKIP|CHECK|SYMBOLS|REPORT|REPORT_IFSPAM|PROCESS|HEADERS|TELL) SPAMC/(\d\.\d)\s*")
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_LABELS: dict[bytes, Label] = {b"spam": "spam", b"ham": "ham"}


class RequestError(Exception):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


def encode_failure(status: int, detail: str) -> bytes:
    return f"SPAMD/1.1 {status} {detail}\r\n".encode()


class Request:
    """Call `feed_bytes` until it returns True. The message is then in `spool`."""

    def __init__(self, max_message_bytes: int) -> None:
        self.spool = Spool(max_message_bytes)
        self.verb = self.version = b""
        self.headers: dict[bytes, bytes] = {}
        self._max_message_bytes = max_message_bytes
        self._head: bytes | None = b""  # None once it has been read
        self._length: int | None = None  # without one, the message ends with the stream
        self._received = 0
        self._inflater: zlib._Decompress | None = None

    def feed_bytes(self, chunk: bytes) -> bool:
        if self._head is not None:
            data = self._head + chunk
            if not self.verb and (end := data.find(b"\n", 0, MAX_HEADER_BYTES)) >= 0:
                if not (request := _REQUEST.fullmatch(data, 0, end)):
                    raise RequestError(EX_PROTOCOL, "Bad request line")
                self.verb, self.version = request.groups()
            if self.verb in (b"PING", b"SKIP"):
                return True
            if not (blank := _END_OF_HEAD.search(data, 0, MAX_HEADER_BYTES)):
                if len(data) >= MAX_HEADER_BYTES:
                    raise RequestError(EX_PROTOCOL, f"The request's headers are longer than {MAX_HEADER_BYTES} bytes")
                self._head = data
                return False
            self._read_headers(data[: blank.start()].split(b"\n")[1:])
            self._head, chunk = None, data[blank.end() :]
        if self._length is not None:
            chunk = chunk[: self._length - self._received]
        self._received += len(chunk)
        self._write_content(chunk)
        if self._received == self._length:
            self.finish_input()
        return self._received == self._length

    def finish_input(self) -> None:
        """Validate the request at the end of its input."""
        if self._head is not None or self._length not in (None, self._received):
            raise RequestError(EX_PROTOCOL, "The request is truncated")
        if self._inflater and not self._inflater.eof:
            raise RequestError(EX_DATAERR, "The compressed message is damaged")

    def parse_tell_label(self) -> Label | None:
        """The label of a TELL request. None withdraws a report."""
        to_set, to_remove = (b"local" in self.headers.get(name, b"").lower() for name in (b"set", b"remove"))
        label = _LABELS.get(self.headers.get(b"message-class", b"").lower())
        if to_set == to_remove or (to_set and not label):
            raise RequestError(EX_PROTOCOL, "TELL needs Message-class with Set: local, or else Remove: local")
        return label if to_set else None

    def _read_headers(self, lines: list[bytes]) -> None:
        for line in lines:
            name, _, value = line.partition(b":")
            self.headers[name.strip().lower()] = value.strip()
        if (length := self.headers.get(b"content-length")) is not None:
            if not length.isdigit() or len(length) > 20:
                raise RequestError(EX_PROTOCOL, "Content-length is not a number")
            self._length = int(length)
            self._check_size(self._length)
        if (compression := self.headers.get(b"compress")) is not None:
            if compression.lower() != b"zlib":
                raise RequestError(EX_PROTOCOL, "The only compression is zlib")
            self._inflater = zlib.decompressobj()

    def _write_content(self, chunk: bytes) -> None:
        if not self._inflater:
            self.spool.write_bytes(chunk)
        try:
            while self._inflater and not self._inflater.eof and not self.spool.is_truncated:
                if not (piece := self._inflater.decompress(chunk, LARGE_MESSAGE_BYTES)):
                    break
                self.spool.write_bytes(piece)
                chunk = self._inflater.unconsumed_tail
        except zlib.error:
            raise RequestError(EX_DATAERR, "The compressed message is damaged") from None
        self._check_size(max(self._received, self.spool.size + self.spool.is_truncated))

    def _check_size(self, size: int) -> None:
        if size > self._max_message_bytes:
            raise RequestError(EX_DATAERR, f"The message is larger than {self._max_message_bytes >> 20} MiB")


def encode_tell_reply(label: Label | None, changed: bool) -> bytes:
    done = b"DidSet: local\r\n" if label else b"DidRemove: local\r\n"
    return _OK + (done if changed else b"") + b"\r\n"


def encode_reply(request: Request, raw: bytes, verdict: Verdict) -> bytes:
    result = b"Spam: %r ; %.1f / %.1f\r\n" % (verdict.is_spam, verdict.score, verdict.required)
    if request.verb == b"CHECK":
        return _OK + result + b"\r\n"
    body = _BODY_ENCODERS[request.verb](raw, verdict)
    # Exim speaks 1.2, and takes any header after Spam for the start of the report.
    length = b"Content-length: %d\r\n" % len(body) if request.version >= b"1.3" else b""
    return b"".join((_OK, result, length, b"\r\n", body))


def _format_report(raw: bytes, verdict: Verdict) -> bytes:
    """Mail servers copy this into headers and replies, so it has none of the message's own text."""
    lines = [f"filterd: score {verdict.score:.1f}, {verdict.required:.1f} required, id {verdict.id}"]
    lines += [f" * {test} {INDICATOR_DESCRIPTIONS.get(test, '')}".rstrip() for test in verdict.tests]
    return "\n".join([*lines, ""]).encode("ascii", "replace")


_BODY_ENCODERS: dict[bytes, Callable[[bytes, Verdict], bytes]] = {
    b"SYMBOLS": lambda raw, verdict: ",".join(verdict.tests).encode(),
    b"REPORT": _format_report,
    b"REPORT_IFSPAM": lambda raw, verdict: _format_report(raw, verdict) if verdict.is_spam else b"",
    b"PROCESS": lambda raw, verdict: replace_result_headers(raw, verdict.headers, mbox=True),
    b"HEADERS": lambda raw, verdict: replace_result_headers(raw[: find_body_offset(raw)], verdict.headers, mbox=True),
}
