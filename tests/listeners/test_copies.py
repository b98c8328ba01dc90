"""Recipients with different verdicts, and outbound mail, through each listener."""

import pytest

from testkit.daemon import Daemon, build_spamd_request, exchange_bytes, strip_result_headers
from testkit.exim import Exim
from testkit.milter import MilterClient
from testkit.samples import GTUBE, build_ham, build_message
from testkit.sink import HANG_UP, Sink

RECIPIENTS = ["a@example.org", "lenient@example.org", "b@example.org"]
POLICY = {
    "block": ["bad.example"],
    "quarantine_at": "never",
    "recipients": {"lenient@example.org": {"tag_at": 2000}, "user@example.org": {"block": ["sender@example.com"]}},
}


@pytest.fixture(scope="module")
def _shared_servers(tmp_path_factory):
    listeners = ("smtp", "smtp_outbound", "milter", "spamd")
    with Sink() as sink, Daemon(tmp_path_factory.mktemp("copies"), listeners, sink.port, policy=POLICY) as daemon:
        yield daemon, sink


def list_copies(sink):
    return [(copy.recipients, b"X-Spam-Flag: YES" in copy.raw) for copy in sink.messages]


def test_the_proxy_relays_one_copy_for_each_verdict(daemon, sink):
    raw = build_message(GTUBE)
    assert daemon.send(raw, recipients=RECIPIENTS)[0] == 250
    assert list_copies(sink) == [(["a@example.org", "b@example.org"], True), (["lenient@example.org"], False)]
    assert {strip_result_headers(copy.raw) for copy in sink.messages} == {raw}


@pytest.mark.parametrize("fault", [HANG_UP, "451 4.3.0 Busy", "554 5.7.1 No"])
def test_a_failed_second_copy_defers_and_the_retry_sends_only_that_copy(daemon, sink, fault):
    raw = build_message(GTUBE)
    sink.answer = lambda step, line: fault if step == "." and sink.messages else None
    assert daemon.send(raw, recipients=RECIPIENTS)[0] == 451
    sink.answer = lambda step, line: None
    assert daemon.send(raw, recipients=RECIPIENTS)[0] == 250
    assert list_copies(sink) == [(["a@example.org", "b@example.org"], True), (["lenient@example.org"], False)]


@pytest.mark.parametrize("is_next_hop_up", [True, False])
def test_the_milter_removes_a_recipient_only_after_relaying_their_copy(daemon, sink, is_next_hop_up):
    sink.answer = lambda step, line: None if is_next_hop_up or step != "." else HANG_UP
    with MilterClient(daemon.ports["milter"]) as client:
        replies = client.send(build_message(GTUBE), recipients=[address.encode() for address in RECIPIENTS])
    removed = [payload for command, payload in replies if command == b"-"]
    assert removed == [b"<a@example.org>\0", b"<b@example.org>\0"] * is_next_hop_up
    assert list_copies(sink) == [(["a@example.org", "b@example.org"], True)] * is_next_hop_up
    assert not any(b"X-Spam-Flag" in payload for _, payload in replies)


def test_outbound_mail_is_relayed_unchanged_or_deferred(daemon, sink):
    raw = b"X-Spam-Flag: NO\r\n" + build_message(f"{GTUBE}\n.dot")
    dialogue = b"EHLO a\r\nMAIL FROM:<a@bad.example>\r\nRCPT TO:<b@example.net>\r\nDATA\r\n%b.\r\nQUIT\r\n"
    dialogue %= raw.replace(b"\n.", b"\n..")
    assert b"250 2.0.0 Ok action=skip" in exchange_bytes(daemon.ports["smtp_outbound"], dialogue)
    assert [copy.raw for copy in sink.messages] == [raw]
    sink.answer = lambda step, line: HANG_UP if step == "." else None
    assert b"\r\n451 " in exchange_bytes(daemon.ports["smtp_outbound"], dialogue)


@pytest.mark.parametrize(
    ("preamble", "is_blocked"),
    [
        (b"From x Wed\nX-Envelope-From: <x@bad.example>\nX-Envelope-To: a@example.org\n", True),
        (b"From x Wed\nX-Envelope-From: <sender@example.com>\nX-Envelope-To: user@example.org\n", True),
        (b'From x Wed\nX-Envelope-From: <sender@example.com>\nX-Envelope-To: "a, user@example.org, b"@x\n', False),
        (b"From x Wed\nReceived: by mx\nX-Envelope-From: <x@bad.example>\nX-Envelope-To: a@example.org\n", False),
    ],
)
def test_spamd_reads_only_the_envelope_that_exim_writes(daemon, preamble, is_blocked):
    request = build_spamd_request("SYMBOLS", preamble + build_ham())
    assert (b"BLOCKED" in exchange_bytes(daemon.ports["spamd"], request)) == is_blocked


def test_recipient_policy_applies_under_exim(daemon):
    with Exim(daemon.ports["spamd"]) as exim:
        assert exim.send(build_ham())[1].startswith("X-Spam-Flag: YES\n")
