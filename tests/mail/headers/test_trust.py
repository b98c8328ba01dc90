"""Text that a sender writes neither verifies a From address nor selects the border hop."""

import pytest

from filterd.common.trust import TrustBoundary
from filterd.config.policy import AddressPattern
from filterd.mail.headers.addresses import parse_mailbox
from filterd.mail.message import parse_message

AUTHSERV_ID = "mx.example.org"
NAME = "Authentication-Results"
PASS = "dmarc=pass header.from=example.com"
# Each passes Postfix's header_checks, and becomes a trusted field if lines are repaired before it is read.
SMUGGLED_FIELDS = [
    f"{NAME}:{'mx.exam':>975}\r\n ple.org; {PASS}",
    f"{NAME:<998}\r\n : {AUTHSERV_ID}; {PASS}",
    f"X-Note: a\r{NAME}: {AUTHSERV_ID}; {PASS}",
]
FORGED_HOP = "Received: from mail.example.com (mail.example.com [198.51.100.7])\r\n\tby mail.example.com\r\n"


def parse_authentication(fields, author="billing@example.com"):
    return parse_message(
        f"From: {author}\r\n{fields}\r\n\r\nHello\r\n".encode(), TrustBoundary(AUTHSERV_ID)
    ).authentication


@pytest.mark.parametrize("field", [*SMUGGLED_FIELDS, f"\r\n{NAME}: {AUTHSERV_ID}; {PASS}"])
def test_smuggled_field_is_not_trusted(field):
    assert not parse_authentication(field).verified


@pytest.mark.parametrize(
    ("results", "author", "expected"),
    [
        ("dkim=pass header.d=big.example", "ceo@big.example", True),
        ("dkim=pass header.i=@big.example header.s=a", "ceo@big.example", True),
        ("dkim=pass header.d=big.example", "ann@students.big.example", True),
        ("dkim=pass header.d=students.big.example", "ceo@big.example", False),
        ("spf=pass smtp.mailfrom=a@students.big.example", "ceo@big.example", False),
        ("dkim=pass header.d=news.big.example; dmarc=pass header.from=big.example", "ceo@big.example", True),
        ("dmarc=pass header.from=students.big.example", "ceo@big.example", False),
        ("dkim=pass header.d=github.io", "a@b.github.io", False),
        ("dkim=pass header.d=evil.xn--55qx5d.cn", "a@bank.xn--55qx5d.cn", False),
        ("dkim=pass header.d=xn--bcher-kva.example", "a@bücher.example", True),
        ("dkim=pass header.d=bücher.example", "a@xn--bcher-kva.example", True),
        ("dkim=pass header.d=fass.de", "a@faß.de", False),
        ("dkim=pass header.d=example.net header.i=x header.d=example.com x@example.net", "a@example.com", False),
        ("dkim=pass header.d=example.net header.i=@example.com", "a@example.com", False),
        ("spf=pass smtp.mailfrom=a@example.com b@example.net", "a@example.com", False),
        ("spf=pass smtp.mailfrom=example.net header.d=example.com", "a@example.com", False),
        ("spf=pass (ok) smtp.mailfrom=example.com (helo=a; envelope-from=a@example.com)", "a@example.com", True),
        (f"spf=pass smtp.mailfrom=example.net (helo=a; envelope-from=); {PASS} (@example.net)", "a@example.com", False),
        ("dkim=pass header.d=", "nobody", False),
    ],
)
def test_only_the_from_domain_or_its_parent_verifies(results, author, expected):
    assert parse_authentication(f"{NAME}: {AUTHSERV_ID}; {results}", author).verified is expected


@pytest.mark.parametrize(("identity", "expected"), [("a=3Db@example.net", True), ("@example.net=3B=20dkim=3D", False)])
def test_results_injected_through_the_dkim_identity_are_ignored(identity, expected):
    results = "dkim=pass header.d=example.net header.i=@example.net; dkim=pass header.d=example.com"
    fields = f"{NAME}: {AUTHSERV_ID}; {results}\r\nDKIM-Signature: v=1; d=example.net;\r\n\ti={identity}; s=a"
    assert parse_authentication(fields).verified is expected


def test_authserv_id_may_have_a_job_id():
    assert parse_authentication(f"{NAME}: {AUTHSERV_ID}/4Abc12; {PASS}").verified


def test_repeated_subject_prevents_verification_but_not_failures():
    results = "spf=fail; dkim=pass header.d=example.com"
    assert parse_authentication(f"Subject: a\r\nSubject: b\r\n{NAME}: {AUTHSERV_ID}; {results}")[:2] == (False, {"spf"})


@pytest.mark.parametrize(
    "value",
    [
        "mail.example.com.helo (unknown [203.0.113.5]) by mx.example.org",
        "helo=mail.example.com (unknown [203.0.113.5]) by mx.example.org",
        "ehlo (unknown [203.0.113.5]) by mx.example.org",
        "[10.0.0.1] (unknown [203.0.113.5]) by mx.example.org",
        "a" * 2000 + " (unknown [203.0.113.5]) by mx.example.org",
        "a" * 983 + "\r\n by (unknown [203.0.113.5]) by mx.example.org",
        "a" * 983 + "\r\n [10.0.0.1] (unknown [203.0.113.5]) by mx.example.org",
        'a (unknown [203.0.113.5]) by mx.example.org (Postfix) with ESMTP id 1 for <"a+ with imap"@example.org>',
        'a (unknown [203.0.113.5]) by mx.example.org id 1 for <"a by b with pop3"@example.org>',
        'a (unknown [203.0.113.5]) (Client CN "a by b with lmtp") by mx.example.org (Postfix) with ESMTPS',
        "[203.0.113.5] (helo=[10.0.0.1] ident=[10.0.0.2]) by mx.example.org with esmtp",
        "unknown (HELO a [10.0.0.1] by b) (203.0.113.5) by mx.example.org with SMTP",
    ],
    ids=lambda value: value[-90:],
)
def test_sender_cannot_select_the_border_hop(value):
    client = parse_message(f"Received: from {value}\r\n{FORGED_HOP}\r\nHello".encode()).client
    assert (client.name, client.address) == ("", "203.0.113.5")


@pytest.mark.parametrize(
    "value",
    [
        "mx.example.org ([203.0.113.25])\r\n\tby imap.example.org with LMTP\r\n\tid abc",
        "AM1.prod.example.org (2603:10a6:20b:1::10) by\r\n DB2.prod.example.org with HTTPS; 6 Jan 2027",
        "A.prod.outlook.com (2603:10a6::1) by B.eurprd01.prod.outlook.com (2603:10a6::2) with Microsoft SMTP Server",
    ],
)
def test_hops_after_acceptance_are_skipped(value):
    assert parse_message(f"Received: from {value}\r\n{FORGED_HOP}\r\nHello".encode()).client.address == "198.51.100.7"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("(<a@example.net>) ceo@example.org", "ceo@example.org"),
        ("Ann (a@example.org)", "a@example.org"),
        ('":-(" <Ann@Bücher.example> (x)', "ann@xn--bcher-kva.example"),
    ],
)
def test_parse_mailbox_finds_the_displayed_address(value, expected):
    assert parse_mailbox(value).address == expected


def test_list_entries_use_idna2008():
    assert AddressPattern("faß.de") == "xn--fa-hia.de" != AddressPattern("fass.de")
