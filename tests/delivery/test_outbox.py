import pytest

from filterd.common.envelope import Envelope, Recipient
from filterd.config.socket_address import SocketAddress
from filterd.delivery.outbox import Outbox
from testkit.sink import EXTENSIONS, Sink

HEADER = b"Require-TLS-ESMTP: yes\r\n"
MESSAGE = b"Subject: invoice\r\n\r\nHello\r\n"


def send_message(raw, parameters, extensions=EXTENSIONS):
    envelope = Envelope(b"a@example.com", (Recipient(b"b@example.org"),), parameters)
    with Sink(extensions=extensions) as sink, Outbox("test.example") as outbox:
        assert outbox.send_message(SocketAddress(str(sink.port)), envelope, raw) == {}
    [received] = sink.messages
    return received.commands[0].removeprefix(b"MAIL FROM:<a@example.com>").strip(), received.raw


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (MESSAGE, HEADER + MESSAGE),
        (HEADER + MESSAGE, HEADER + MESSAGE),
        (MESSAGE + HEADER, HEADER + MESSAGE + HEADER),
        (b"Require-TLS-ESMTP: no\r\n" + MESSAGE, HEADER + b"Require-TLS-ESMTP: no\r\n" + MESSAGE),
    ],
)
@pytest.mark.parametrize("parameter", [b"REQUIRETLS", b"requiretls"])
def test_requiretls_becomes_a_header_when_the_next_hop_lacks_the_extension(raw, expected, parameter):
    assert send_message(raw, b"BODY=8BITMIME " + parameter) == (b"BODY=8BITMIME", expected)


def test_requiretls_stays_a_parameter_when_the_next_hop_offers_the_extension():
    assert send_message(MESSAGE, b"REQUIRETLS", ("REQUIRETLS",)) == (b"REQUIRETLS", MESSAGE)


@pytest.mark.parametrize(("extensions", "expected"), [((), b""), (("MT-PRIORITY",), b"MT-PRIORITY=3")])
def test_other_parameters_are_sent_only_if_the_next_hop_offers_their_extension(extensions, expected):
    assert send_message(MESSAGE, b"MT-PRIORITY=3", extensions) == (expected, MESSAGE)
