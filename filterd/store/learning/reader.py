"""Reads for scoring and learning. They are plain SQL, so that `classify` can run them without importing SQLAlchemy."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import batched

from filterd.config.settings import Settings
from filterd.model.references import MessageFeatures
from filterd.store.clock import get_time
from filterd.store.learning import records
from filterd.store.learning.records import LearningPosition, TrafficExample, deserialize_features
from filterd.store.read_only import RunQuery, open_query_runner
from filterd.store.records import SECONDS_PER_DAY, ReportRecord

_PAGE_ROWS = 500


class LearningReader:
    """`query` runs a statement with `?` placeholders, and returns its rows."""

    def __init__(self, query: RunQuery, user_days: float, get_replacement_count: Callable[[], int] = int) -> None:
        self._query = query
        self._get_replacement_count = get_replacement_count
        self.user_lifetime = user_days * SECONDS_PER_DAY

    def get_position(self) -> LearningPosition:
        counters = dict(self._query("SELECT name, value FROM counters", ()))
        names = (records.REPORT_REVISION, records.REPORT_REWRITES, records.TRAFFIC_POSITION, records.SNAPSHOT_REVISION)
        generation = counters.get("generation", 0) + self._get_replacement_count()
        return LearningPosition(generation, *(counters.get(name, 0) for name in names))

    def iterate_reports(
        self, after: int = 0, until: float = math.inf, site_only: bool = False
    ) -> Iterator[ReportRecord]:
        """The active reports with a revision above `after` and up to `until`, in order."""
        statement = (
            "SELECT identity, reporter, label, revision, time, fingerprint FROM reports "
            "WHERE revision > ? AND label IS NOT NULL AND (length(reporter) = 0 OR time >= ?) "
            f"ORDER BY revision LIMIT {_PAGE_ROWS}"
        )
        oldest_user_time = 1e18 if site_only else get_time() - self.user_lifetime
        while after < until and (rows := self._query(statement, (after, oldest_user_time))):
            yield from (ReportRecord(*row) for row in rows if row[3] <= until)
            after = rows[-1][3]

    def read_reported_message(self, identity: str) -> bytes | None:
        statement = "SELECT raw FROM reports WHERE identity = ? AND length(raw) > 0 ORDER BY revision LIMIT 1"
        return next((raw for (raw,) in self._query(statement, (identity,))), None)

    def read_report_features(self, identities: Sequence[str]) -> Iterator[tuple[str, tuple[str, MessageFeatures]]]:
        """Each cached identity, the id of the model that gave its margin, and its features."""
        for batch in batched(identities, _PAGE_ROWS, strict=False):
            placeholders = ",".join("?" * len(batch))
            statement = (
                f"SELECT identity, model, model_margin, buckets FROM report_features WHERE identity IN ({placeholders})"
            )
            for identity, model_id, *features in self._query(statement, batch):
                yield identity, (model_id, deserialize_features(*features))

    def read_fingerprints(self, identities: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """Where reports on one message differ, the most complete fingerprint comes last."""
        for batch in batched(identities, _PAGE_ROWS, strict=False):
            placeholders = ",".join("?" * len(batch))
            statement = f"SELECT identity, fingerprint FROM reports WHERE identity IN ({placeholders})"
            yield from sorted(self._query(statement, batch), key=lambda row: (len(row[1]), row[1]))

    def read_traffic(self, until: int) -> list[TrafficExample]:
        statement = (
            "SELECT identity, is_spam, margin, sender, domain, network, template, model_margin, buckets "
            "FROM traffic_examples WHERE serial <= ? ORDER BY serial"
        )
        return [
            TrafficExample(identity, bool(is_spam), margin, sender, domain, network, key, deserialize_features(*rest))
            for identity, is_spam, margin, sender, domain, network, key, *rest in self._query(statement, (until,))
        ]

    def read_snapshot(self) -> bytes | None:
        rows = self._query("SELECT value FROM named_values WHERE name = ?", (records.SNAPSHOT,))
        return next((value for (value,) in rows), None)


@contextmanager
def open_reader(settings: Settings) -> Iterator[LearningReader]:
    """For a command that changes nothing. A SQLite store is neither created nor upgraded."""
    with open_query_runner(settings) as run_query:
        yield LearningReader(run_query, settings.reports.user_days)
