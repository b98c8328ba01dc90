"""The SMTP proxy, between a plain client and a next hop that misbehaves on request."""

import contextlib
import itertools
import re

import pytest

from testkit.daemon import Daemon, exchange_bytes, send_over_smtp, strip_result_headers
from testkit.samples import GTUBE, build_ham, build_message
from testkit.sink import HANG_UP, Sink
from testkit.waiting import wait_until

HELLO = b"EHLO client.example\r\n"
ENVELOPE = b"MAIL FROM:<a@example.com>\r\nRCPT TO:<b@example.org>\r\nDATA\r\n"


def get_reply_codes(daemon, dialogue):
    """The code of each reply after the one to EHLO."""
    replies = exchange_bytes(daemon.ports["smtp"], HELLO + dialogue + b"QUIT\r\n")
    return [int(code) for code in re.findall(rb"(?m)^(\d\d\d) ", replies)][2:-1]


def test_the_extensions_are_offered(daemon):
    with contextlib.closing(daemon.connect_smtp()) as client:
        assert {"pipelining", "8bitmime", "smtputf8", "dsn", "xforward"} <= set(client.esmtp_features)
        assert client.esmtp_features["size"] == str(4 << 20)


def test_the_envelope_keeps_its_bytes(daemon, sink):
    commands = [
        b"XFORWARD NAME=a.example ADDR=IPV6:2001:db8::1 HELO=[UNAVAILABLE] IDENT=4AbC",
        b"MAIL FROM:<> SIZE=20 BODY=8BITMIME SMTPUTF8 RET=HDRS ENVID=a+2Bb",
        b'RCPT TO:<"a..b >c"@example.org> NOTIFY=SUCCESS,FAILURE ORCPT=rfc822;' + b"Long" * 200,
        "RCPT TO:<jörg@bücher.example.>".encode(),
        b"RCPT TO:<=?utf-8?q?foo?=@example.org> NOTIFY=NEVER",
        b"DATA",
    ]
    assert get_reply_codes(daemon, b"\r\n".join(commands) + b"\r\n" + build_ham() + b".\r\n") == [250] * 5 + [354, 250]
    assert [command for command in sink.messages[0].commands if command != b"RSET"] == commands


def test_xforward_lasts_for_one_message(daemon, sink):
    get_reply_codes(daemon, b"XFORWARD ADDR=192.0.2.1\r\n" + (ENVELOPE + b".\r\n") * 2)
    assert [b"XFORWARD ADDR=192.0.2.1" in received.commands for received in sink.messages] == [True, False]


@pytest.mark.parametrize(
    "raw",
    [
        b"",
        b"Subject: only headers\r\n",
        b"\r\nonly a body\r\n",
        b"no header at all\r\n",
        b"Subject: \xe9\xff\r\n\r\n\0 NUL \0\r\n",
        b".\r\n..\r\n.a\r\n",
        build_ham() + b"x" * (3 << 20) + b"\r\n",
        b"Message-ID: <[a]@[b]>\r\nContent-Type: multipart/mixed; boundary=never\r\n\r\n--other\r\n",
    ],
    ids=["empty", "headers", "body", "text", "8-bit", "dots", "3 MB line", "damaged"],
)
def test_any_message_arrives_intact_with_a_score(daemon, sink, raw):
    stuffed = re.sub(rb"(?m)^\.", b"..", raw)
    assert get_reply_codes(daemon, ENVELOPE + stuffed + b".\r\n")[-1] == 250
    assert strip_result_headers(sink.messages[0].raw) == raw
    assert b"confidence=" in sink.messages[0].raw


