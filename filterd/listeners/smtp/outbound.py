"""The SMTP listener for the site's own outgoing mail, which is relayed unchanged and never held."""

from filterd.common.envelope import Envelope
from filterd.common.spool import Spool
from filterd.listeners.smtp.connection import SmtpConnection


class OutboundSmtpConnection(SmtpConnection):
    NAME = "smtp_outbound"

    async def process_message(self, spool: Spool, envelope: Envelope) -> bytes:
        async with self.pipeline.load_message(spool) as raw:
            await self.relay_copy(raw, envelope, None)
            await self.pipeline.observe_outbound(self.NAME, raw, envelope)
        return b"action=skip"
