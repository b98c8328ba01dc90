"""The SMTP proxy: aiosmtpd runs the session, and each transaction is mirrored to the next hop as it comes."""

import asyncio
import logging
import math
import time
from typing import Any

import aiosmtpd.smtp
from aiosmtpd.smtp import SMTP

from filterd.common.envelope import Envelope, Recipient
from filterd.common.spool import Spool
from filterd.delivery.relay import Relay, RelayError, RelayRefusedError, Transaction
from filterd.delivery.smtp_client import parse_queue_id
from filterd.listeners.copies import PartialDeliveries, encode_copy, split_copies
from filterd.listeners.listener import Connection, Listener
from filterd.listeners.smtp.codec import XFORWARD_NAMES, DataReader, parse_declared_size, parse_path, parse_xforward
from filterd.monitoring.log import format_envelope, write_log
from filterd.pipeline.pipeline import Pipeline
from filterd.policy.verdict import Verdict

MAX_COMMAND_BYTES = 4096

_VERBS = ("HELO", "EHLO", "XFORWARD", "MAIL", "RCPT", "DATA", "RSET", "NOOP", "VRFY", "QUIT")
_COMMANDS = [f"smtp_{verb}" for verb in _VERBS]
_EXTENSIONS = b"250-PIPELINING\r\n250-8BITMIME\r\n250-SMTPUTF8\r\n250-DSN\r\n250-ENHANCEDSTATUSCODES\r\n"
_OK = b"250 2.0.0 Ok"
_READ_BYTES = 1 << 18

# aiosmtpd would log every client's unknown command, in the client's own bytes, and prepare a line for each known one.
logging.getLogger("mail.log").disabled = True
aiosmtpd.smtp.sanitized_log = lambda *_: None


class _NoHooks:
    def __dir__(self) -> list[str]:
        return []


