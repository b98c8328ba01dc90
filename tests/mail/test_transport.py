"""Carrying, stamping and storing a message change nothing that filterd reads of it."""

import dataclasses
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.common.trust import TrustBoundary
from filterd.mail.encoding import lines
from filterd.mail.headers.received import Client
from filterd.mail.headers.results import convert_to_crlf, replace_result_headers
from filterd.mail.message import parse_message
from filterd.sources.files import read_messages
from testkit.samples import build_message
from tests.mail.builders import build_multipart, build_part

BORDER = (
    b"Received: from mail.example.org (out.example.org [203.0.113.5])\n"
    b"\tby mx.example.com (Postfix) with ESMTPS id 1; Mon, 6 Jan 2025 10:00:05 +0000\n"
)
EARLIER = b"Received: from laptop ([10.0.0.7])\n\tby mail.example.org; Mon, 6 Jan 2025 10:00:00 +0000\n"
ORIGINAL = (
    BORDER
    + EARLIER
    + build_multipart(
        "mixed",
        build_part("Notes\nFrom the chair, at 10:00\nTo: all\n>From me\n.\nCafé"),
        build_part("<p>" + "<a href='https://example.org/agenda'>agenda</a>" * 60, "text/html"),
        subject="=?utf-8?q?Caf=C3=A9?= notes",
        date="Mon, 6 Jan 2025 09:59:00 +0000",
    ).replace(b"\r\n", b"\n")
)
STAMPS = [
    b"Return-Path: <sender@example.org>\nX-Original-To: user@example.com\nDelivered-To: user@example.com\n",
    b"Received: from localhost (localhost [127.0.0.1])\n\tby mx.example.com (Postfix) id 2; Tue, 7 Jan 2025\n",
    b"Received: from mx.example.com ([192.168.1.2]) by imap.example.com with LMTP\n",
    b"Received: from mx.example.com ([IPv6:fd00::2]) by imap.example.com with LMTP\n",
    b"Received: from pop.example.com [198.51.100.9] by localhost with POP3 (fetchmail-6.4)\n",
    b"Received: by mx.example.com (Postfix, from userid 8)\n",
    b"X-Spam-Flag: YES\nX-Spam-Status: Yes, score=9.1\n\ttests=BAYES_99\nX-Bogosity: Spam\nX-Rspamd-Score: 15\n",
    b"Status: RO\nX-Status: A\nX-Keywords: Junk\nX-UID: 7\nContent-Length: 12\nLines: 3\n",
    b"X-Mozilla-Status: 0001\nX-Mozilla-Keys:           \nX-Gmail-Labels: Spam\n",
    b"Authentication-Results: mx.example.com; dmarc=fail\nReceived-SPF: fail\n",
]


def parse_comparable(raw):
    """All but the arrival time, which only orders training mail."""
    return dataclasses.replace(parse_message(raw), top_received=b"")


def quote_for_mbox(raw):
    return b"From sender@example.org Mon Jan  6 10:00:05 2025\n" + re.sub(rb"(?m)^(>*From )", rb">\1", raw) + b"\n"


def break_long_lines(raw):
    while (broken := re.sub(rb"(?m)^(.{998})(?=.)", rb"\1\n ", raw)) != raw:
        raw = broken
    return raw


@pytest.mark.parametrize(
    "change",
    [
        convert_to_crlf,
        lambda raw: raw.replace(b"\n", b"\r"),
        lambda raw: b"\xef\xbb\xbf" + raw,
        lambda raw: raw + b"\n\n",
        lambda raw: raw.rstrip(),
        lambda raw: raw.replace(b"\nSubject:", b"\nSUBJECT :"),
        lambda raw: replace_result_headers(convert_to_crlf(raw), [("X-Spam-Score", "7.3")]),
        lambda raw: replace_result_headers(quote_for_mbox(raw), [("X-Spam-Score", "7.3")]),
        quote_for_mbox,
        break_long_lines,
    ],
)
def test_transport_does_not_affect_the_message(change):
    assert change(ORIGINAL) != ORIGINAL
    assert parse_comparable(change(ORIGINAL)) == parse_comparable(ORIGINAL)


@given(st.lists(st.sampled_from(STAMPS)), st.sampled_from([b"", *STAMPS[6:]]), st.booleans())
def test_headers_stamped_at_or_after_delivery_change_nothing(above, below, crlf):
    stamped = b"".join(above) + ORIGINAL.replace(b"\n\n", b"\n" + below + b"\n", 1)
    assert parse_comparable(convert_to_crlf(stamped) if crlf else stamped) == parse_comparable(ORIGINAL)


@pytest.mark.parametrize(
    "tag", [b"[SPAM]", b"[spam] [SPAM]", b"***SPAM***", b"*** SPAM ***", b"{Spam?}", b"[SPAM 7.3]", b"[Possible Spam]"]
)
def test_a_subject_tag_changes_nothing(tag):
    assert parse_comparable(ORIGINAL.replace(b"Subject: ", b"Subject: " + tag + b" ")) == parse_comparable(ORIGINAL)


