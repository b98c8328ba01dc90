"""The milter listener. The mail server keeps the message, and is told what to change."""

import asyncio
import contextlib
import functools
import math
import socket
import time

from filterd.common.action import Action
from filterd.common.envelope import Envelope
from filterd.delivery.relay import Relay, RelayError, Transaction
from filterd.listeners.copies import encode_copy, select_copy
from filterd.listeners.listener import Connection, Listener
from filterd.listeners.milter.codec import (
    CONTINUE,
    MAX_FORGED_HEADERS,
    MilterSession,
    MilterTransaction,
    encode_refusal,
)
from filterd.listeners.milter.packets import ProtocolError
from filterd.mail.headers.subject import build_prefixed_subject
from filterd.monitoring.log import format_envelope, log_failure, write_log
from filterd.pipeline.pipeline import Pipeline
from filterd.policy.verdict import Verdict

_RELAY_TIMEOUT_SECONDS = 20  # the sender is waiting for its reply


class MilterConnection(Connection):
    NAME = "milter"

    def __init__(self, listener: Listener, pipeline: Pipeline, relay: Relay) -> None:
        super().__init__(listener, pipeline)
        self._relay = relay
        settings = self.settings
        self._session = MilterSession(settings.hostname, settings.limits.message_size, settings.limits.recipients)
        self._reply_task: asyncio.Task[None] | None = None
        self._queued_input: list[bytes] = []  # received while a reply was pending

    def is_busy(self) -> bool:
        return bool(self._session.mail or self._reply_task)

    def reset_idle_deadline(self) -> None:
        self.deadline = time.monotonic() + self.settings.limits.milter_idle_seconds

    def connection_lost(self, error: Exception | None) -> None:
        self._session.abort_transaction()
        super().connection_lost(error)

    def eof_received(self) -> bool:
        self._queued_input.append(b"\0\0\0\1Q")
        return bool(self._reply_task)

    def pause_writing(self) -> None:
        self._abort_connection("the client does not read its replies")

    def data_received(self, data: bytes) -> None:
        if not self.client_transport or self.client_transport.is_closing():
            return
        if self._reply_task:
            self._queued_input.append(data)
            self.client_transport.pause_reading()
            return
        session = self._session
        try:
            mail = session.feed_bytes(data)
        except EOFError:
            self.client_transport.write(bytes(session.replies))
            self.client_transport.close()
            return
        except ProtocolError as error:
            self._abort_connection(str(error))
            return
        self.reset_idle_deadline()
        if session.replies:
            self.client_transport.write(bytes(session.replies))
            session.replies.clear()
        elif session.mail and self.listener.is_tcp:
            # With no reply to carry our ACK, a client under Nagle's rule would wait 40 ms to send the rest.
            self.client_transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        if mail:
            self.deadline = math.inf
            self._reply_task = self.listener.loop.create_task(self._send_reply(mail))

    async def _send_reply(self, mail: MilterTransaction) -> None:
        with mail.spool:
            reply = await self._build_reply(mail)
        self._reply_task = None
        if self.client_transport and not self.client_transport.is_closing():
            self.client_transport.write(reply)
            if self.listener.is_draining:
                self.client_transport.close()
            queued, self._queued_input = self._queued_input, []
            if queued and not self.client_transport.is_closing():
                self.client_transport.resume_reading()
            self.data_received(b"".join(queued))

    async def _build_reply(self, mail: MilterTransaction) -> bytes:
        envelope = mail.envelope
        if mail.sasl_login:
            with contextlib.suppress(OSError):  # a spool failure must not delay outbound mail
                async with self.pipeline.load_message(mail.spool) as raw:
                    await self.pipeline.observe_outbound(self.NAME, raw, envelope)
            return CONTINUE
        if mail.is_local:
            write_log(f"action=skip via={self.NAME} {format_envelope(envelope)} reason=local")
            return CONTINUE
        if len(mail.forged_headers) > MAX_FORGED_HEADERS:
            detail = f"More than {MAX_FORGED_HEADERS} X-Spam headers"
            self.recorder.record_refusal(self.NAME, "protocol", detail)
            return encode_refusal(b"552 5.3.4 " + detail.encode())
        # A truncated message cannot be held or copied, but it can be scored and tagged.
        max_recipients = self.settings.limits.recipients
        can_split = (
            self._session.can_hold and not mail.spool.is_truncated and 0 < len(mail.recipients) <= max_recipients
        )
        try:
            forward = functools.partial(self._prepare_copies, mail, can_split)
            verdict = await self.pipeline.filter_message(
                self.NAME, mail.spool, envelope, forward, tag_only=not can_split
            )
        except Exception as error:
            return encode_refusal(self.recorder.record_deferral(self.NAME, envelope, error))
        return self._session.encode_verdict(mail, verdict)

    async def _prepare_copies(
        self, mail: MilterTransaction, can_split: bool, raw: bytes, envelope: Envelope, verdict: Verdict
    ) -> Verdict:
        """The mail server has one copy. If only some recipients tag it, theirs goes through the next hop."""
        if verdict.action is Action.DELIVER:
            return verdict
        prefix = self.settings.policy.subject_prefix
        if verdict.is_spam:
            mail.subject = build_prefixed_subject(raw, prefix, b"\n").replace(b"\r", b"") if prefix else None
        elif can_split and (indices := [index for index, action in enumerate(verdict.actions) if action is Action.TAG]):
            copy_envelope, copy_verdict = select_copy(envelope, verdict, indices)
            data = await self.pipeline.run_by_size(len(raw), encode_copy, raw, copy_verdict, prefix)
            try:
                with contextlib.closing(Transaction(self._relay)) as transaction:
                    await asyncio.wait_for(transaction.send_content(copy_envelope, data), _RELAY_TIMEOUT_SECONDS)
            except (RelayError, TimeoutError) as error:
                log_failure(f"id={verdict.id} cannot relay a tagged copy, so all recipients get it untagged", error)
            else:
                mail.relayed_indices = indices
                return verdict
        return verdict.merge_copies()

    def _abort_connection(self, detail: str) -> None:
        self.recorder.record_refusal(self.NAME, "protocol", detail)
        if self.client_transport:
            self.client_transport.abort()
