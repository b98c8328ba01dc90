"""Stamping, against a line-by-line version: without our headers, it is the input without its X-Spam-* headers."""

import re

from filterd.mail.headers.results import convert_to_crlf, replace_result_headers

WORDS = [b"X-Spam-", b"\r\n\r\n", b"\r\n ", b"From "]
SEEDS = [
    b"X-Spam-Flag: NO\r\n\tfolded\r\nSubject: a\r\nx-spam-a :b\r\n\r\nX-Spam-Flag: body\r\n",
    b"From a@b Mon\nX-Spam-: a\nX-Spammy: b\n\nbody",
    b" continued\rX-Spam-Score: 1",
    b"",
]


def _remove_result_headers(raw: bytes) -> bytes:
    kept, is_in_headers, is_forged = [], True, False
    for line in re.findall(rb"[^\n]*\n|[^\n]+", raw):
        is_in_headers = is_in_headers and line not in (b"\n", b"\r\n")
        if not line.startswith((b" ", b"\t")):
            is_forged = is_in_headers and bool(re.match(rb"(?i)x-spam-[!-9;-~]*[ \t]*:", line))
        if not is_forged:
            kept.append(line)
    return b"".join(kept)


def check_input(data: bytes) -> None:
    ours, _, rest = replace_result_headers(data, [("X-Spam-Score", "1.0")]).partition(b"\n")
    if data.startswith((b" ", b"\t")):
        blank_line, _, rest = rest.partition(b"\n")
        assert blank_line in (b"", b"\r")
    assert (ours.rstrip(b"\r"), rest) == (b"X-Spam-Score: 1.0", _remove_result_headers(data))
    assert replace_result_headers(data, [], mbox=True) == rest
    assert convert_to_crlf(data) == re.sub(rb"\r\n|\r|\n", b"\r\n", data)
