"""The milter codec: it fails only in its own way, and any split of the stream gives the same result."""

import re

from filterd.common.action import Action
from filterd.listeners.milter.codec import MilterSession, encode_packet
from filterd.listeners.milter.packets import ProtocolError, read_header_packets
from filterd.policy.verdict import Decision, Verdict
from testkit.milter import encode_connection, encode_fields, encode_message_events, encode_negotiation
from tests.fuzz.smtp import split_chunks

_MAIL = encode_message_events(b"X-Spam-Flag: NO\r\nSubject: a\r\n b\r\n\r\nHello\r\n", recipients=[b"a@x", b"b@x"])
WORDS = [b"\0\0\0\1E", b"\0\0\0\1A", b"\0\0\0\4M<>\0", b"\0\0\0\5La\0b\0", b"{auth_authen}", b"x-spam-"]
SEEDS = [
    b"\0"
    + encode_negotiation()
    + encode_connection(b"a.example", b"198.51.100.7")
    + _MAIL
    + encode_fields(b"A")
    + _MAIL
    + encode_fields(b"Q"),
    b"\6"
    + encode_negotiation(0x3F, 0x400, 2)
    + encode_connection(b"[::1]", b"::1")
    + encode_fields(b"D", b"M{auth_authen}", b"ann")
    + _MAIL,
    b"\x40"
    + encode_negotiation()
    + encode_fields(b"M", b"<>", b"SIZE=1")
    + encode_fields(b"D", b"Ei", b"4AB")
    + encode_fields(b"E")
    + encode_fields(b"K"),
]


def _run_session(chunks: list[bytes]) -> list[object]:
    session = MilterSession("mx.example.org", 300, 3)
    happened: list[object] = []
    try:
        for chunk in chunks:
            while mail := session.feed_bytes(chunk):
                chunk = b""
                actions = (Action.TAG, *[Action.QUARANTINE] * (len(mail.recipients) - 1))
                verdict = Verdict.from_decisions([Decision(action, None, 9.0, 5.0, ()) for action in actions])
                undated = re.sub(rb"ESMTP; [^\r]*", b"", mail.spool.read_bytes())
                happened += [mail.envelope, mail.sasl_login, undated, session.encode_verdict(mail, verdict)]
    except ProtocolError, EOFError:
        return [*happened, "ended"]
    return [*happened, bytes(session.replies)]


def check_header_packets(payloads: list[bytes]) -> None:
    stream = b"".join([encode_packet(b"L", payload) for payload in payloads])
    fields = [payload.replace(b"\0", b": ", 1).replace(b"\0", b"") for payload in payloads]
    block = b"".join([re.sub(rb"\r?\n", b"\r\n", field + b"\n") for field in fields])
    names = [field.partition(b":")[0].strip(b" \t").lower() for field in fields]
    expected = (block, [name for name in names if name.startswith(b"x-spam-")], len(payloads), len(stream))
    assert read_header_packets(stream + b"\0\0\0\3La", 0, b": ") == expected


def check_input(data: bytes) -> None:
    check_header_packets(data.split(b"L"))
    assert _run_session(split_chunks(data)) == _run_session([data[1:]])