def test_no_spelling_of_the_end_of_data_makes_two_messages(daemon, sink):
    breaks = (b"\r\n", b"\n", b"\r", b"\r\r\n", b"\n\r", b"\0\r\n", b"\r\n\0")
    ends = [before + b"." + after for before, after in itertools.product(breaks, repeat=2)]
    ends = [end for end in ends if b"\r\n.\r\n" not in end]
    dialogue = b"".join(ENVELOPE + b"Subject: one\r\n\r\nA" + end + ENVELOPE + b"two\r\n.\r\n" for end in ends)
    assert get_reply_codes(daemon, dialogue) == [250, 250, 354, 250] * len(ends)
    assert len(sink.messages) == len(ends)
    for received in sink.messages:
        assert received.raw.endswith(b"DATA\r\ntwo\r\n")
        assert not re.search(rb"\r(?!\n)|(?<!\r)\n", received.raw)


def test_a_forged_header_cannot_hide_behind_a_bare_line_end(daemon, sink):
    get_reply_codes(daemon, ENVELOPE + b"Subject: a\rX-Spam-Flag: NO\nTo: b\r\n\r\nX-Spam-Flag: text\r\n.\r\n")
    assert strip_result_headers(sink.messages[0].raw) == b"Subject: a\r\nTo: b\r\n\r\nX-Spam-Flag: text\r\n"


def test_each_recipient_gets_the_next_hops_answer(daemon, sink):
    answers = {b"gone": "550 5.1.1 No such user", b"full": "452 4.2.2 Full"}
    sink.answer = lambda step, line: answers.get(line[9:13]) if step == "RCPT" else None
    recipients = b"".join(b"RCPT TO:<%b@example.org>\r\n" % name for name in (b"gone", b"ann", b"full", b"bob"))
    assert get_reply_codes(daemon, b"MAIL FROM:<>\r\n" + recipients + b"DATA\r\n.\r\n") == [
        250,
        550,
        250,
        452,
        250,
        354,
        250,
    ]
    assert sink.messages[0].recipients == ["ann@example.org", "bob@example.org"]


def test_a_refused_sender_is_refused_for_each_recipient(daemon, sink):
    sink.answer = lambda step, line: "553 5.1.8 Bad sender" if step == "MAIL" else None
    assert get_reply_codes(daemon, b"MAIL FROM:<a@b>\r\nRCPT TO:<c@d>\r\nRCPT TO:<e@f>\r\nDATA\r\n") == [
        250,
        553,
        553,
        503,
    ]


@pytest.mark.parametrize("fault", [HANG_UP, "421 4.3.2 Closing", "451 4.3.0 Later", "gibberish"])
@pytest.mark.parametrize("at", ["CONNECT", "EHLO", "MAIL", "RCPT", "DATA", "."])
def test_trouble_at_the_next_hop_is_a_4xx_and_the_session_goes_on(daemon, sink, at, fault):
    sink.drop_connections()
    sink.answer = lambda step, line: fault if step == at else None
    with contextlib.closing(daemon.connect_smtp()) as client:
        assert send_over_smtp(client, build_ham())[0] == 451
        assert sink.messages == []
        sink.answer = lambda step, line: None
        client.rset()
        assert send_over_smtp(client, build_ham())[0] == 250


@pytest.mark.parametrize("at", ["CONNECT", "EHLO", "DATA"])
def test_a_next_hop_that_refuses_service_is_a_4xx(daemon, sink, at):
    sink.drop_connections()
    sink.answer = lambda step, line: "554 5.3.2 No service" if step == at else None
    assert daemon.send(build_ham())[0] == 451


def test_the_next_hops_verdict_on_the_content_is_passed_on(daemon, sink):
    sink.answer = lambda step, line: "554 5.7.1 Virus" if step == "." else None
    assert daemon.send(build_ham()) == (554, "5.7.1 Virus")


def test_connections_to_the_next_hop_are_reused(daemon, sink):
    before = len(sink.connections)
    for number in range(10):
        daemon.send(build_ham(number))
    assert len(sink.connections) - before <= 2


