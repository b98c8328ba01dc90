"""The interface of the pipeline's asynchronous stage."""

from typing import Protocol

from filterd.common.envelope import Envelope
from filterd.common.signals import Signals
from filterd.mail.message import Message


class SignalProvider(Protocol):
    def applies_to(self, message: Message, envelope: Envelope | None) -> bool:
        """Must not block. A message that no provider applies to is scored without leaving its batch."""

    async def collect_signals(self, message: Message, envelope: Envelope | None, timeout_seconds: float) -> Signals:
        """An exception, or no result within `timeout_seconds`, means unknown and never defers the message."""
