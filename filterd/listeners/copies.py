"""The copies of a message that go to the next hop: one for each distinct verdict."""

from collections.abc import Container, Sequence

from msgspec.structs import replace

from filterd.common.action import Action
from filterd.common.envelope import Envelope, Recipient
from filterd.delivery.relay import encode_smtp_data
from filterd.mail.headers.results import build_result_pieces, convert_to_crlf
from filterd.mail.headers.subject import prefix_subject
from filterd.policy.verdict import Verdict

_MAX_PARTIAL_DELIVERIES = 1000


def split_copies(
    envelope: Envelope, verdict: Verdict, excluded: Container[Recipient] = ()
) -> list[tuple[Envelope, Verdict]]:
    """Group the recipients who are not held, nor `excluded`, by their result headers."""
    if len(envelope.recipients) == 1 and not excluded:
        return [] if verdict.action is Action.QUARANTINE else [(envelope, verdict)]
    groups: dict[object, list[int]] = {}
    for index, (recipient, decision) in enumerate(zip(envelope.recipients, verdict.decisions, strict=True)):
        if decision.action is not Action.QUARANTINE and recipient not in excluded:
            groups.setdefault((decision.action, decision.required, decision.tests), []).append(index)
    return [select_copy(envelope, verdict, indices) for indices in groups.values()]


def select_copy(envelope: Envelope, verdict: Verdict, indices: list[int]) -> tuple[Envelope, Verdict]:
    recipients = tuple([envelope.recipients[index] for index in indices])
    return replace(envelope, recipients=recipients), verdict.select_recipients(indices)


def encode_copy(
    raw: bytes, verdict: Verdict | None, subject_prefix: str | None, has_leading_dots: bool = True
) -> Sequence[bytes | memoryview]:
    """The SMTP data of `raw` with the result headers of `verdict`, or unchanged without one."""
    content = convert_to_crlf(raw)
    has_leading_dots |= content is not raw
    if verdict and subject_prefix and verdict.is_spam:
        content = prefix_subject(content, subject_prefix)
    pieces = build_result_pieces(content, verdict.headers) if verdict else [content]
    return encode_smtp_data(*pieces) if has_leading_dots else [*pieces, b".\r\n"]


class PartialDeliveries:
    """Who already has a message that was deferred after some copies, so that its retry does not duplicate them."""

    def __init__(self) -> None:
        self._recipients: dict[tuple[bytes, int, int], set[Recipient]] = {}

    def pop_recipients(self, raw: bytes, envelope: Envelope) -> set[Recipient]:
        return self._recipients.pop((envelope.sender, len(raw), hash(raw)), set()) if self._recipients else set()

    def add_recipients(self, raw: bytes, envelope: Envelope, recipients: set[Recipient]) -> None:
        self._recipients[envelope.sender, len(raw), hash(raw)] = recipients
        if len(self._recipients) > _MAX_PARTIAL_DELIVERIES:
            del self._recipients[next(iter(self._recipients))]
