"""Odd mail, and the kinds that have broken other filters: each is read, gets a verdict and is stamped intact."""

import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.mail.headers.results import replace_result_headers
from filterd.mail.message import parse_message
from testkit.programs import run_filterd
from testkit.samples import build_message
from tests.fuzz import decoder
from tests.mail.builders import build_multipart, build_nested, build_part, list_attachments

BLOB = base64.encodebytes(bytes(range(256))).decode()
INVITATION = "BEGIN:VCALENDAR\nSUMMARY:Lunch\nEND:VCALENDAR"

# Each with how its words start.
UNUSUAL_MESSAGES = {
    "empty": (b"", ""),
    "blank": (b"\r\n", ""),
    "header only": (b"Subject: Hello\r\n", ""),
    "header cut short": (b"Subject: Hel", ""),
    "body only": (b"Just a body: no more\r\n", "Just a body: no more"),
    "blank line and body": (b"\r\nNote: a body\r\n", "Note: a body"),
    "no blank line": (b"Subject: Hello\r\nthe body\r\n", "the body"),
    "starts with a continuation": (b" Hello\r\nSubject: a\r\n", "Hello Subject: a"),
    "NUL bytes": (b"Subject: a\0b\r\nFrom: \0\r\n\r\nHel\0lo\0", "Hello"),
    "bare CR and LF": (b"Subject: a\rTo: b\n\rone\rtwo\nthree\r\n", "one two three"),
    "a megabyte on one line": (build_message("word " * 210_000), "word word"),
    "8-bit without a charset": ("Subject: Café\r\n\r\nПривет".encode(), "Привет"),
    "raw Latin-1 subject": (b"Subject: Caf\xe9\r\n\r\nHello", "Hello"),
    "windows-1251": ("Content-Type: text/plain; charset=windows-1251\r\n\r\nПривет".encode("cp1251"), "Привет"),
    "bracketed Message-ID": (build_message(message_id="<[4a2f9c==@example.com]>"), "Hello."),
    "another filter's verdict": (build_message(x_other_status="No, tests=BAYES_00"), "Hello."),
    "zero-width characters": (build_message("Hel\u200blo"), "Hello"),
    "broken HTML": (build_message("<table><a <b>></table></table><svg><p style='>Hello<", "text/html"), ">"),
    "only a PDF": (build_message(BLOB, 'application/pdf; name="a.pdf"', content_transfer_encoding="base64"), ""),
    "oversize": (build_multipart("mixed", build_part("Hello"), build_part(BLOB * 20_000, "video/mp4")), "Hello"),
    "nested multiparts": (
        build_multipart("mixed", build_nested("mixed", build_nested("mixed", build_part("deep"), boundary="c"))),
        "deep",
    ),
    "1,100 nested multiparts": (
        "".join(f"Content-Type: multipart/mixed; boundary={n}\r\n\r\n--{n}\r\n" for n in range(1100)).encode(),
        "",
    ),
    "bounce": (
        build_multipart(
            "report",
            build_part("Undeliverable"),
            build_part("Reporting-MTA: dns; mx.example.com\n\nStatus: 5.1.1", "message/delivery-status"),
            build_part("Subject: Lunch\n\nat noon", "message/rfc822"),
            from_="<>",
        ),
        "Undeliverable at noon",
    ),
    "automatic reply": (build_message("Away", from_=None, auto_submitted="auto-replied"), "Away"),
    "invitation": (
        build_multipart("alternative", build_part("Lunch?"), build_part(INVITATION, "text/calendar")),
        "Lunch?",
    ),
    "bare invitation": (build_message(INVITATION, "text/calendar; method=REQUEST"), "BEGIN:VCALENDAR SUMMARY:Lunch"),
    "signed": (
        build_multipart("signed", build_part("Signed"), build_part(BLOB, "application/pkcs7-signature")),
        "Signed",
    ),
    "OpenPGP": (
        build_multipart(
            "encrypted",
            build_part("Version: 1", "application/pgp-encrypted"),
            build_part(BLOB, "application/octet-stream"),
        ),
        "",
    ),
    "S/MIME": (build_message(BLOB, "application/pkcs7-mime; smime-type=enveloped-data"), ""),
    "a fragment": (build_message("Subject: a\n\nhalf", "message/partial; number=1; total=2"), ""),
}


@pytest.mark.parametrize("name", UNUSUAL_MESSAGES)
def test_parsing_and_result_headers_keep_the_message_intact(name):
    raw, start = UNUSUAL_MESSAGES[name]
    words = parse_message(raw).words.decode()
    assert words.startswith(start) if start else not words
    blank_line = b"\r\n" if raw.startswith(b" ") else b""
    assert replace_result_headers(raw, [("X-Spam-Score", "0.0")]).partition(b"\n")[2] == blank_line + raw


def test_each_message_gets_a_verdict(tmp_path):
    (tmp_path / "mail").mkdir()
    for number, (raw, _) in enumerate(UNUSUAL_MESSAGES.values()):
        (tmp_path / "mail" / f"{number}.eml").write_bytes(raw)
    lines = run_filterd("classify", "--json", "--state", tmp_path / "state", tmp_path / "mail").stdout.splitlines()
    assert len(lines) == len(UNUSUAL_MESSAGES)
    assert all(json.loads(line)["action"] in ("deliver", "tag") for line in lines)


def test_a_message_of_one_pdf_still_has_a_structure():
    parsed = parse_message(UNUSUAL_MESSAGES["only a PDF"][0])
    assert (parsed.outline, list_attachments(parsed)) == (["application/pdf"], [("application/pdf", "a.pdf")])


def test_a_verdict_that_the_sender_supplies_is_not_read():
    assert parse_message(build_message(x_spam_flag="NO", x_spam_status="No, BAYES_00")) == parse_message(
        build_message()
    )


@given(
    st.sampled_from(decoder.SEEDS), st.lists(st.tuples(st.integers(0, 600), st.integers(0, 9), st.binary(max_size=4)))
)
def test_corruption_at_any_offset_does_not_raise(seed, edits):
    damaged = bytearray(seed)
    for position, length, replacement in edits:
        damaged[position : position + length] = replacement
    decoder.check_input(bytes(damaged))
