"""The text loops and the n-gram kernel, each against a plain statement of its result where there is one."""

import binascii
import re

from filterd.features.ngrams import find_buckets, hash_ngrams
from filterd.mail.encoding.lines import convert_to_lf, expand_line_ends, find_dot_line, has_only_crlf
from filterd.mail.encoding.transfer import decode_transfer_encoding
from filterd.mail.findings import create_findings
from filterd.mail.html.entities import resolve_entities
from filterd.mail.links import parse_link
from filterd.mail.message import fold_text
from filterd.mail.redirects import find_redirect_targets
from filterd.mail.text.deobfuscation import convert_to_lower_case
from filterd.mail.text.destinations import find_phone_numbers, find_urls
from filterd.mail.whitespace import collapse_whitespace

SEEDS = [
    "V1agr@ f.r.e.e s p a m раураl 𝐛𝐨𝐥𝐝 a\u200bb e\u0301 \ufdfa \U000e0041\r\n\0".encode(),
    b"&amp;&#x41;&#00000000000000000000000000000000065;&copy=1&notit; =41=\n= \n==4",
    b"Call +1 (8O8) 555-0100, 020 7946 0000 or 2025-01-06 10:00",
    b"www.a.example/amp/s/b.example HTTPS://u@[::1]:80/?u=https%3A%2F%2Fa.example%2F&b ftp://a-b.translate.goog/",
    b"http://a.example/v2/url?u=https-3A__b.example&c http://a.example/a1aHR0cHM6Ly9hLmV4YW1wbGUv",
]
WORDS = [*b"&# &#x http:// www. %25 %3A =http ?url= aHR0cD __; tel + \xe2\x80\x8b \xcc\x81 \xd0\xb0".split(), b"\r\n"]
_CONTROLS = bytes([*range(9), *range(14, 27), *range(28, 32), 127])


def check_input(data):
    lines = convert_to_lf(data)
    assert lines == re.sub(rb"\r\n?", b"\n", data)
    assert has_only_crlf(data) == (lines.replace(b"\n", b"\r\n") == data)
    assert expand_line_ends(data) == lines.replace(b"\n", b"\r\n")
    assert find_dot_line(data) == data.find(b"\r\n.")
    assert collapse_whitespace(data) == b" ".join(data.translate(None, _CONTROLS).split())
    decoded = decode_transfer_encoding(lines, "quoted-printable", create_findings())
    if not re.search(rb"=[ \t]+\n", lines):
        assert decoded == binascii.a2b_qp(lines)
    for size in (0, 4, 5, 8):
        assert find_buckets([data], [size], 9).tolist() == list(dict.fromkeys((hash_ngrams(data, size) >> 23).tolist()))

    text = data.decode(errors="replace")
    cut_text = text.encode()[:-1]
    assert convert_to_lower_case(cut_text) == cut_text.decode(errors="ignore").lower().encode()
    urls, phone_numbers = find_urls(text), find_phone_numbers(text)
    assert all(url.removeprefix("http://") in text for url in urls)
    assert all(number.isdigit() and 9 <= len(number) <= 15 for number in phone_numbers)
    targets = [find_redirect_targets(link) for link in map(parse_link, urls) if link]
    folded = fold_text(resolve_entities(text), create_findings())
    return decoded, urls, phone_numbers, targets, folded, resolve_entities(text, True).encode()
