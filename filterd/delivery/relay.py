"""Relaying messages to the next hop over pooled connections."""

import re
import socket
import time
from collections.abc import Sequence

from filterd.common.envelope import Envelope, Recipient
from filterd.config.socket_address import SocketAddress
from filterd.delivery.smtp_client import RelayError, SmtpClient, format_reply
from filterd.mail.encoding.lines import stuff_dots
from filterd.mail.headers.results import convert_to_crlf, find_body_offset

__all__ = ["Relay", "RelayError", "RelayRefusedError", "Transaction", "encode_smtp_data", "send_message"]

_IDLE_TIMEOUT_SECONDS = 5  # an idle connection occupies one of the next hop's processes
_LIFETIME_SECONDS = 300
_MAX_RESET_COUNT = 50  # Postfix slows down a client after 100 of them
_MAX_COMMAND_LENGTH = 510
_BLOCK_SIZE = 1 << 18
# Any other parameter has the name of its extension.
_EXTENSION_BY_PARAMETER = {
    b"BODY": b"8BITMIME",
    b"BY": b"DELIVERBY",
    **dict.fromkeys((b"RET", b"ENVID", b"NOTIFY", b"ORCPT"), b"DSN"),
}
_REQUIRETLS_HEADER = re.compile(rb"(?im)^Require-TLS-ESMTP:[ \t]*yes\r$")


class RelayRefusedError(RelayError):
    """The next hop received the whole message and refused it."""

    def __init__(self, address: SocketAddress, reply: bytes) -> None:
        super().__init__(f"the next hop {address} said: {format_reply(reply)}")
        self.reply = reply


class Relay:
    """The next hop, and the idle connections to it."""

    def __init__(self, address: SocketAddress, hostname: str, timeout: float) -> None:
        self.address = address
        self._hostname = hostname
        self._timeout = timeout
        self._idle: list[tuple[SmtpClient, float, int]] = []  # with the time of last use and the reset count

    def set_destination(self, address: SocketAddress, timeout: float) -> None:
        self.address, self._timeout = address, timeout
        self.close_idle_connections(0)

    async def connect(self) -> SmtpClient:
        return await SmtpClient.connect(self.address, self._hostname, self._timeout)

    def acquire_connection(self) -> tuple[SmtpClient, int] | None:
        if not self._idle:
            return None
        client, _, reset_count = self._idle.pop()
        return client, reset_count

    def release_connection(self, client: SmtpClient, reset_count: int) -> None:
        now = time.monotonic()
        is_expired = reset_count >= _MAX_RESET_COUNT or now - client.connect_time >= _LIFETIME_SECONDS
        if client.is_open and client.address is self.address and not is_expired:
            self._idle.append((client, now, reset_count))
        else:
            client.quit()

    def close_idle_connections(self, seconds: float = _IDLE_TIMEOUT_SECONDS) -> None:
        while self._idle and time.monotonic() - self._idle[0][1] >= seconds:
            self._idle.pop(0)[0].quit()


