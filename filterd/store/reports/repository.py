"""Reports: the latest label that the administrator, and each user, gave a message."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import compress

from sqlalchemy import ColumnElement, Connection, and_, func, or_, select, true

from filterd.config.store import ReportSettings
from filterd.store.clock import get_time
from filterd.store.database import Database
from filterd.store.database.retention import get_retention_time
from filterd.store.events import record_events
from filterd.store.learning.records import REPORT_REVISION, REPORT_REWRITES
from filterd.store.learning.repository import IS_REPORTED
from filterd.store.records import (
    ADMINISTRATOR,
    SECONDS_PER_DAY,
    ErrorCounts,
    Event,
    EventKind,
    Label,
    NewReport,
    ReportedMessage,
    ReportSearch,
    ReportSummary,
)
from filterd.store.reports.error_counts import (
    LOCK_COUNTER,
    claim_errors,
    count_daily_errors,
    count_errors,
    reconcile_reports,
    record_errors,
    update_withdrawn_errors,
)
from filterd.store.schema import report_features, reports

_STATE_COLUMNS = ("label", "revision", "time")
_CONTENT_COLUMNS = ("fingerprint", "raw", "sender", "subject")
_UPSERT_REPORT = (
    f"INSERT INTO reports (identity, reporter, {', '.join(_STATE_COLUMNS + _CONTENT_COLUMNS)}) "
    "VALUES (?,?,?,?,?,?,?,?,?) ON CONFLICT (identity, reporter) DO UPDATE SET "
)
_SELECT_RELEVANT_REPORTS = (
    "SELECT reporter, label, length(raw), time FROM reports "
    "WHERE identity = ? AND reporter IN ('', ?) AND label IS NOT NULL ORDER BY revision DESC"
)
_RAW_SIZE = func.length(reports.c.raw)
_MAX_BYTES_PER_USER = 200_000_000
_BATCH_SIZE = 100


class Reports:
    def __init__(self, database: Database, settings: ReportSettings) -> None:
        self._database = database
        self._max_per_user = settings.max_per_user
        self.user_lifetime = settings.user_days * SECONDS_PER_DAY

    def add_reports(self, new_reports: Sequence[NewReport], user: str, label: Label) -> list[bool]:
        """Record reports, by the administrator if `user` is empty. False for each that is already active."""
        with self._database.begin_write() as connection:
            last_revision = self._database.add_to_counter(connection, REPORT_REVISION, 0)
            changes = [self._add_report(connection, report, user, label) for report in new_reports]
            if user and any(changes):
                self._enforce_user_limits(connection, user)
            kind: EventKind = "reported_spam" if label == "spam" else "reported_ham"
            self._record_events(connection, kind, user, [report.identity for report in compress(new_reports, changes)])
        reconcile_reports(self._database, last_revision)
        return changes

    def withdraw_reports(self, identities: Sequence[str] | None, user: str | None) -> list[str]:
        """Withdraw the reports on `identities` by `user`, where None means all. Return each report's identity."""
        condition = and_(
            true() if identities is None else reports.c.identity.in_(identities),
            true() if user is None else reports.c.reporter == user,
        )
        with self._database.begin_write() as connection:
            withdrawn = self._withdraw_matching(connection, condition)
            self._database.add_to_counter(connection, LOCK_COUNTER, 1)
            update_withdrawn_errors(connection, withdrawn)
            self._record_events(connection, "withdrawn", user or "", list(dict.fromkeys(withdrawn)))
        self._database.purge_deleted()
        return withdrawn

    def replace_fingerprints(self, fingerprints: Mapping[int, bytes]) -> None:
        """`fingerprints` is by revision."""
        with self._database.begin_write() as connection:
            self._record_rewrite(connection)
            for revision, fingerprint in fingerprints.items():
                connection.execute(
                    reports.update().where(reports.c.revision == revision).values(fingerprint=fingerprint)
                )

    def expire_reports(self) -> int:
        """Delete the users' expired reports, and return their count."""
        is_expired = and_(
            reports.c.time < get_retention_time(self._database) - self.user_lifetime, ~self._match_active()
        )
        with self._database.begin_write() as connection:
            self._database.add_to_counter(connection, REPORT_REVISION, 0)
            if labels := connection.scalars(reports.delete().where(is_expired).returning(reports.c.label)).all():
                self._record_rewrite(connection)
                _delete_unused_features(connection)
            self._database.request_purge(connection)
        self._database.purge_deleted()
        return sum(map(bool, labels))

    def search_reports(self, search: ReportSearch, limit: int | None, offset: int = 0) -> list[ReportSummary]:
        """Newest first."""
        columns = reports.c
        query = select(columns.identity, columns.reporter, columns.label, columns.time, columns.sender, columns.subject)
        query = query.where(self._match_search(search)).order_by(columns.revision.desc()).limit(limit).offset(offset)
        with self._database.begin_read() as connection:
            return [ReportSummary(*row) for row in connection.execute(query)]

    def count_reports(self, search: ReportSearch) -> int:
        with self._database.begin_read() as connection:
            return connection.execute(select(func.count()).where(self._match_search(search))).scalar_one()

    def summarize_changes(self, after: int) -> tuple[int, float | None]:
        """The number of reports added or withdrawn since revision `after`, and the time of the first."""
        query = select(func.count(), func.min(reports.c.time)).where(reports.c.revision > after)
        with self._database.begin_read() as connection:
            count, first_time = connection.execute(query).one()
        return count, first_time

    def get_labels(self, identity: str) -> dict[str, Label]:
        """The label that each user gave the message. The administrator's is under the empty name."""
        query = select(reports.c.reporter, reports.c.label).where(reports.c.identity == identity, self._match_active())
        with self._database.begin_read() as connection:
            return {row.reporter: row.label for row in connection.execute(query)}

    def iterate_reported_messages(self) -> Iterator[ReportedMessage]:
        """Every active report that includes its message, oldest first."""
        after = 0
        while True:
            query = select(reports).where(self._match_active(), _RAW_SIZE > 0, reports.c.revision > after)
            query = query.order_by(reports.c.revision)
            with self._database.begin_read() as connection:
                if not (rows := connection.execute(query.limit(_BATCH_SIZE)).all()):
                    return
            yield from (
                ReportedMessage(row.identity, row.raw, row.label == "spam", row.reporter or None, row.time)
                for row in rows
            )
            after = rows[-1].revision

    def reconcile_reports(self, node: str | None = None) -> None:
        """Compare new reports with their verdicts. `node` then claims the errors that no other daemon has."""
        reconcile_reports(self._database)
        if node and not self._database.file:
            claim_errors(self._database, node)

    def count_release(self, identity: str) -> None:
        """A release is a false positive even if the verdict has expired from the history."""
        with self._database.begin_write() as connection:
            record_errors(self._database, connection, [{"identity": identity, "label": "ham", "time": get_time()}])

    def get_error_counts(self, node: str | None = None) -> ErrorCounts:
        """The site's reported errors, without those whose reports were withdrawn.

        With `node`, the totals for its metrics, which never fall. Each error is counted by one of the nodes that
        share a store, so that they sum.
        """
        return count_errors(self._database, None if self._database.file else node, with_withdrawn=node is not None)

    def get_daily_errors(self, since: float) -> dict[int, ErrorCounts]:
        """The same by the number of the UTC day."""
        return count_daily_errors(self._database, since)

    def _add_report(self, connection: Connection, report: NewReport, user: str, label: Label) -> bool:
        now, execute = get_time(), partial(self._database.execute_sql, connection)
        earlier = execute(_SELECT_RELEVANT_REPORTS, (report.identity, user))
        # A report is a duplicate unless a later one overrides it.
        for reporter, stored_label, size, stored_time in earlier:
            if stored_label != label or (reporter and stored_time < now - self.user_lifetime):
                break
            if reporter == user and (size or not report.raw):
                return False
        is_replacement = any(reporter == user for reporter, *_ in earlier)
        revision = self._record_rewrite(connection) if is_replacement else self._increment_revision(connection)
        row = (report.identity, user, label, revision, now)
        # Without the message, a report keeps what an earlier one stored.
        changed = _STATE_COLUMNS if is_replacement and not report.raw else (*_STATE_COLUMNS, *_CONTENT_COLUMNS)
        assignments = ",".join([f"{name} = excluded.{name}" for name in changed])
        execute(_UPSERT_REPORT + assignments, (*row, report.fingerprint, report.raw, report.sender, report.subject))
        execute("INSERT INTO unjudged (identity, reporter, label, revision, time) VALUES (?,?,?,?,?)", row)
        if is_replacement:
            self._database.add_to_counter(connection, LOCK_COUNTER, 1)
            update_withdrawn_errors(connection, [report.identity])
        return True

    def _record_events(self, connection: Connection, kind: EventKind, user: str, identities: Sequence[str]) -> None:
        events = [Event(get_time(), kind, user, user or ADMINISTRATOR, identity) for identity in identities]
        record_events(self._database, connection, events)

    def _match_search(self, search: ReportSearch) -> ColumnElement[bool]:
        return and_(
            self._match_active(),
            true() if search.user is None else reports.c.reporter == search.user,
            true() if search.label is None else reports.c.label == search.label,
            true() if search.since is None else reports.c.time >= search.since,
        )

    def _enforce_user_limits(self, connection: Connection, user: str) -> None:
        columns = reports.c
        user_query = select(columns.revision, _RAW_SIZE).where(columns.reporter == user, columns.label.is_not(None))
        total_bytes = 0
        for count, (revision, size) in enumerate(
            connection.execute(user_query.order_by(columns.revision.desc())).all()
        ):
            total_bytes += size
            if count >= self._max_per_user or (count and total_bytes > _MAX_BYTES_PER_USER):
                self._withdraw_matching(connection, and_(columns.reporter == user, columns.revision <= revision))
                return

    def _match_active(self) -> ColumnElement[bool]:
        unexpired = or_(reports.c.reporter == "", reports.c.time >= get_time() - self.user_lifetime)
        return and_(reports.c.label.is_not(None), unexpired)

    def _increment_revision(self, connection: Connection) -> int:
        # The lock on the counter makes revisions commit in order, so a reader that has seen one has seen all before.
        return self._database.add_to_counter(connection, REPORT_REVISION, 1)

    def _record_rewrite(self, connection: Connection) -> int:
        revision = self._increment_revision(connection)
        self._database.add_to_counter(connection, REPORT_REWRITES, 1)
        return revision

    def _withdraw_matching(self, connection: Connection, condition: ColumnElement[bool]) -> list[str]:
        condition = and_(condition, reports.c.label.is_not(None))
        self._database.add_to_counter(connection, REPORT_REVISION, 0)
        if identities := list(connection.scalars(select(reports.c.identity).where(condition))):
            revision = self._record_rewrite(connection)
            emptied = {"label": None, "fingerprint": b"", "raw": b"", "sender": "", "subject": "", "time": get_time()}
            connection.execute(reports.update().where(condition).values(revision=revision, **emptied))
            _delete_unused_features(connection)
            self._database.request_purge(connection)
        return identities


def _delete_unused_features(connection: Connection) -> None:
    connection.execute(report_features.delete().where(~IS_REPORTED))
