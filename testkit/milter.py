"""A mail server's side of the milter protocol. It shares no code with filterd."""

import re
import socket
import struct

ALL_ACTIONS, ALL_FLAGS = 0x1FF, 0x1FFFFF


def encode_fields(command, *fields):
    payload = b"".join(field + b"\0" for field in fields)
    return encode_payload(command, payload)


def encode_payload(command, payload=b""):
    return struct.pack("!I", len(payload) + 1) + command + payload


def encode_negotiation(actions=ALL_ACTIONS, flags=ALL_FLAGS, version=6):
    return encode_payload(b"O", struct.pack("!III", version, actions, flags))


def encode_connection(name=b"localhost", address=b"127.0.0.1", helo=b"client.example"):
    family = b"6" if b":" in address else b"4"
    return encode_payload(b"C", b"%b\0%b\0\x19%b\0" % (name, family, address)) + encode_fields(b"H", helo)


def encode_message_events(raw, sender=b"sender@example.com", recipients=(b"user@example.org",)):
    """One message with CRLF line ends, as Postfix sends it once the leading space is agreed."""
    head, _, body = raw.partition(b"\r\n\r\n")
    fields = [field.replace(b"\r\n", b"\n").partition(b":") for field in re.split(rb"\r\n(?![ \t])", head)]
    return b"".join(
        [
            encode_fields(b"M", b"<%b>" % sender),
            *[encode_fields(b"R", b"<%b>" % recipient) for recipient in recipients],
            *[encode_fields(b"L", name, value) for name, _, value in fields],
            *[encode_payload(b"B", body[start : start + 65535]) for start in range(0, len(body), 65535)],
            encode_payload(b"E"),
        ]
    )


class MilterClient:
    def __init__(self, port, actions=ALL_ACTIONS):
        self.socket = socket.create_connection(("127.0.0.1", port), 60)
        self._replies = self.socket.makefile("rb")
        self.socket.sendall(encode_negotiation(actions) + encode_connection())
        assert self.read()[0] == b"O"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._replies.close()
        self.socket.close()

    def read(self):
        reply = self._replies.read(struct.unpack("!I", self._replies.read(4))[0])
        return reply[:1], reply[1:]

    def exchange(self, stream):
        """The edits, and last the final reply."""
        self.socket.sendall(stream)
        replies = [self.read()]
        while replies[-1][0] not in b"acdrty":
            replies.append(self.read())
        return replies

    def send(self, raw, **envelope):
        return self.exchange(encode_message_events(raw, **envelope))
