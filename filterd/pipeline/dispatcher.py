"""The dispatch stage: hold the message for some recipients, and forward it to the rest."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from filterd.common.action import Action
from filterd.common.envelope import Envelope
from filterd.common.errors import FilterdError
from filterd.config.socket_address import SocketAddress
from filterd.pipeline.history_record import build_verdict_record
from filterd.pipeline.hold_queue import HoldQueue
from filterd.policy.verdict import Verdict

# A listener's way to deliver to the recipients who are not held. It returns the verdict that took effect.
type ForwardFunction = Callable[[bytes, Envelope, Verdict], Awaitable[Verdict]]


class Dispatcher:
    def __init__(self, holds: HoldQueue) -> None:
        self._holds = holds

    async def dispatch_message(
        self, raw: bytes, envelope: Envelope, verdict: Verdict, next_hop: SocketAddress, forward: ForwardFunction
    ) -> Verdict:
        """Return the verdict that took effect. After an exception the client must retry. A release uses `next_hop`."""
        self._holds.dispatch_count += 1
        if verdict.action is not Action.QUARANTINE:
            return await forward(raw, envelope, verdict)
        pairs = zip(envelope.recipients, verdict.decisions, strict=False)
        recipients = tuple([recipient for recipient, decision in pairs if decision.action is Action.QUARANTINE])
        record = build_verdict_record(verdict, envelope)
        if not await self._holds.hold_message(record, replace(envelope, recipients=recipients), raw, str(next_hop)):
            return await forward(
                raw, envelope, verdict.replace_action(Action.QUARANTINE, Action.TAG, "quarantine_full")
            )
        try:
            return await forward(raw, envelope, verdict)
        except FilterdError:
            await self._holds.undo_hold(verdict.id)
            raise
