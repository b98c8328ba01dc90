"""Counting the reports that contradict a verdict, once per message."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import batched

from sqlalchemy import Connection, exists, func, select, true

from filterd.store.clock import get_time
from filterd.store.database import Database
from filterd.store.history.repository import find_verdicts
from filterd.store.records import SECONDS_PER_DAY, ErrorCounts, VerdictRecord, get_recipient_aliases
from filterd.store.schema import mistakes, reports, unjudged

# A verdict can reach the history after its report does: it waits in a batch, for longer if the store was down.
_RECONCILE_TIMEOUT_SECONDS = 30
_BATCH_SIZE = 500
LOCK_COUNTER = "judgements"  # a counter, locked first so that hosts cannot deadlock


def reconcile_reports(database: Database, after: int = 0) -> None:
    """Compare the reports after revision `after` with earlier verdicts. A reported copy's headers are not trusted."""
    while True:
        query = select(unjudged).where(unjudged.c.revision > after).order_by(unjudged.c.revision).limit(_BATCH_SIZE)
        timeout_cutoff = get_time() - _RECONCILE_TIMEOUT_SECONDS
        verdicts = defaultdict(list)
        with database.begin_read() as connection:
            if not (pending := connection.execute(query).all()):
                return
            for verdict in find_verdicts(connection, {report.identity for report in pending}):
                verdicts[verdict.identity].append(verdict)
        errors, reconciled = [], []
        for report in pending:
            earlier = [verdict for verdict in verdicts[report.identity] if verdict.time <= report.time]
            contradicts = any(
                (action == "deliver") == (report.label == "spam") for action in _get_actions(earlier, report.reporter)
            )
            if contradicts:
                errors.append({"identity": report.identity, "label": report.label, "time": report.time})
            if contradicts or report.time < timeout_cutoff:
                reconciled.append(report.revision)
        if reconciled:
            with database.begin_write() as connection:
                record_errors(database, connection, errors)
                # A report may have been withdrawn since it was read.
                update_withdrawn_errors(connection, [error["identity"] for error in errors])
                connection.execute(unjudged.delete().where(unjudged.c.revision.in_(reconciled)))
        after = pending[-1].revision


def record_errors(database: Database, connection: Connection, errors: Sequence[Mapping[str, object]]) -> None:
    database.add_to_counter(connection, LOCK_COUNTER, 1)
    if errors:
        insert = database.build_upsert(mistakes).values(is_withdrawn=False)
        revived = {"is_withdrawn": False, "time": insert.excluded.time}
        insert = insert.on_conflict_do_update(
            index_elements=["identity", "label"], set_=revived, where=mistakes.c.is_withdrawn
        )
        for error in errors:  # PostgreSQL refuses a statement that updates one row twice
            connection.execute(insert, error)


def update_withdrawn_errors(connection: Connection, identities: Collection[str]) -> None:
    """Mark the errors on these messages that no active report confirms any more."""
    is_confirmed = exists().where(reports.c.identity == mistakes.c.identity, reports.c.label == mistakes.c.label)
    for batch in batched(identities, _BATCH_SIZE, strict=False):
        connection.execute(
            mistakes.update().where(mistakes.c.identity.in_(batch), ~is_confirmed).values(is_withdrawn=True)
        )


def _get_actions(verdicts: Sequence[VerdictRecord], user: str) -> list[str]:
    """The actions for `user` or, for the administrator or a user behind an alias, for all recipients."""
    pairs = [pair for verdict in verdicts for pair in verdict.actions or [(b"", verdict.action)]]
    return [action for address, action in pairs if user in get_recipient_aliases(address)] or [
        action for _, action in pairs
    ]


def claim_errors(database: Database, node: str) -> None:
    unclaimed = mistakes.c.node.is_(None)
    with database.begin_read() as connection:
        any_unclaimed = connection.scalar(select(mistakes.c.identity).where(unclaimed).limit(1))
    if any_unclaimed:
        with database.begin_write() as connection:
            database.add_to_counter(connection, LOCK_COUNTER, 1)
            connection.execute(mistakes.update().where(unclaimed).values(node=node))


def count_errors(database: Database, node: str | None, with_withdrawn: bool) -> ErrorCounts:
    """The errors that `node` has claimed or, without one, those of the whole site."""
    query = select(mistakes.c.label, func.count()).where(true() if node is None else mistakes.c.node == node)
    query = query.where(true() if with_withdrawn else ~mistakes.c.is_withdrawn)
    with database.begin_read() as connection:
        counts = {label: count for label, count in connection.execute(query.group_by(mistakes.c.label))}  # noqa: C416
    return _build_error_counts(counts)


def count_daily_errors(database: Database, since: float) -> dict[int, ErrorCounts]:
    days: defaultdict[int, Counter[str]] = defaultdict(Counter)
    query = select(mistakes.c.time, mistakes.c.label).where(mistakes.c.time >= since, ~mistakes.c.is_withdrawn)
    with database.begin_read() as connection:
        for timestamp, label in connection.execute(query):
            days[int(timestamp // SECONDS_PER_DAY)][label] += 1
    return {day: _build_error_counts(counts) for day, counts in days.items()}


def _build_error_counts(counts: Mapping[str, int]) -> ErrorCounts:
    return ErrorCounts(false_positives=counts.get("ham", 0), false_negatives=counts.get("spam", 0))
