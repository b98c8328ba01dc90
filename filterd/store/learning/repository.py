"""The online learner's writes: the traffic sample, the cached features of reports, and the snapshot."""

from collections.abc import Mapping, Sequence
from itertools import batched
from typing import Any

from sqlalchemy import Connection, exists, select

from filterd.config.store import ReportSettings
from filterd.model.references import MessageFeatures
from filterd.store.database import Database
from filterd.store.learning import records
from filterd.store.learning.reader import LearningReader
from filterd.store.learning.records import LearningPosition, TrafficExample, serialize_buckets
from filterd.store.learning.sampling import TRAFFIC_LIMITS, is_block_complete, select_traffic
from filterd.store.schema import counters, named_values, report_features, reports, traffic_examples

IS_REPORTED = exists().where(reports.c.identity == report_features.c.identity, reports.c.label.is_not(None))
_BATCH_ROWS = 200


class LearningRepository:
    def __init__(self, database: Database, settings: ReportSettings) -> None:
        self._database = database
        self.reader = LearningReader(self._run_query, settings.user_days, lambda: database.replacement_count)

    def add_traffic(self, examples: Sequence[TrafficExample]) -> None:
        """The learner refits for new traffic, so examples are released to it in blocks."""
        with self._database.begin_write() as connection:
            amounts = {records.TRAFFIC_POSITION: 0, records.TRAFFIC_SERIAL: len(examples)}
            values = self._database.add_to_counters(connection, amounts)
            position, last_serial = values[records.TRAFFIC_POSITION], values[records.TRAFFIC_SERIAL]
            rows = [
                (serial, *example[:-1], example.features.model_margin, serialize_buckets(example.features.buckets))
                for serial, example in enumerate(examples, last_serial - len(examples) + 1)
            ]
            self._database.insert_rows(connection, list(traffic_examples.columns), rows)
            if is_block_complete(position, last_serial):
                self._trim_traffic(connection)
                self._database.add_to_counter(connection, records.TRAFFIC_POSITION, last_serial - position)

    def delete_traffic(self) -> None:
        with self._database.begin_write() as connection:
            self._database.add_to_counters(connection, {records.TRAFFIC_POSITION: 1, records.TRAFFIC_SERIAL: 1})
            connection.execute(traffic_examples.delete())

    def count_traffic(self) -> int:
        count: int = self._run_query("SELECT count(*) FROM traffic_examples", ())[0][0]
        return count

    def write_report_features(self, model_id: str, features: Mapping[str, MessageFeatures]) -> None:
        insert = self._database.build_upsert(report_features)
        insert = insert.on_conflict_do_update(index_elements=["identity"], set_=dict(insert.excluded))
        for batch in batched(sorted(features), _BATCH_ROWS, strict=False):
            rows = [
                {
                    "identity": identity,
                    "model": model_id,
                    "model_margin": features[identity].model_margin,
                    "buckets": serialize_buckets(features[identity].buckets),
                }
                for identity in batch
            ]
            with self._database.begin_write() as connection:
                connection.execute(insert, rows)
                # A report may have been withdrawn since its message was read.
                connection.execute(report_features.delete().where(report_features.c.identity.in_(batch), ~IS_REPORTED))

    def write_snapshot(self, content: bytes, position: LearningPosition) -> None:
        """Publish a snapshot computed at `position`, unless another process has published one of later examples."""
        insert = self._database.build_upsert(named_values).values(name=records.SNAPSHOT, value=content)
        progress = position.report_revision + position.traffic
        with self._database.begin_write() as connection:
            amounts = {records.SNAPSHOT_PROGRESS: 0, records.SNAPSHOT_REVISION: 1}
            if progress >= self._database.add_to_counters(connection, amounts)[records.SNAPSHOT_PROGRESS]:
                connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_={"value": content}))
                connection.execute(
                    counters.update().where(counters.c.name == records.SNAPSHOT_PROGRESS).values(value=progress)
                )

    def _trim_traffic(self, connection: Connection) -> None:
        columns = traffic_examples.c
        query = select(columns.serial, *(columns[name] for name in TRAFFIC_LIMITS)).order_by(columns.serial)
        rows = connection.execute(query).all()
        kept_serials = {rows[index].serial for index in select_traffic(rows)}
        surplus = [row.serial for row in rows if row.serial not in kept_serials]
        connection.execute(traffic_examples.delete().where(columns.serial.in_(surplus)))

    def _run_query(self, statement: str, values: Sequence[object]) -> list[Any]:
        with self._database.begin_read() as connection:
            return self._database.execute_sql(connection, statement, values)
