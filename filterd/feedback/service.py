"""The only writer of reports. The command line, the web console, the HTTP API, spamd and releases all call it."""

import contextlib
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from filterd.common.batches import iterate_batches
from filterd.common.errors import FilterdError
from filterd.common.printable import make_printable
from filterd.config.settings import Settings
from filterd.feedback.fingerprint import Fingerprint, deserialize_fingerprint
from filterd.mail.headers.authentication import Authentication
from filterd.mail.message import Message, parse_message
from filterd.store.records import MAX_TEXT_LENGTH, Label, NewReport, VerdictRecord, get_address_key
lazy from filterd.store.history.repository import find_verdicts
lazy from filterd.store.store import Store

_MAX_USER_LENGTH = 320
_BATCH_MESSAGES = 100
_BATCH_BYTES = 4_000_000


class BadReportError(FilterdError):
    """The report is invalid, so a retry cannot succeed."""


class EmptyReportError(BadReportError):
    pass


class UnknownVerdictError(BadReportError):
    pass


class ReportService:
    """A `target` is a message's bytes or a verdict id. No `label` withdraws, and no `user` means the whole site."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings

    def submit_report(self, target: bytes | str, label: Label | None, user: str | None = None) -> bool:
        """Return whether anything changed."""
        return self.submit_reports([target], label, user)[0]

    def submit_reports(
        self, targets: Iterable[bytes | str], label: Label | None, user: str | None = None
    ) -> list[bool]:
        """A withdrawal without `user` withdraws everyone's reports on each message."""
        reporter = self.get_reporter(user)
        changes: list[bool] = []
        for batch in iterate_batches(targets, len, _BATCH_MESSAGES, _BATCH_BYTES):
            reports = self._build_reports(batch, label == "spam")
            if label:
                changes += self._store.reports.add_reports(reports, reporter, label)
            else:
                identities = [report.identity for report in reports]
                withdrawn = set(self._store.reports.withdraw_reports(identities, reporter or None))
                changes += [identity in withdrawn for identity in identities]
        return changes

    def withdraw_report(self, identity: str, user: str) -> bool:
        """Withdraw exactly one report. `user` is as the store lists it, and so empty for the administrator."""
        return bool(self.withdraw_reports([identity], user))

    def withdraw_user_reports(self, user: str) -> int:
        return self.withdraw_reports(None, self.get_reporter(user))

    def withdraw_reports(self, identities: Sequence[str] | None, user: str | None) -> int:
        """None means every message, or every user. Return the number of reports withdrawn."""
        return len(self._store.reports.withdraw_reports(identities, user))

    def report_release(self, identity: str, raw: bytes, users: Iterable[str | None]) -> None:
        """Count a false positive, and report the message as ham for each of `users`."""
        self._store.reports.count_release(identity)
        for user in users:
            with contextlib.suppress(BadReportError):  # an empty message teaches nothing
                self.submit_report(raw, "ham", user)

    def upgrade_fingerprints(self) -> None:
        """Complete the fingerprints of ham that the first release stored, which cover few copies as they are."""
        reader, upgraded = self._store.learning.reader, {}
        for report in reader.iterate_reports():
            stored = deserialize_fingerprint(report.fingerprint) if report.label == "ham" else None
            if stored and not stored.coverage and (raw := reader.read_reported_message(report.identity)):
                fingerprint = Fingerprint.from_message(parse_message(raw, self._settings.trust))
                upgraded[report.revision] = replace(fingerprint, is_verified=stored.is_verified).serialize()
        if upgraded:
            self._store.reports.replace_fingerprints(upgraded)

    def get_reporter(self, user: str | None) -> str:
        """The name under which the store keeps the reports of `user`."""
        if user is None:
            return ""
        if not 0 < len(reporter := get_address_key(user)) <= _MAX_USER_LENGTH:
            raise BadReportError("the user must be a mail address or a login name")
        return get_address_key(self._settings.policy.get_mailbox(reporter))

    def _build_reports(self, targets: Sequence[bytes | str], is_spam: bool) -> list[NewReport]:
        resolved = list(map(self._resolve_target, targets))
        with self._store.database.begin_read() as connection:
            found = find_verdicts(connection, {source.identity for source, _ in resolved})
            verdicts = {verdict.identity: verdict for verdict in found}
        reports = []
        for source, raw in resolved:
            fingerprint = (
                Fingerprint.from_message(source, is_spam)
                if isinstance(source, Message)
                else Fingerprint(sender=source.sender)
            )
            # The reported copy may lack the results of the daemon's own DNS checks.
            verdict = verdicts.get(source.identity)
            if verdict and (
                "SENDER_VERIFIED" in verdict.tests or Authentication.from_indicators(verdict.signals).verified
            ):
                fingerprint = replace(fingerprint, is_verified=True)
            sender, subject = (make_printable(text[:MAX_TEXT_LENGTH]) for text in (source.sender, source.subject))
            reports.append(NewReport(source.identity, fingerprint.serialize(), raw, sender, subject))
        return reports

    def _resolve_target(self, target: bytes | str) -> tuple[Message | VerdictRecord, bytes]:
        if isinstance(target, str):
            if not (found := self._store.find_verdict(target)):
                raise UnknownVerdictError("No message has that id. It may have expired from the history.")
            if not found[1]:
                return found[0], b""
            target = found[1]
        elif not target or target.isspace():
            raise EmptyReportError("the reported message is empty")
        return parse_message(target, self._settings.trust), target