class SmtpConnection(Connection, SMTP):
    NAME = "smtp"
    command_size_limit = MAX_COMMAND_BYTES
    line_length_limit = 1 << 16  # only sizes the read buffer, since DATA is not read by lines

    def __init__(
        self, listener: Listener, pipeline: Pipeline, relay: Relay, partial_deliveries: PartialDeliveries
    ) -> None:
        Connection.__init__(self, listener, pipeline)
        hostname, loop = self.settings.hostname, listener.loop
        SMTP.__init__(self, _NoHooks(), enable_SMTPUTF8=True, hostname=hostname, ident="ESMTP filterd", loop=loop)
        self._replies: list[bytes] = []
        self._is_greeted = self._has_dots = False
        self._xforward_attributes: dict[bytes, bytes] = {}
        self._envelope: Envelope | None = None  # with the recipients that the next hop has accepted so far
        self._transaction = Transaction(relay)
        self._partial_deliveries = partial_deliveries
        self._next_hop_reply = b""
        self._deferral_reply = b""  # for every further command of a failed transaction

    def __dir__(self) -> list[str]:
        # aiosmtpd searches dir() for commands at each connection. This picks ours, in a tenth of the time.
        return _COMMANDS

    @staticmethod
    def format_disconnect_reply(detail: str) -> bytes:
        return f"421 4.3.2 {detail}\r\n".encode()

    def is_busy(self) -> bool:
        return self._envelope is not None

    async def smtp_HELO(self, hostname: str | None) -> None:
        await self._accept_greeting(hostname, b"250 %b" % self.hostname.encode())

    async def smtp_EHLO(self, hostname: str | None) -> None:
        size = self.settings.limits.message_size
        fields = (self.hostname.encode(), size, _EXTENSIONS, b" ".join(XFORWARD_NAMES))
        await self._accept_greeting(hostname, b"250-%b\r\n250-SIZE %d\r\n%b250 XFORWARD %b" % fields)

    async def _accept_greeting(self, hostname: str | None, reply: bytes) -> None:
        if not hostname:
            return await self.push(b"501 5.5.4 A hostname is required")
        self._reset_transaction()
        self._is_greeted = True
        return await self.push(reply)

    async def smtp_XFORWARD(self, arg: str | None) -> None:
        if self._envelope:
            return await self.push(b"503 5.5.1 XFORWARD must come before MAIL")
        if not (attributes := parse_xforward(_encode_argument(arg))):
            return await self.push(b"501 5.5.4 Syntax: XFORWARD name=value ...")
        self._xforward_attributes |= attributes
        return await self.push(_OK)

    async def smtp_MAIL(self, arg: str | None) -> None:
        if self.listener.is_draining and not self._envelope:
            return self.disconnect_client("Shutting down")
        if self._envelope or not self._is_greeted:
            return await self.push(b"503 5.5.1 Nested MAIL command" if self._envelope else b"503 5.5.1 Send EHLO first")
        if not (path := parse_path(b"FROM", _encode_argument(arg))):
            return await self.push(b"501 5.5.4 Syntax: MAIL FROM:<address>")
        if parse_declared_size(path[1]) > self.settings.limits.message_size:
            return await self.push(self._refuse_oversize())
        # MAIL goes to the next hop together with the first recipient, which saves a round trip.
        self._envelope = Envelope(path[0], (), path[1], tuple(self._xforward_attributes.items()))
        return await self.push(_OK)

    async def smtp_RCPT(self, arg: str | None) -> None:
        if not (envelope := self._envelope):
            return await self.push(b"503 5.5.1 Send MAIL first")
        if not (path := parse_path(b"TO", _encode_argument(arg))) or not path[0]:
            return await self.push(b"501 5.5.4 Syntax: RCPT TO:<address>")
        if len(envelope.recipients) >= (max_recipients := self.settings.limits.recipients):
            return await self.push(b"452 4.5.3 Too many recipients (limit %d)" % max_recipients)
        if self._deferral_reply:
            return await self.push(self._deferral_reply)
        extended = Envelope(
            envelope.sender, (*envelope.recipients, Recipient(*path)), envelope.parameters, envelope.client
        )
        self.deadline = math.inf
        try:
            reply = await self._transaction.add_recipient(extended)
        except RelayError as error:
            reply = self._deferral_reply = self.recorder.record_deferral(self.NAME, extended, error)
        if reply.startswith(b"2"):
            self._envelope = extended
        return await self.push(reply)

    async def smtp_DATA(self, arg: str | None) -> None:
        if not (envelope := self._envelope) or not envelope.recipients:
            return await self.push(self._deferral_reply or b"503 5.5.1 No recipient was accepted")
        await self.push(b"354 End data with <CR><LF>.<CR><LF>")
        with Spool(self.settings.limits.message_size) as spool:
            await self._receive_content(spool)
            self.deadline = math.inf
            reply = self._refuse_oversize() if spool.is_truncated else await self._build_final_reply(spool, envelope)
        self._reset_transaction()
        return await self.push(reply, must_flush=True)  # a client that misses this reply sends the message again

    async def smtp_RSET(self, arg: str | None) -> None:
        self._reset_transaction()
        await self.push(_OK)

    async def _receive_content(self, spool: Spool) -> None:
        data = DataReader(spool)
        while chunk := await self._reader.read(_READ_BYTES):
            if (rest := data.feed_bytes(chunk)) is not None:
                self._read_buffer[:0], self._has_dots = rest, data.has_dots
                return
        raise EOFError

    async def _build_final_reply(self, spool: Spool, envelope: Envelope) -> bytes:
        self._next_hop_reply = b""
        try:
            result = await self.process_message(spool, envelope)
        except Exception as error:
            if isinstance(error, RelayRefusedError) and error.reply.startswith(b"5"):
                write_log(f"action=refuse via={self.NAME} {format_envelope(envelope)} reason=relay: {error}")
                return error.reply
            return self.recorder.record_deferral(self.NAME, envelope, error)
        # The next hop's reply has its queue id, which links the two parts of the mail server's log.
        suffix = b" relayed: " + self._next_hop_reply.rpartition(b"\n")[2][:200] if self._next_hop_reply else b""
        return b"%b %b%b" % (_OK, result, suffix)

    async def process_message(self, spool: Spool, envelope: Envelope) -> bytes:
        """Return the text of the 250 reply."""
        verdict = await self.pipeline.filter_message(self.NAME, spool, envelope, self._relay_copies)
        return b"id=%b action=%b" % (verdict.id.encode(), verdict.action.encode())

    async def _relay_copies(self, raw: bytes, envelope: Envelope, verdict: Verdict) -> Verdict:
        relayed = self._partial_deliveries.pop_recipients(raw, envelope)
        for copy_envelope, copy_verdict in split_copies(envelope, verdict, relayed):
            try:
                await self.relay_copy(raw, copy_envelope, copy_verdict)
            except RelayError as error:
                if not relayed:
                    raise
                self._partial_deliveries.add_recipients(raw, envelope, relayed)
                # Never a 5xx, which would also report a failure for the recipients who have their copy.
                raise RelayError(f"{len(relayed)} recipient(s) have their copy, but {error}") from error
            relayed.update(copy_envelope.recipients)
            verdict.relay_queue_id = f"{verdict.relay_queue_id} {parse_queue_id(self._next_hop_reply)}".strip()
        return verdict

    async def relay_copy(self, raw: bytes, envelope: Envelope, verdict: Verdict | None) -> None:
        prefix = self.settings.policy.subject_prefix
        data = await self.pipeline.run_by_size(len(raw), encode_copy, raw, verdict, prefix, self._has_dots)
        started = time.perf_counter()
        self._next_hop_reply = await self._transaction.send_content(envelope, data)
        self.recorder.record_relay(time.perf_counter() - started)

    def _refuse_oversize(self) -> bytes:
        detail = f"The message is larger than {self.settings.limits.message_megabytes} MiB"
        self.recorder.record_refusal(self.NAME, "size", detail)
        return b"552 5.3.4 " + detail.encode()

    def _reset_transaction(self) -> None:
        self._transaction.close()
        self._envelope, self._xforward_attributes, self._deferral_reply = None, {}, b""

    # The remaining methods override aiosmtpd's I/O.

    def _cb_client_connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        super()._cb_client_connected(reader, writer)
        self._read_buffer: bytearray = reader._buffer  # type: ignore[attr-defined]

    async def push(self, status: str | bytes, must_flush: bool = False) -> None:
        """Replies to pipelined commands are sent in one write."""
        self._replies += (status if isinstance(status, bytes) else status.encode(), b"\r\n")
        if not must_flush and self._replies[-2].startswith(b"250") and b"\n" in self._read_buffer:
            return
        replies, self._replies = self._replies, []
        self.reset_idle_deadline()
        if self.client_transport and not self.client_transport.is_closing():
            self.client_transport.write(b"".join(replies))
            if self.client_transport.get_write_buffer_size():
                await self._writer.drain()

    def disconnect_client(self, detail: str) -> None:
        super().disconnect_client(detail)
        self.transport = None  # which ends aiosmtpd's loop

    async def handle_exception(self, error: Exception) -> str:
        if not isinstance(error, EOFError | ConnectionError):
            self.recorder.record_deferral(self.NAME, self._envelope or Envelope(b"", ()), error)
        self.disconnect_client("Closing the connection")
        return ""

    async def _handle_client(self) -> None:
        try:
            await super()._handle_client()
        except ConnectionError:
            pass
        finally:
            self._reset_transaction()

    def eof_received(self) -> bool | None:
        # aiosmtpd would cancel the session here, even while a message is being relayed.
        return asyncio.StreamReaderProtocol.eof_received(self)

    def _reset_timeout(self, duration: float | None = None) -> None:
        self._timeout_handle = _NO_TIMER  # the listener enforces timeouts


class _NoTimer:
    def cancel(self) -> None:
        pass


_NO_TIMER: Any = _NoTimer()


def _encode_argument(argument: str | None) -> bytes:
    return argument.encode(errors="surrogateescape") if argument else b""
