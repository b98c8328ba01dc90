"""A blocking interface to the next hop, for releases and digests."""

import asyncio
from typing import Self

from msgspec.structs import replace

from filterd.common.envelope import Envelope
from filterd.config.socket_address import SocketAddress
from filterd.delivery.relay import Relay, RelayError, RelayRefusedError, Transaction, encode_smtp_data
from filterd.delivery.smtp_client import format_reply

SEND_TIMEOUT_SECONDS = 60


class Outbox:
    """Connections are reused until the `with` block ends."""

    def __init__(self, hostname: str) -> None:
        self._hostname = hostname
        self._runner = asyncio.Runner()
        self._relays: dict[SocketAddress, Relay] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for relay in self._relays.values():
            relay.close_idle_connections(0)
        self._runner.close()

    def send_message(self, next_hop: SocketAddress, envelope: Envelope, raw: bytes) -> dict[int, str]:
        """Send a message that has CRLF line ends. Return the refused recipients' positions, each with the reason.

        After a RelayError, no recipient is known to have the message.
        """
        relay = self._relays.setdefault(next_hop, Relay(next_hop, self._hostname, SEND_TIMEOUT_SECONDS))
        try:
            return self._runner.run(asyncio.wait_for(_send_transaction(relay, envelope, raw), SEND_TIMEOUT_SECONDS))
        except TimeoutError:
            raise RelayError(f"the next hop {next_hop} took more than {SEND_TIMEOUT_SECONDS} s") from None


async def _send_transaction(relay: Relay, envelope: Envelope, raw: bytes) -> dict[int, str]:
    transaction = Transaction(relay)
    try:
        sender_reply, *replies = await transaction.send_envelope(envelope)
        if not sender_reply.startswith(b"2"):
            raise RelayRefusedError(relay.address, sender_reply)
        refusals = {index: format_reply(reply) for index, reply in enumerate(replies) if not reply.startswith(b"2")}
        if accepted := tuple(copy for index, copy in enumerate(envelope.recipients) if index not in refusals):
            await transaction.send_content(replace(envelope, recipients=accepted), encode_smtp_data(raw))
        return refusals
    finally:
        transaction.close()
