"""One SMTP connection to the next hop."""

import asyncio
import re
import time
from collections.abc import Sequence
from typing import cast

from filterd.common.errors import FilterdError
from filterd.config.socket_address import SocketAddress

_QUEUE_ID = re.compile(rb"(?:queued as |id=)([\w-]{1,40})")  # Postfix, Exim
_MAX_REPLY_LENGTH = 1 << 16
_CONNECT_TIMEOUT_SECONDS = 30
_MAX_JOINED_BYTES = 1 << 17


class RelayError(FilterdError):
    """The next hop does not have the message."""


class SmtpClient(asyncio.Protocol):
    def __init__(self, address: SocketAddress, timeout: float) -> None:
        self.address = address
        self.connect_time = time.monotonic()
        self.greeting = b""
        self.extensions: dict[bytes, list[bytes]] = {}
        self.is_open = False
        self._timeout = timeout
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._request_time = 0.0
        self._buffer = b""
        self._lines: list[bytes] = []  # of the reply that is arriving
        self._replies: list[bytes] = []
        self._expected_reply_count = 1  # the greeting
        self._reply_future: asyncio.Future[list[bytes]] = self._loop.create_future()

    @classmethod
    async def connect(cls, address: SocketAddress, hostname: str, step_timeout: float) -> SmtpClient:
        client = cls(address, step_timeout)
        try:
            async with asyncio.timeout(min(step_timeout, _CONNECT_TIMEOUT_SECONDS)):
                if address.path:
                    await client._loop.create_unix_connection(lambda: client, address.path)
                else:
                    await client._loop.create_connection(lambda: client, address.host, address.port)
        except OSError as error:
            raise RelayError(f"cannot connect to the next hop {address}: {error.strerror or 'timed out'}") from None
        [client.greeting] = await client._wait_for_replies()
        client.require_reply_code(client.greeting, b"220")
        [reply] = await client.send_commands([b"EHLO %b\r\n" % hostname.encode()])
        client.require_reply_code(reply, b"250")
        extensions = [line[4:].upper().split() for line in reply.splitlines()[1:]]
        client.extensions = {extension[0]: extension[1:] for extension in extensions if extension}
        return client

    async def send_commands(self, commands: Sequence[bytes]) -> list[bytes]:
        """A reply for each command, in one round trip where the next hop allows it."""
        if len(commands) > 1 and b"PIPELINING" not in self.extensions:
            return [(await self.send_commands([command]))[0] for command in commands]
        self._write_request(commands, len(commands))
        return await self._wait_for_replies()

    async def send_data(self, pieces: Sequence[bytes | memoryview]) -> bytes:
        self._write_request(pieces, 1)
        return (await self._wait_for_replies())[0]

    def _write_request(self, pieces: Sequence[bytes | memoryview], replies: int) -> None:
        if not self.is_open:
            raise RelayError(f"the next hop {self.address} closed the connection")
        self._expected_reply_count = replies
        self._reply_future = self._loop.create_future()
        if sum(map(len, pieces)) < _MAX_JOINED_BYTES:
            self._transport.write(b"".join(pieces))
        else:
            self._transport.writelines(pieces)

    def require_reply_code(self, reply: bytes, code: bytes) -> None:
        if not reply.startswith(code):
            self.abort()
            raise RelayError(f"the next hop {self.address} said: {format_reply(reply)}")

    def quit(self) -> None:
        if self.is_open:
            self.is_open = False
            self._transport.write(b"QUIT\r\n")
            self._transport.close()

    def abort(self, reason: str = "") -> None:
        self.is_open = False
        self._transport.abort()
        if reason and not self._reply_future.done():
            self._reply_future.set_exception(RelayError(f"the next hop {self.address} {reason}"))

    async def _wait_for_replies(self) -> list[bytes]:
        self._request_time = self._loop.time()
        self._timer = self._timer or self._loop.call_later(self._timeout, self._check_timeout)
        try:
            return await self._reply_future
        except asyncio.CancelledError:
            self.abort()  # a reply is outstanding, so the connection cannot be reused
            raise

    def _check_timeout(self) -> None:
        # One timer serves many requests: setting and cancelling one for each would double their cost.
        remaining_seconds = self._request_time + self._timeout - self._loop.time()
        self._timer = self._loop.call_later(remaining_seconds, self._check_timeout) if remaining_seconds > 0 else None
        if remaining_seconds <= 0 and not self._reply_future.done():
            self.abort(f"did not answer in {self._timeout:g} s")

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.is_open = True

    def connection_lost(self, error: Exception | None) -> None:
        self.abort("closed the connection")
        if self._timer:
            self._timer.cancel()

    def data_received(self, data: bytes) -> None:
        *lines, self._buffer = (self._buffer + data).split(b"\n")
        for line in lines:
            if self._reply_future.done() or not line[:3].isdigit() or line.startswith(b"421"):
                self.abort(f"said: {format_reply(line)}")
                return
            self._lines.append(line.rstrip(b"\r"))
            if line[3:4] != b"-":
                self._replies.append(b"\r\n".join(self._lines))
                self._lines = []
                if len(self._replies) == self._expected_reply_count:
                    self._reply_future.set_result(self._replies)
                    self._replies = []
        if (self._buffer or self._lines) and len(self._buffer) + sum(map(len, self._lines)) > _MAX_REPLY_LENGTH:
            self.abort(f"sent a reply of more than {_MAX_REPLY_LENGTH} bytes")


def parse_queue_id(reply: bytes) -> str:
    return match[1].decode() if (match := _QUEUE_ID.search(reply)) else ""


def format_reply(reply: bytes) -> str:
    """A reply as one line that is safe in a terminal or a log."""
    return repr(b" ".join(reply[:500].split()))[2:-1]
