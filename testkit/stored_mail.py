"""Synthetic verdicts and held mail for a store."""

import random
import time

from filterd.common.action import Action
from filterd.common.envelope import Envelope, Recipient
from filterd.common.printable import make_printable
from filterd.config.settings import Settings
from filterd.feedback.service import ReportService
from filterd.mail.message import parse_message
from filterd.pipeline import history_record
from filterd.policy.verdict import Decision
from filterd.policy.verdict import Verdict as PolicyVerdict
from filterd.store.records import VerdictRecord, generate_id, get_id_prefix


def build_verdict_record(raw, action="quarantine", age=1, score=12.0, to=("ann@example.org",), **fields):
    """`age` is in seconds."""
    message = parse_message(raw)
    return VerdictRecord(
        id=f"{get_id_prefix(time.time() - age)}{random.getrandbits(36):09x}",
        identity=message.identity,
        action=action,
        score=score,
        confidence=score - 3,
        model="test",
        sender=make_printable(message.sender),
        subject=make_printable(message.subject),
        **{"actions": tuple((address.encode(), action) for address in to)} | fields,
    )


def hold_message(store, raw, to=("ann@example.org",), sender="bounce@example.net", relay=None, **fields):
    """Return the id."""
    verdict = build_verdict_record(raw, to=to, **fields)
    envelope = Envelope(sender.encode(), tuple(Recipient(address.encode()) for address in to))
    assert store.quarantine.hold_message(verdict, envelope, raw, relay)
    return verdict.id


def get_recipients(store, held_id):
    held = store.quarantine.get_message(held_id)
    return [recipient.address.decode() for recipient in held.envelope.recipients] if held else []


def submit_report(store, raw, label, user=None):
    return ReportService(store, Settings()).submit_report(raw, label, user)


def build_scan_record(scan, action, by_model=True):
    decision = Decision(Action(action), scan, scan.score, 5.0, scan.tests, decided_by="model" if by_model else "block")
    verdict = PolicyVerdict((decision,), decision.action, decision, id=generate_id())
    return history_record.build_verdict_record(verdict, Envelope(b"", ()))