class Transaction:
    """One SMTP transaction with the next hop. The caller must always close it."""

    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        self._client: SmtpClient | None = None
        self._reset_count = 0  # transactions abandoned on this connection since its last message
        self._accepted: list[Recipient] = []
        self._has_sender = False
        self._has_refusal = False  # Postfix slows down a connection after refusals

    async def send_envelope(self, envelope: Envelope) -> list[bytes]:
        """Return the reply to MAIL, then the reply to each RCPT."""
        self.close()
        if idle := self._relay.acquire_connection():
            self._client, self._reset_count = idle
            try:
                return await self._send_envelope_commands(self._client, envelope)
            except RelayError:
                pass  # closed while idle; a new connection may work
        self._client, self._reset_count = await self._relay.connect(), 0
        return await self._send_envelope_commands(self._client, envelope)

    async def add_recipient(self, envelope: Envelope) -> bytes:
        """Return the reply for the envelope's last recipient. The earlier ones were accepted."""
        newest = envelope.recipients[-1:]
        if self._client and self._has_sender:
            replies = await self._client.send_commands([_format_rcpt_command(newest[0], self._client)])
            self._record_replies(newest, replies)
            return replies[0]
        sender_reply, *_, recipient_reply = await self.send_envelope(envelope)
        return recipient_reply if self._has_sender else sender_reply

    async def send_content(self, envelope: Envelope, data: Sequence[bytes | memoryview]) -> bytes:
        """Send `data`, from `encode_smtp_data`, to all recipients, or raise and send it to none."""
        if not (self._client and self._client.is_open and tuple(self._accepted) == envelope.recipients):
            replies = await self.send_envelope(envelope)
            assert self._client
            for reply in replies:
                self._client.require_reply_code(reply, b"2")
        if b"REQUIRETLS" in envelope.parameters.upper().split() and b"REQUIRETLS" not in self._client.extensions:
            data = _add_requiretls_header(data)
        [reply] = await self._client.send_commands([b"DATA\r\n"])
        self._client.require_reply_code(reply, b"354")
        reply = await self._client.send_data(data)
        if not reply.startswith(b"2"):
            self._client.quit()
            raise RelayRefusedError(self._relay.address, reply)
        self._release_client(0)
        return reply

    def close(self) -> None:
        self._release_client(self._reset_count + 1)

    def _release_client(self, reset_count: int) -> None:
        if self._client and self._has_refusal:
            self._client.quit()
        elif self._client:
            self._relay.release_connection(self._client, reset_count)
        self._client, self._accepted, self._has_sender, self._has_refusal = None, [], False, False

    async def _send_envelope_commands(self, client: SmtpClient, envelope: Envelope) -> list[bytes]:
        preamble = [b"RSET\r\n"] if self._reset_count else []
        if envelope.client and b"XFORWARD" in client.extensions:
            preamble += _format_xforward_commands(envelope.client, client.extensions[b"XFORWARD"])
        mail = _format_path_command(b"MAIL FROM", envelope.sender, envelope.parameters, client)
        replies = await client.send_commands(
            [*preamble, mail, *[_format_rcpt_command(recipient, client) for recipient in envelope.recipients]]
        )
        if self._reset_count:
            client.require_reply_code(replies[0], b"2")
        self._record_replies(envelope.recipients, replies)
        self._has_sender = replies[len(preamble)].startswith(b"2")
        return replies[len(preamble) :]

    def _record_replies(self, recipients: Sequence[Recipient], replies: list[bytes]) -> None:
        if any(reply[:1] != b"2" for reply in replies):
            self._has_refusal = True
        recipient_replies = replies[len(replies) - len(recipients) :]
        self._accepted += [
            recipient for recipient, reply in zip(recipients, recipient_replies, strict=True) if reply[:1] == b"2"
        ]


async def send_message(address: SocketAddress, envelope: Envelope, raw: bytes, step_timeout: float = 240) -> bytes:
    """Send one message over a connection of its own, to all of its recipients or to none. Return the reply."""
    relay = Relay(address, socket.gethostname(), step_timeout)
    transaction = Transaction(relay)
    try:
        return await transaction.send_content(envelope, encode_smtp_data(convert_to_crlf(raw)))
    finally:
        transaction.close()
        relay.close_idle_connections(0)


def encode_smtp_data(*pieces: bytes | memoryview) -> list[bytes]:
    """Dot-stuff a message that has CRLF line endings, append the terminator, and return it in blocks."""
    blocks, starts_line = [], True
    for piece in pieces:
        for start in range(0, len(piece), _BLOCK_SIZE):
            block = bytes(piece[start : start + _BLOCK_SIZE])
            if starts_line and block.startswith(b"."):
                blocks.append(b".")
            blocks.append(stuff_dots(block))
            starts_line = block.endswith(b"\n")
    return [*blocks, b".\r\n" if starts_line else b"\r\n.\r\n"]


def _add_requiretls_header(data: Sequence[bytes | memoryview]) -> Sequence[bytes | memoryview]:
    """Postfix offers REQUIRETLS only over TLS. On other connections it reads the requirement from this header."""
    message = b"".join(data)
    if _REQUIRETLS_HEADER.search(message, 0, find_body_offset(message)):
        return data
    return [b"Require-TLS-ESMTP: yes\r\n", *data]


def _format_rcpt_command(recipient: Recipient, client: SmtpClient) -> bytes:
    return _format_path_command(b"RCPT TO", recipient.address, recipient.parameters, client)


def _format_path_command(verb: bytes, address: bytes, parameters: bytes, client: SmtpClient) -> bytes:
    if b"\n" in address or b"\r" in address:
        raise RelayError(f"the address {format_reply(address)} has a line break in it")
    words = [b"%b:<%b>" % (verb, address)]
    for parameter in parameters.split():
        # A parameter of an extension that the next hop lacks would get the message refused.
        keyword = parameter.partition(b"=")[0].upper()
        if _EXTENSION_BY_PARAMETER.get(keyword, keyword) in client.extensions:
            words.append(parameter)
    return b" ".join(words) + b"\r\n"


def _format_xforward_commands(attributes: Sequence[tuple[bytes, bytes]], supported_names: list[bytes]) -> list[bytes]:
    commands: list[bytes] = []
    for name, value in attributes:
        if name in supported_names:
            attribute = b" %b=%b" % (name, value)
            if commands and len(commands[-1]) + len(attribute) <= _MAX_COMMAND_LENGTH:
                commands[-1] += attribute
            else:
                commands.append(b"XFORWARD" + attribute)
    return [command + b"\r\n" for command in commands]
