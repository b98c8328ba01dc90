"""The whole decoder: any bytes give a message that can be measured and stored, however they were carried."""

import pickle
import re
from dataclasses import replace

from filterd.common.trust import TrustBoundary
from filterd.features.buckets import get_view_buckets
from filterd.features.indicators import extract_indicators
from filterd.mail import limits
from filterd.mail.headers.results import convert_to_crlf
from filterd.mail.message import parse_message
from testkit.samples import build_message
from tests.mail.builders import build_multipart, build_nested, build_part

SEEDS = [
    build_message(
        "V1agr@ f.r.e.e раураl 𝐛𝐨𝐥𝐝 a\u200bb e\u0301 http://u@0x7f.1:80/a www.example.org",
        from_='"A \\" B" =?utf-8?b?w6k=?= <a@example.org>',
        subject="[SPAM] =?koi8-r?q?=C4_a?= =?utf-7?q?+2AA-?=",
        received="from a (b [203.0.113.5])\n\tby c; Mon, 6 Jan 2025 10:00:05 +0000",
        authentication_results='mx; dkim=pass (a) header.d=example.org; spf=fail reason="b"',
        reply_to="b@example.net",
        date="6 Jan 25 10:00 GMT",
    ),
    build_multipart(
        "mixed",
        build_nested(
            "alternative",
            build_part("one"),
            build_part("<p id=3Da>t=\nwo&#33;", "text/html", content_transfer_encoding="quoted-printable"),
        ),
        build_part("Subject: a\n\n>From b", "message/rfc822"),
        build_part("", "image/png; name*0*=utf-8''%C3%A9; name*1=.png", content_disposition="attachment"),
    ),
    build_multipart("related; start=a", build_part("<p>b", "text/html"), build_part("a", content_id="<a>")),
    build_multipart("digest", build_part("U3ViamVjdDogYQoKYg==", "message/rfc822", content_transfer_encoding="base64")),
    build_message("begin 644 a\n#86)C\n`\nend", content_transfer_encoding="x-uuencode"),
    b"From a Mon 10:00\nReceived: from a ([IPv6:2001:db8::1] helo=b)\n"
    b"Content-Type: text/html; charset=utf-16\n\n<\0b\0>\0",
    b"Content-Type: text/html\n\n<meta charset=gb2312><a href='http://%41.example/\xc4\xe3'>www.example.org</a>",
]
WORDS = [
    *b"=? ?= ?b? ?q? -- *0* '' utf-8 utf-7 utf-16 utf-32 iso-2022-jp hz big5 base64 quoted-printable".split(),
    *b"boundary= charset= filename= multipart/ message/rfc822 text/html http:// www. [SPAM] &# From: Subject:".split(),
    *(b"\n\n", b"\n ", b"\nFrom ", b"\xef\xbb\xbf", b"\nContent-Type: ", b"\nContent-Transfer-Encoding: "),
]


def check_input(data):
    parsed = parse_message(data, TrustBoundary("mx"))
    # Lone surrogates would fail in whatever prints or stores the text.
    "".join([*parsed.headers.values(), *parsed.author, *(parsed.client or ()), *parsed.outline]).encode()
    "".join([parsed.text, parsed.hidden_text, parsed.raw_text, *(part.name for part in parsed.attachments)]).encode()
    assert len(parsed.words) <= limits.TEXT_CHARACTERS
    assert b"  " not in parsed.words
    assert parsed.arrival is None or isinstance(parsed.arrival, int)
    extract_indicators(replace(parsed))
    get_view_buckets(replace(parsed))
    assert pickle.loads(pickle.dumps(parsed)) == parsed

    expected = replace(parsed, top_received=b"")
    # Trace fields are read with the MTA's line boundaries, for which a bare CR ends no line.
    if not re.search(rb"\r(?!\n)", data):
        assert replace(parse_message(convert_to_crlf(data), TrustBoundary("mx")), top_received=b"") == expected
        # A header put on top would adopt a first line that starts with a space.
        if data[:1].isalpha():
            assert replace(parse_message(b"Status: RO\n" + data, TrustBoundary("mx")), top_received=b"") == expected
    assert parse_message(convert_to_crlf(data)).identity == parsed.identity
    return parsed.identity, parsed.headers, parsed.parts, parsed.folded, parsed.links, dict(parsed.findings)
