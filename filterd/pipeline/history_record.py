"""A verdict in the form that the store keeps."""

from filterd.common.action import Action
from filterd.common.envelope import Envelope, Recipient
from filterd.common.printable import make_printable
from filterd.features.indicators import get_indicator_evidence
from filterd.model.scan import Scan
from filterd.policy.verdict import Verdict
from filterd.store.records import MAX_TEXT_LENGTH, DecisionRecord, VerdictRecord

_MAX_ADDRESS_LENGTH = 320


def build_verdict_record(verdict: Verdict, envelope: Envelope) -> VerdictRecord:
    """The record's own score, tests and reasons are those of the first recipient with the most severe action."""
    decisions = verdict.decisions
    strictest = decisions[0] if len(decisions) == 1 else decisions[verdict.actions.index(verdict.action)]
    scan = strictest.scan
    assert scan
    message, signals = scan.message, scan.signals
    pairs = list(zip(envelope.recipients, decisions, strict=False))
    return VerdictRecord(
        verdict.id,
        message.identity,
        verdict.action.value,
        strictest.score,
        scan.confidence,
        scan.model,
        make_printable(message.sender[:MAX_TEXT_LENGTH]),
        make_printable(message.subject[:MAX_TEXT_LENGTH]),
        tuple([(recipient.address, decision.action.value) for recipient, decision in pairs]),
        strictest.tests,
        scan.reasons,
        verdict.by_model,
        envelope_sender=make_printable(envelope.sender[:_MAX_ADDRESS_LENGTH]),
        display_name=make_printable(message.author.name[:MAX_TEXT_LENGTH]),
        message_id=make_printable(message.headers.get("message-id", "")[:MAX_TEXT_LENGTH]),
        queue_id=make_printable(dict(envelope.client).get(b"IDENT", b"")[:MAX_TEXT_LENGTH]).replace(
            "[UNAVAILABLE]", ""
        ),
        relay_queue_id=verdict.relay_queue_id,
        original_recipients=_get_original_recipients(envelope.recipients),
        decisions=tuple(
            [
                DecisionRecord(
                    each.score, each.required, each.tests, each.quarantine_at, each.decided_by, each.detail, each.cap
                )
                for each in decisions
            ]
        ),
        tag_threshold=scan.tag_threshold,
        signals=signals.indicators,
        evidence=_select_evidence(scan, verdict.action),
        sender_keys=signals.sender_keys,
    )


def _select_evidence(scan: Scan, action: Action) -> tuple[tuple[str, str], ...]:
    """Links and phrases from the body are kept only for spam, and only if an explanation will show them."""
    if action is Action.DELIVER:
        return tuple(scan.signals.evidence.items())
    shown_names = {*scan.tests, *[name for name, _ in scan.reasons]}
    evidence = {name: text for name, text in get_indicator_evidence(scan.message).items() if name in shown_names}
    return tuple((evidence | scan.signals.evidence).items())


def _get_original_recipients(recipients: tuple[Recipient, ...]) -> tuple[str, ...]:
    """The addresses before the MTA expanded aliases, or nothing if it expanded none."""
    originals = [recipient.original_address or recipient.address for recipient in recipients]
    if originals == [recipient.address for recipient in recipients]:
        return ()
    return tuple([make_printable(address[:_MAX_ADDRESS_LENGTH]) for address in originals])