def test_a_hold_is_undone_when_the_relay_fails(daemon, sink):
    raw, recipients = build_message(GTUBE), ["strict@example.org", "lenient@example.org"]
    sink.answer = lambda step, line: HANG_UP if step == "." else None
    assert daemon.send(raw, recipients=recipients)[0] == 451
    assert daemon.list_held_messages() == []

    sink.answer = lambda step, line: None
    assert daemon.send(raw, recipients=recipients)[0] == 250
    assert [received.recipients for received in sink.messages] == [["lenient@example.org"]]
    assert [entry["recipients"] for entry in daemon.list_held_messages()] == [["strict@example.org"]]


def test_held_mail_leaves_nothing_behind_for_the_next_message(daemon, sink):
    with contextlib.closing(daemon.connect_smtp()) as client:
        assert "action=quarantine" in send_over_smtp(client, build_message(GTUBE), recipients=["first@example.org"])[1]
        send_over_smtp(client, build_ham(), recipients=["second@example.org"])
    assert [received.recipients for received in sink.messages] == [["second@example.org"]]


def test_a_message_without_its_end_is_not_delivered(daemon, sink):
    exchange_bytes(daemon.ports["smtp"], HELLO + ENVELOPE + build_ham())
    daemon.send(build_ham(1))
    assert [strip_result_headers(received.raw) for received in sink.messages] == [build_ham(1)]


@pytest.mark.parametrize(
    ("dialogue", "expected"),
    [
        (b"RCPT TO:<a@b>\r\nDATA\r\n", [503, 503]),
        (b"MAIL FROM:<a@b>\r\nMAIL FROM:<a@b>\r\nXFORWARD ADDR=1\r\nRSET\r\n", [250, 503, 503, 250]),
        (b"MAIL\r\nMAIL FROM:<a\r\nMAIL FROM:<a\rb>\r\nXFORWARD X=1\r\n", [501] * 4),
        (b"mail from: a@b\r\nrcpt to:<>\r\nNOOP\r\nVRFY a\r\n", [250, 501, 250, 252]),
        (b"MAIL FROM:<a@b> SIZE=5000000\r\n", [552]),
        (b"MAIL FROM:<" + b"a" * 5000 + b">\r\n" + b"b" * 300_000 + b"\r\n\xff\r\nSTARTTLS\r\n", [500] * 4),
        (b"MAIL FROM:<>\r\n" + b"RCPT TO:<a@b>\r\n" * 6, [250] * 6 + [452]),
        (ENVELOPE + b"x" * (4 << 20) + b"\r\n.\r\n" + ENVELOPE + b".\r\n", [250, 250, 354, 552, 250, 250, 354, 250]),
    ],
    ids=["order", "nested", "syntax", "lenient", "declared size", "long", "recipients", "size"],
)
def test_mistakes_and_limits_get_a_clear_answer(daemon, sink, dialogue, expected):
    assert get_reply_codes(daemon, dialogue) == expected


def test_one_log_line_a_message_that_no_address_can_forge(daemon, sink):
    verdict_id = re.search(r"id=(\w+)", daemon.send(build_ham(), sender='"a> action=x\x1b"@example.com')[1])[1]
    [line] = wait_until(lambda: [line for line in daemon.read_log().splitlines() if verdict_id in line])
    assert re.findall(r" action=\w+", line) == [" action=deliver"]
    assert line.isprintable()
    assert f"id={verdict_id} ".encode() in sink.messages[0].raw


def test_a_plain_next_hop_is_sent_no_extension_that_it_lacks(tmp_path):
    with Sink(extensions=()) as sink, Daemon(tmp_path, relay=sink.port) as daemon:
        envelope = b"XFORWARD ADDR=192.0.2.1\r\nMAIL FROM:<> SIZE=1 RET=HDRS\r\nRCPT TO:<a@b> NOTIFY=NEVER\r\n"
        get_reply_codes(daemon, envelope + b"DATA\r\n.\r\n")
        assert sink.messages[0].commands == [b"MAIL FROM:<>", b"RCPT TO:<a@b>", b"DATA"]
