"""Forged trust through a real Postfix, by content filter and by milter."""

import contextlib

import pytest

from filterd.common.trust import TrustBoundary
from filterd.mail.message import parse_message
from testkit.daemon import Daemon
from testkit.postfix import HOSTNAME, Postfix
from testkit.samples import build_message
from tests.mail.headers.test_trust import FORGED_HOP, NAME, PASS, SMUGGLED_FIELDS

POLICY = {"allow": ["billing@example.com"], "tag_only": True}


@pytest.fixture(scope="module", params=["smtp", "milter"])
def postfix(request, tmp_path_factory):
    with (
        Postfix(request.param) as postfix,
        Daemon(tmp_path_factory.mktemp("trust"), policy=POLICY, authserv_id=HOSTNAME, **postfix.get_daemon_options()),
    ):
        yield postfix


@pytest.mark.parametrize(
    "field",
    [
        *SMUGGLED_FIELDS,
        f"{NAME}: {HOSTNAME}/4Abc12; {PASS}",
        f"{NAME}\t: {HOSTNAME}; {PASS}",
        f"{NAME}: \0{HOSTNAME}; {PASS}",
        f"{NAME}:\r {HOSTNAME}; {PASS}",
        f"From a\r\n{NAME}: {HOSTNAME}; {PASS}",
        f">From a\r\n{NAME}: {HOSTNAME}; {PASS}",
    ],
    ids=lambda field: repr(field[:40]),
)
def test_forged_results_do_not_match_the_allow_list(postfix, field):
    raw = f"From: billing@example.com\r\n{field}\r\n".encode() + build_message("Hello", from_=None)
    assert postfix.send(raw)[0] == 250
    [delivery] = postfix.take_deliveries()
    assert "tests=" in delivery.result
    assert "ALLOWED" not in delivery.result
    assert not parse_message(delivery.raw, TrustBoundary(HOSTNAME)).sender_verified


@pytest.mark.parametrize("helo", ["mail.example.com.helo", "a" * 1500, "by"], ids=len)
def test_helo_and_recipient_do_not_select_the_border_hop(postfix, helo):
    with contextlib.closing(postfix.connect_smtp("ADDR=203.0.113.5 NAME=[UNAVAILABLE]")) as client:
        client.ehlo(helo)
        client.mail("a@example.net")
        client.docmd("RCPT", 'TO:<"ann+ with imap"@example.org>')
        assert client.data(FORGED_HOP.encode() + build_message("Hello"))[0] == 250
    border_client = parse_message(postfix.take_deliveries()[0].raw).client
    assert (border_client.name, border_client.address) == ("", "203.0.113.5")
