"""Features of trained spam, retained so that a retraining still has them after the Junk folder is expunged."""

from collections.abc import Collection, Sequence
from itertools import batched

import msgspec
from sqlalchemy import select

from filterd.store.database import Database
from filterd.store.schema import training_examples

_BATCH_ROWS = 200


class RetainedExample(msgspec.Struct, frozen=True):
    """The fields are the table's columns, in order."""

    identity: str
    format: str  # the encoding of `features`; a learner reads only its own
    source: str  # the path that training read the message from
    arrival: int
    weight: float
    trusted: bool
    features: bytes


class TrainingExampleRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def read_examples(self, row_format: str, sources: Collection[str]) -> list[RetainedExample]:
        """Oldest first."""
        columns = training_examples.c
        query = select(training_examples).where(columns.format == row_format, columns.source.in_(sources))
        with self._database.begin_read() as connection:
            rows = connection.execute(query.order_by(columns.arrival, columns.identity))
            return [RetainedExample(*row) for row in rows]

    def write_examples(self, examples: Sequence[RetainedExample]) -> None:
        """Insert or replace, in short transactions that do not block the daemon."""
        insert = self._database.build_upsert(training_examples)
        insert = insert.on_conflict_do_update(index_elements=["identity", "format"], set_=dict(insert.excluded))
        for batch in batched(examples, _BATCH_ROWS, strict=False):
            with self._database.begin_write() as connection:
                connection.execute(insert, list(map(msgspec.structs.asdict, batch)))

    def delete_examples_except(self, row_format: str, identities: Collection[str], valid_prefix: str) -> None:
        """Keep only `identities` in `row_format`, and delete every format that does not start with `valid_prefix`."""
        columns = training_examples.c
        with self._database.begin_write() as connection:
            connection.execute(training_examples.delete().where(~columns.format.startswith(valid_prefix)))
            stored = set(connection.scalars(select(columns.identity).where(columns.format == row_format)))
        for batch in batched(stored.difference(identities), _BATCH_ROWS, strict=False):
            with self._database.begin_write() as connection:
                delete = training_examples.delete().where(columns.format == row_format, columns.identity.in_(batch))
                connection.execute(delete)
