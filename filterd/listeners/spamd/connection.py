"""The spamd listener. It returns scores, and the client acts on them."""

import asyncio
import math
from collections.abc import Callable, Iterator

from filterd.common.envelope import Envelope, Recipient
from filterd.common.spool import Spool
from filterd.feedback.service import BadReportError, ReportService
from filterd.listeners.listener import Connection, Listener
from filterd.listeners.spamd import codec
from filterd.listeners.spamd.exim import parse_exim_envelope
from filterd.mail.headers.subject import prefix_subject
from filterd.pipeline.pipeline import Pipeline
from filterd.policy.verdict import Verdict


class SpamdConnection(Connection):
    NAME = "spamd"

    def __init__(self, listener: Listener, pipeline: Pipeline, get_reports: Callable[[], ReportService]) -> None:
        super().__init__(listener, pipeline)
        self._get_reports = get_reports
        self._request = codec.Request(self.settings.limits.message_size)
        self._reply = Spool(math.inf)  # a slow reader's large reply waits on disk
        self._unsent: Iterator[bytes] = iter(())
        self._reply_task: asyncio.Task[None] | None = None
        self._has_input = self._is_refused = self._is_write_paused = False

    @staticmethod
    def format_disconnect_reply(detail: str) -> bytes:
        return codec.encode_failure(codec.EX_TEMPFAIL, detail)

    def is_busy(self) -> bool:
        return self._has_input and not self._is_refused

    def disconnect_client(self, detail: str) -> None:
        if self.client_transport and (self._reply_task or self._is_refused):
            self.client_transport.abort()  # a disconnect reply would corrupt the pending reply
        else:
            super().disconnect_client(detail)

    def data_received(self, data: bytes) -> None:
        self._has_input = True
        if not (self._reply_task or self._is_refused):
            try:
                if self._request.feed_bytes(data):
                    self._start_reply()
            except codec.RequestError as error:
                self._refuse_request(error)

    def eof_received(self) -> bool:
        if self._has_input and not (self._reply_task or self._is_refused):
            try:
                self._request.finish_input()
                self._start_reply()
            except codec.RequestError as error:
                self._refuse_request(error)
        return bool(self._reply_task)  # clients shut their side once they have sent the request

    def connection_lost(self, error: Exception | None) -> None:
        if not self._reply_task or self._reply_task.done():
            self._request.spool.close()
        self._reply.close()
        super().connection_lost(error)

    def pause_writing(self) -> None:
        self._is_write_paused = True

    def resume_writing(self) -> None:
        self._is_write_paused = False
        self.listener.loop.call_soon(self._send_chunks)

    def _start_reply(self) -> None:
        self.deadline = math.inf
        self._reply_task = self.listener.loop.create_task(self._build_reply())

    def _refuse_request(self, error: codec.RequestError) -> None:
        self._is_refused = True
        self.recorder.record_refusal(self.NAME, "protocol", str(error))
        if self.client_transport:
            # Closing with the request unread would reset the connection, and the client would miss the reason.
            self.client_transport.write(codec.encode_failure(error.status, str(error)))
            self.client_transport.write_eof()

    async def _build_reply(self) -> None:
        request = self._request
        user = request.headers.get(b"user")
        envelope = Envelope(b"", (Recipient(user),) if user else ())
        try:
            if request.verb == b"PING":
                self._reply.write_bytes(codec.PONG)
            elif request.verb == b"TELL":
                self._reply.write_bytes(await self._handle_tell(user))
            elif request.verb != b"SKIP":
                envelope = parse_exim_envelope(next(request.spool.iterate_chunks())) or envelope
                await self.pipeline.filter_message(
                    self.NAME, request.spool, envelope, self._forward_verdict, tag_only=True
                )
            self._unsent = self._reply.iterate_chunks()
        except codec.RequestError as error:
            self.recorder.record_refusal(self.NAME, "protocol", str(error))
            self._unsent = iter([codec.encode_failure(error.status, str(error))])
        except Exception as error:
            self.recorder.record_deferral(self.NAME, envelope, error)
            self._unsent = iter([codec.encode_failure(codec.EX_TEMPFAIL, "Try again later")])
        request.spool.close()
        self.reset_idle_deadline()
        self._send_chunks()

    async def _forward_verdict(self, raw: bytes, envelope: Envelope, verdict: Verdict) -> Verdict:
        await self.pipeline.run_by_size(len(raw), self._write_reply, raw, verdict)
        return verdict.merge_copies()

    def _write_reply(self, raw: bytes, verdict: Verdict) -> None:
        if verdict.is_spam and (prefix := self.settings.policy.subject_prefix):
            raw = prefix_subject(raw, prefix)
        self._reply.write_bytes(codec.encode_reply(self._request, raw, verdict))

    async def _handle_tell(self, user: bytes | None) -> bytes:
        spool = self._request.spool
        if not self.settings.spamd_tell:
            raise codec.RequestError(codec.EX_UNAVAILABLE, "TELL is off; set spamd_tell to allow it")
        label = self._request.parse_tell_label()
        reporter = user.decode(errors="replace") if user else None
        try:
            async with self.pipeline.load_message(spool) as raw:
                changed = await asyncio.to_thread(lambda: self._get_reports().submit_report(raw, label, reporter))
        except BadReportError as error:
            raise codec.RequestError(codec.EX_DATAERR, str(error)) from None
        return codec.encode_tell_reply(label, changed)

    def _send_chunks(self) -> None:
        while self.client_transport and not self.client_transport.is_closing() and not self._is_write_paused:
            if chunk := next(self._unsent, b""):
                self.client_transport.write(chunk)
            else:
                self.client_transport.close()
