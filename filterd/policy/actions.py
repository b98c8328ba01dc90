"""Each recipient's action. docs/policy.md gives the order of precedence."""

import math
from collections.abc import Mapping, Sequence
from typing import Protocol

from filterd.common.action import Action
from filterd.common.envelope import Envelope, Recipient
from filterd.config.policy import Policy, Threshold
from filterd.model.scan import SPAM_SCORE, Scan
from filterd.policy.lists import ListMatch, match_lists
from filterd.policy.overrides import TAGGED_BY_DEFAULT, find_overrides
from filterd.policy.recipient_lists import OwnLists
from filterd.policy.scopes import find_scopes, list_recipient_addresses
from filterd.policy.verdict import SEVERITY, DecidedBy, Decision, Verdict

_NO_RECIPIENT = (Recipient(b""),)
_LIST_TESTS = {"allow": "ALLOWED", "block": "BLOCKED"}
_REPLY_TEST = "REPLY_TO_OUTBOUND"


class AppliedReport(Protocol):
    """A report that applies to this message."""

    @property
    def spam(self) -> bool: ...

    @property
    def may_hold(self) -> bool: ...

    @property
    def covers_content(self) -> bool:
        """False for a report on another message of the same sender."""

    def apply_to_scan(self, scan: Scan) -> Scan: ...


def decide_actions(
    scan: Scan | None,
    envelope: Envelope | None,
    policy: Policy,
    reports: Sequence[AppliedReport | None] = (),
    lists_by_mailbox: Mapping[str, OwnLists] | None = None,
) -> Verdict:
    """Without `envelope`, the verdict is site-wide. `reports` is empty, or has an item for each recipient."""
    recipients = (envelope and envelope.recipients) or _NO_RECIPIENT
    if scan is None:
        decision = Decision(Action.DELIVER, None, 0.0, policy.tag_at, ("UNSCANNED",))
        return Verdict((decision,) * len(recipients), Action.DELIVER, decision)
    own_lists = (
        [lists_by_mailbox.get(policy.get_mailbox(each.address)) for each in recipients] if lists_by_mailbox else []
    )
    has_exceptions = any((policy.recipients, policy.allow, policy.block, policy.overrides, *reports, *own_lists))
    if not has_exceptions and (score := scan.score) < policy.tag_at and TAGGED_BY_DEFAULT.isdisjoint(scan.tests):
        quarantine_at = _convert_to_score(policy.quarantine_at, scan)
        decision = Decision(Action.DELIVER, scan, score, policy.tag_at, scan.tests, quarantine_at)
        return Verdict((decision,) * len(recipients), Action.DELIVER, decision)  # most mail
    absent = [None] * len(recipients)
    inputs = list(zip(recipients, reports or absent, own_lists or absent, strict=True))
    decisions = [_decide_action(scan, envelope, policy, *each, True) for each in inputs]
    if len({decision.action is Action.REJECT for decision in decisions}) > 1:
        # SMTP has one reply for all recipients, so each gets their next most severe action.
        decisions = [_decide_action(scan, envelope, policy, *each, False) for each in inputs]
    return Verdict.from_decisions(decisions)


def _decide_action(
    scan: Scan,
    envelope: Envelope | None,
    policy: Policy,
    recipient: Recipient,
    report: AppliedReport | None,
    own_lists: OwnLists | None,
    may_reject: bool,
) -> Decision:
    addresses = list_recipient_addresses(recipient, scan.message.top_received, policy)
    scopes = find_scopes(addresses, policy)
    tag_at = next(scope.tag_at for scope in scopes if scope.tag_at is not None)
    quarantine_at = next(scope.quarantine_at for scope in scopes if scope.quarantine_at is not None)
    reject_at = next(scope.reject_at for scope in scopes if scope.reject_at is not None) if may_reject else "never"
    listing = match_lists(scan.message, envelope, scopes)
    # The configured lists and the administrator's spam reports outrank a recipient's own entries.
    is_outranked = listing or (report and report.spam and report.may_hold)
    own_listing = match_lists(scan.message, envelope, [own_lists]) if own_lists and not is_outranked else None
    report = None if listing or own_listing else report
    corrected = report.apply_to_scan(scan) if report else scan
    override, default_override = find_overrides(scan, scopes)

    decided_by, detail, is_spam = _classify_as_spam(scan, tag_at, listing, report)
    action, tests = Action.DELIVER, (_LIST_TESTS[listing.list_name], *scan.tests) if listing else corrected.tests
    if own_listing:
        is_spam, detail = own_listing.list_name == "block", own_listing.entry
        decided_by = "own_block" if is_spam else "own_allow"
        tests = (_LIST_TESTS[own_listing.list_name], *tests)
    if is_spam:
        thresholds = ((Action.REJECT, reject_at), (Action.QUARANTINE, quarantine_at))
        reached = (each for each, at in thresholds if _reaches_threshold(at, scan, tag_at, bool(listing), report))
        action = next(reached, Action.TAG)
    elif default_override and not listing and not (report and report.covers_content):
        action, decided_by, detail = Action.TAG, "override", default_override
    if override:
        forced = Action.QUARANTINE if override[0] is Action.REJECT and not may_reject else override[0]
        if SEVERITY[forced] > SEVERITY[action]:
            action, decided_by, detail = forced, "override", override[1]
            tests = tests if detail in tests else (detail, *tests)

    score = corrected.score
    score = max(score, tag_at) if action is not Action.DELIVER else score if score < tag_at else 0.0
    quarantine_score = _convert_to_score(quarantine_at, scan)
    decision = Decision(action, corrected, score, tag_at, tests, quarantine_score, decided_by, detail)
    if SEVERITY[action] > SEVERITY[Action.TAG]:
        if policy.tag_only:
            return decision._replace(action=Action.TAG, cap="tag_only")
        local_parts = {address.partition("@")[0].partition("+")[0] for address in addresses}
        if not local_parts.isdisjoint(map(str.lower, policy.tag_only_for)):
            return decision._replace(action=Action.TAG, cap="tag_only_for")
    return decision


def _classify_as_spam(
    scan: Scan, tag_at: float, listing: ListMatch | None, report: AppliedReport | None
) -> tuple[DecidedBy, str, bool]:
    if listing:
        return listing.list_name, listing.entry, listing.list_name == "block"
    if report:
        return "report", "", report.spam
    if "GTUBE" in scan.tests:
        return "gtube", "GTUBE", scan.score >= tag_at
    if _REPLY_TEST in scan.tests and scan.score >= tag_at and TAGGED_BY_DEFAULT.isdisjoint(scan.tests):
        return "reply", _REPLY_TEST, False
    return "model", "", scan.score >= tag_at


def _reaches_threshold(
    threshold: Threshold, scan: Scan, tag_at: float, is_blocked: bool, report: AppliedReport | None
) -> bool:
    if threshold == "never" or scan.is_outdated:
        return False
    if is_blocked:
        return True
    if report and report.may_hold:
        return threshold != "certain" or math.isfinite(scan.quarantine_threshold)
    # `scan` is uncorrected, so a user's report never holds mail.
    if threshold == "certain":
        return scan.confidence >= scan.quarantine_threshold and scan.score >= tag_at
    return scan.score - scan.provisional >= max(threshold, tag_at)


def _convert_to_score(threshold: Threshold, scan: Scan) -> float | None:
    if threshold != "certain":
        return None if threshold == "never" else threshold
    margin = scan.quarantine_threshold - scan.tag_threshold
    return round(SPAM_SCORE + margin, 1) if math.isfinite(margin) else None
