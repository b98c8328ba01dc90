"""Below a scanning limit everything is read. Past it, what was read is scored and the padding is named."""

import base64
import quopri

import pytest

from filterd.common.trust import TrustBoundary
from filterd.mail import limits
from filterd.mail.message import parse_message
from testkit.costly_mail import COSTLY
from testkit.samples import build_message
from tests.mail.builders import build_multipart, build_part

SPAM = "claim your prize"


def build_html(body):
    return build_message(body, "text/html")


def nest_multiparts(depth):
    return "".join(f"Content-Type: multipart/mixed; boundary={n}\n\n--{n}\n" for n in range(depth)).encode() + (
        f"\n{SPAM}".encode()
    )


def nest_in_base64(depth):
    raw = f"\n{SPAM}".encode()
    for _ in range(depth):
        raw = b"Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n" + base64.encodebytes(raw)
    return raw


def build_base64_message(before=b"", **headers):
    return before + build_message(
        base64.b64encode(SPAM.encode()).decode(), content_transfer_encoding="base64", **headers
    )


# For each limit, a message with that many of something before its text.
PADDED = {
    "HEADER_BYTES": lambda n: build_base64_message(b"X-Pad: " + b"a" * n + b"\r\n"),
    "FIELDS": lambda n: build_base64_message(b"X-Pad: a\r\n" * n),
    "FIELD_BYTES": lambda n: build_base64_message(cc="a" * n),
    "PARTS": lambda n: build_multipart("mixed", *[build_part("")] * n, build_part(SPAM)),
    "MIME_DEPTH": nest_multiparts,
    "ENCODED_MESSAGES": nest_in_base64,
    "DASHED_LINES": lambda n: build_multipart("mixed", build_part("--\n" * n, "image/png"), build_part(SPAM)),
    "BASE64_PIECES": lambda n: build_message(
        "IA==" * (n // 2) + "Y2xhaW0geW91ciBwcml6ZQ==", content_transfer_encoding="base64"
    ),
    "TAGS": lambda n: build_html("<div>" * n + SPAM),
    "MARKUP_CHARACTERS": lambda n: build_html(f"<p title={'a' * 90}>" * (n // 100) + SPAM),
    "HTML_DEPTH": lambda n: build_html("<div hidden>" + "<span>" * n + "</div>" + SPAM),
    "STYLE_SHEET_CHARACTERS": lambda n: build_html(f"<style>{' ' * n}</style>{SPAM}"),
    "BODY_BYTES": lambda n: build_html(f"<p>{'Dear friend ' * 50}<p hidden>{'notes ' * (n // 6)}</p>{SPAM}"),
    "INLINE_PICTURE_BYTES": lambda n: build_html(f'<img src="data:image/png;base64,{"A" * n}">{SPAM}'),
    "SEARCHED_CHARACTERS": lambda n: build_message("\u200b " * (n // 2) + SPAM),
}


@pytest.mark.parametrize("name", PADDED)
def test_below_a_limit_the_text_is_read(name):
    parsed = parse_message(PADDED[name](int(getattr(limits, name) * 0.9)))
    assert parsed.words.endswith(SPAM.encode())
    assert not parsed.findings["LIMIT_REACHED"]


@pytest.mark.parametrize("name", PADDED)
def test_past_a_limit_the_padding_is_a_finding(name):
    assert parse_message(PADDED[name](int(getattr(limits, name) * 1.1) + 1)).findings["LIMIT_REACHED"]


@pytest.mark.parametrize(
    "raw",
    [
        build_multipart("mixed", *[build_part("", x_pad="a\nX-Pad: a" * 100)] * 60, build_part(SPAM)),
        build_multipart("mixed", *[build_part("", x_pad="a" * 60_000)] * 10, build_part(SPAM)),
        build_multipart("mixed", *[build_part("<b>" * 1000, "text/html")] * 40, build_part(SPAM)),
        build_html("<style>" + "p{top:0}" * 1000 + "</style>" + "<p>" * 1000),
    ],
    ids=["fields", "header bytes", "tags", "style work"],
)
def test_limits_hold_for_the_whole_message(raw):
    assert parse_message(raw).findings["LIMIT_REACHED"]


@pytest.mark.parametrize("missing_bytes", range(5, 45, 4))
def test_wherever_the_limit_cuts_a_parts_headers_it_is_a_finding(missing_bytes):
    padded = f"X-Pad: {'a' * (limits.HEADER_BYTES - missing_bytes)}\n" + build_part(
        SPAM, content_transfer_encoding="7bit"
    )
    assert parse_message(build_multipart("mixed", padded)).findings["LIMIT_REACHED"]


def test_what_came_before_a_limit_is_kept():
    parsed = parse_message(build_html(SPAM + "<div>" * 100_000))
    assert (parsed.subject, parsed.text) == ("Hello", SPAM)


@pytest.mark.parametrize("content_type", ["text/plain", "text/html"])
def test_a_long_text_is_read_in_part_and_is_no_finding(content_type):
    parsed = parse_message(build_message("a line of an honest log file\n" * 200_000, content_type))
    assert len(parsed.words) == limits.TEXT_CHARACTERS
    assert len(parsed.raw_text) == limits.RAW_CHARACTERS
    assert not parsed.findings["LIMIT_REACHED"]


def test_a_large_attachment_does_not_hide_the_text_after_it():
    parsed = parse_message(
        build_multipart("mixed", build_part(("A" * 76 + "\n") * 100_000, "image/png"), build_part(SPAM))
    )
    assert (parsed.text, parsed.findings["LIMIT_REACHED"]) == (SPAM, 0)


@pytest.mark.parametrize(
    ("encoding", "encode"), [("base64", base64.encodebytes), ("quoted-printable", quopri.encodestring)]
)
def test_a_photograph_pasted_into_html_is_skipped(encoding, encode):
    body = encode(b'<p>Look</p><img src="data:image/png;base64,%b"><p>Love, Anna' % (b"Ab1/" * 1_000_000))
    parsed = parse_message(build_message(body.decode(), "text/html", content_transfer_encoding=encoding))
    assert (parsed.words, parsed.findings["LIMIT_REACHED"]) == (b"Look Love, Anna", 0)


def test_a_font_inside_a_style_sheet_is_no_padding():
    parsed = parse_message(
        build_html(f"<style>@font-face{{src:url(data:font/woff;base64,{'A' * 300_000})}}</style>{SPAM}")
    )
    assert (parsed.text, parsed.findings["LIMIT_REACHED"]) == (SPAM, 0)


@pytest.mark.parametrize("name", COSTLY)
def test_a_costly_message_decodes_to_something_small(name):
    parsed = parse_message(COSTLY[name](100_000), TrustBoundary("mx"))
    assert len(parsed.words) <= limits.TEXT_CHARACTERS
    assert len(parsed.links) <= limits.LINKS
    assert len(parsed.outline) <= limits.PARTS
