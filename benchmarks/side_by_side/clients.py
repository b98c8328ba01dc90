"""One load generator for every filter. Requests are built beforehand, so that sending them costs little."""

import re
import socket
import struct
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from benchmarks import driving
from testkit import milter
from testkit.daemon import build_spamd_request

CONNECTIONS = 8

# Milter protocol flags, from libmilter's mfdef.h.
_NO_END_OF_HEADERS, _NO_DATA, _LEADING_SPACE = 0x40, 0x200, 1 << 20
_NO_REPLIES = 0x80 | 0xFF000
_NEGOTIATION = milter.encode_negotiation(flags=_NO_END_OF_HEADERS | _NO_DATA | _LEADING_SPACE | _NO_REPLIES)
_CLIENT = milter.encode_connection(b"client.example", b"192.0.2.1")
_ENVELOPE = "From: sender@example.com\r\nRcpt: user@example.org\r\nIP: 192.0.2.1\r\nHelo: client.example\r\n"


def _connect(port: int) -> socket.socket:
    client = socket.socket()
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.connect(("127.0.0.1", port))
    return client


def _exchange_request(port: int, request: bytes) -> bytes:
    with _connect(port) as client:
        client.sendall(request)
        return b"".join(iter(lambda: client.recv(1 << 16), b""))


def _encode_http_request(path: str, raw: bytes, headers: str) -> bytes:
    return f"POST {path} HTTP/1.0\r\n{headers}Content-Length: {len(raw)}\r\n\r\n".encode() + raw


def _read_packet(replies) -> bytes:
    return replies.read(struct.unpack("!I", replies.read(4))[0])


def _negotiate_milter_flags(port: int) -> int:
    with _connect(port) as client, client.makefile("rb") as replies:
        client.sendall(_NEGOTIATION)
        (flags,) = struct.unpack("!I", _read_packet(replies)[9:13])
    assert flags & _NO_REPLIES == _NO_REPLIES, "this client does not wait for an answer to each step"
    return flags


def _encode_milter_session(raw: bytes, flags: int) -> bytes:
    head, _, body = raw.partition(b"\r\n\r\n")
    steps = [
        _CLIENT,
        milter.encode_fields(b"M", b"<sender@example.com>"),
        milter.encode_fields(b"R", b"<user@example.org>"),
    ]
    steps += [] if flags & _NO_DATA else [milter.encode_fields(b"T")]
    for field in re.split(rb"\r\n(?![ \t])", head.replace(b"\0", b"")):
        name, _, value = field.replace(b"\r\n", b"\n").partition(b":")
        steps.append(milter.encode_fields(b"L", name, value if flags & _LEADING_SPACE else value.removeprefix(b" ")))
    steps += [] if flags & _NO_END_OF_HEADERS else [milter.encode_fields(b"N")]
    steps += [milter.encode_payload(b"B", body[start : start + 65535]) for start in range(0, len(body), 65535)]
    return b"".join([*steps, milter.encode_fields(b"E")])


def _send_over_milter(port: int, session: bytes) -> None:
    with _connect(port) as client, client.makefile("rb") as replies:
        client.sendall(_NEGOTIATION)
        _read_packet(replies)
        client.sendall(session)
        while (reply := _read_packet(replies))[0] not in b"acdrty":
            pass
        assert not reply.startswith((b"t", b"y4")), reply
        client.sendall(milter.encode_fields(b"Q"))


def _send_over_spamd(port: int, request: bytes) -> None:
    reply = _exchange_request(port, request)
    assert b"\r\nSpam: " in reply, reply


def _send_over_http(port: int, request: bytes) -> None:
    reply = _exchange_request(port, request)
    assert b'"score"' in reply, reply


_SENDERS: dict[str, Callable[[int, bytes], None]] = {
    "milter": _send_over_milter,
    "spamd": _send_over_spamd,
    "http": _send_over_http,
}


def encode_requests(protocol: str, port: int, mail: Sequence[bytes]) -> list[bytes]:
    if protocol == "milter":
        flags = _negotiate_milter_flags(port)
        return [_encode_milter_session(raw, flags) for raw in mail]
    if protocol == "http":
        return [_encode_http_request("/checkv2", raw, f"{_ENVELOPE}Hostname: client.example\r\n") for raw in mail]
    return [
        build_spamd_request("CHECK", raw) if protocol == "spamd" else driving.encode_request("smtp", raw)
        for raw in mail
    ]


def send_requests(protocol: str, port: int, requests: Sequence[bytes], connections: int = CONNECTIONS) -> None:
    """Send without pacing. SMTP connections are reused; the other protocols get one a message."""
    if protocol == "smtp":
        driving.send_requests("smtp", port, requests, min(connections, len(requests)))
        return

    def run_connection(offset: int) -> None:
        for request in requests[offset::connections]:
            _SENDERS[protocol](port, request)

    with ThreadPoolExecutor(connections) as pool:
        list(pool.map(run_connection, range(connections)))


def send_paced(protocol: str, port: int, requests: Sequence[bytes], per_second: float) -> list[float]:
    """Return each latency in seconds from the scheduled send time. A slow reply does not delay the next send."""

    def send_request(request: bytes, scheduled_time: float) -> float:
        _SENDERS[protocol](port, request)
        return time.perf_counter() - scheduled_time

    with ThreadPoolExecutor(64) as pool:
        start_time, futures = time.perf_counter(), []
        for number, request in enumerate(requests):
            scheduled_time = start_time + number / per_second
            time.sleep(max(0, scheduled_time - time.perf_counter()))
            futures.append(pool.submit(send_request, request, scheduled_time))
        return [future.result() for future in futures]


def train_rspamd(port: int, mail: Sequence[tuple[bytes, bool]]) -> int:
    """Return the number learnt. rspamd skips duplicates, and messages of few words."""

    def learn_message(raw: bytes, is_spam: bool) -> bool:
        request = _encode_http_request("/learnspam" if is_spam else "/learnham", raw, "Learn-Type: bulk\r\n")
        return b'"success":true' in _exchange_request(port, request)

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        return sum(pool.map(learn_message, *zip(*mail, strict=True)))