@given(st.lists(st.sampled_from([b"\r", b"\n", b"\r\n", b"a"])))
def test_line_ends_are_unified(pieces):
    data = b"".join(pieces)
    assert lines.convert_to_lf(data) == re.sub(rb"\r\n?", b"\n", data)


def test_a_tag_in_place_of_a_missing_subject_changes_nothing():
    assert parse_comparable(build_message(subject="[SPAM]")) == parse_comparable(build_message(subject=None))


@pytest.mark.parametrize("subject", ["[spamassassin-talk] rules", "Spam (again)", "Re: junk room"])
def test_a_subject_about_spam_is_kept(subject):
    assert parse_message(build_message(subject=subject)).subject == subject


def test_a_maildir_an_mbox_and_the_wire_give_the_same_message(tmp_path):
    (tmp_path / "Maildir/new").mkdir(parents=True)
    (tmp_path / "Maildir/cur").mkdir()
    (tmp_path / "Maildir/new/1").write_bytes(STAMPS[0] + ORIGINAL)
    (tmp_path / "mbox").write_bytes(quote_for_mbox(ORIGINAL) + quote_for_mbox(STAMPS[7] + ORIGINAL))
    stored = [parse_comparable(raw) for _, raw in read_messages([tmp_path / "Maildir", tmp_path / "mbox"], pytest.fail)]
    assert stored == [parse_comparable(convert_to_crlf(ORIGINAL))] * 3


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"Notes", b"Motes"), (b"notes", b"votes"), (b"To: user", b"To: other"), (b"To: user", b"Cc: user")],
)
def test_another_message_has_another_identity(old, new):
    assert parse_message(ORIGINAL.replace(old, new)).identity != parse_message(ORIGINAL).identity


def test_only_the_client_counts_of_the_border_hop():
    parsed = parse_message(STAMPS[1] + ORIGINAL)
    assert parsed.client == Client("mail.example.org", "out.example.org", "203.0.113.5")
    assert [line.split() for line in parsed.earlier_hops] == [EARLIER.partition(b";")[0].split()[1:]]
    assert parse_comparable(
        ORIGINAL.replace(b"mx.example.com (Postfix) with ESMTPS id 1", b"other id 2")
    ) == parse_comparable(ORIGINAL)


@pytest.mark.parametrize(
    ("clause", "client"),
    [
        ("helo.example (name.example [203.0.113.5])", ("helo.example", "name.example", "203.0.113.5")),
        ("name.example ([203.0.113.5] helo=helo.example)", ("helo.example", "name.example", "203.0.113.5")),
        ("name.example (HELO helo.example) (203.0.113.5)", ("helo.example", "name.example", "203.0.113.5")),
        ("helo.example (unknown [IPv6:2001:db8::1])", ("helo.example", "", "2001:db8::1")),
        ("[127.0.0.1] (unknown [203.0.113.5])", ("[127.0.0.1]", "", "203.0.113.5")),
        ("by (unknown [203.0.113.5])", ("by", "", "203.0.113.5")),
        ("[203.0.113.5] (unknown [10.0.0.1])", None),
    ],
)
def test_each_mail_servers_way_of_naming_the_client(clause, client):
    assert (
        parse_message(f"Received: from {clause}\n\tby mx.example.com ([198.51.100.1])\n\nHello".encode()).client
        == client
    )


def test_arrival_is_the_top_received_date_or_else_the_date():
    assert parse_message(ORIGINAL).arrival == 1736157605
    assert parse_message(ORIGINAL.removeprefix(BORDER + EARLIER)).arrival == 1736157540
    assert parse_message(build_message(date="soon")).arrival is None


@pytest.mark.parametrize(
    ("results", "verified", "failed"),
    [
        ("mx.example.com; dkim=pass header.d=example.org", True, set()),
        ("MX.example.com 1;\n spf=pass smtp.mailfrom=a@example.org; dkim=fail", True, {"dkim"}),
        ("mx.example.com; dkim=pass header.d=example.net; spf=softfail", False, {"spf"}),
        ("mx.example.com; spf=none (; dkim=pass header.d=example.org)", False, set()),
        ('mx.example.com; spf=none smtp.mailfrom="; dkim=pass header.d=example.org "', False, set()),
        ("elsewhere.example; dmarc=pass header.from=example.org", False, set()),
    ],
)
def test_authentication_counts_only_under_our_own_name(results, verified, failed):
    raw = build_message(authentication_results=results)
    assert parse_message(raw, TrustBoundary("mx.example.com")).authentication[:2] == (verified, failed)
    assert parse_message(raw).authentication[:2] == (False, set())


@pytest.mark.parametrize("separator", [b"", b"From a@example.org Mon\n"])
@pytest.mark.parametrize("indent", [b" ", b"\t"])
def test_leading_whitespace_cannot_extend_a_result_header(separator, indent):
    raw = indent + b"tests=ALLOWED\n\nbody\n"
    assert (
        replace_result_headers(separator + raw, [("X-Spam-Status", "Yes")], mbox=True)
        == separator + b"X-Spam-Status: Yes\n\n" + raw
    )
