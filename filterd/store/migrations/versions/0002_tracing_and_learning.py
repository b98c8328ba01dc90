"""Normalized addresses, and the tables for learning and message tracing."""

import itertools

import sqlalchemy as sa
from alembic import op
from sqlalchemy import BigInteger, Boolean, Double, LargeBinary, Text

from filterd.common.printable import make_printable
from filterd.mail.message import parse_message
from filterd.store.quarantine.intake import build_search_columns
from filterd.store.records import MAX_TEXT_LENGTH, deserialize_envelope, deserialize_verdict, get_address_key

revision = "2"
down_revision = "1"

_Id = Text().with_variant(Text(collation="C"), "postgresql")
_Serial = BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _normalize_addresses(op.get_bind())
    _create_sender_tables()
    _upgrade_held_tables(op.get_bind())
    _create_tracing_tables()
    _add_report_summaries(op.get_bind())
    _upgrade_error_table()
    _create_learning_tables()
    op.create_table(
        "training_examples",
        sa.Column("identity", Text, primary_key=True),
        sa.Column("format", Text, primary_key=True),
        sa.Column("source", Text, nullable=False),
        sa.Column("arrival", BigInteger, nullable=False),
        sa.Column("weight", Double, nullable=False),
        sa.Column("trusted", Boolean, nullable=False),
        sa.Column("features", LargeBinary, nullable=False),
    )
    op.create_table(
        "recipient_lists",
        sa.Column("recipient", Text, primary_key=True),
        sa.Column("entry", Text, primary_key=True),
        sa.Column("list_name", Text, nullable=False),
        sa.Column("time", Double, nullable=False),
    )


def _create_tracing_tables() -> None:
    # The existing history is indexed after this transaction, since that takes seconds.
    op.create_table(
        "history_blocks",
        sa.Column("block", _Serial, primary_key=True, autoincrement=False),
        sa.Column("min_id", _Id, nullable=False),
        sa.Column("max_id", _Id, nullable=False),
    )
    op.create_table(
        "history_slices",
        sa.Column("position", _Serial, primary_key=True, autoincrement=False),
        sa.Column("bitmap", LargeBinary, nullable=False),
    )
    op.create_table(
        "events",
        sa.Column("serial", _Serial, primary_key=True, autoincrement=False),
        sa.Column("time", Double, nullable=False, index=True),
        *(sa.Column(name, Text, nullable=False) for name in ("kind", "recipient", "actor")),
        sa.Column("identity", Text, nullable=False, index=True),
        sa.Column("verdict_id", _Id, nullable=False),
    )


def _upgrade_held_tables(connection: sa.Connection) -> None:
    for name in ("ix_held_identity", "ix_held_contents_checksum", "ix_held_recipients_address"):
        op.drop_index(name)
    op.add_column("held", sa.Column("search_keys", Text, nullable=False, server_default=""))
    op.add_column("held", sa.Column("checksum", LargeBinary))
    select = sa.text("SELECT id, checksum, verdict, envelope FROM held_contents WHERE id BETWEEN :first AND :last")
    names = ("id", "checksum", "senders", "subject", "search_keys")
    update = sa.text(f"UPDATE held SET {', '.join(f'{name} = :{name}' for name in names[1:])} WHERE id = :id")
    all_ids = connection.scalars(sa.text("SELECT id FROM held_contents ORDER BY id")).all()
    for ids in itertools.batched(all_ids, 1000, strict=False):
        rows = []
        for held_id, checksum, verdict, envelope in connection.execute(select, {"first": ids[0], "last": ids[-1]}):
            search_columns = build_search_columns(deserialize_verdict(verdict), deserialize_envelope(envelope))
            rows.append(dict(zip(names, (held_id, checksum, *search_columns), strict=True)))
        connection.execute(update, rows)
    op.create_index("ix_held_identity", "held", ["identity", "checksum"])


def _add_report_summaries(connection: sa.Connection) -> None:
    for name in ("sender", "subject"):
        op.add_column("reports", sa.Column(name, Text, nullable=False, server_default=""))
    update = sa.text("UPDATE reports SET sender = :sender, subject = :subject WHERE revision = :revision")
    for revision in connection.scalars(sa.text("SELECT revision FROM reports WHERE length(raw) > 0")).all():
        raw = connection.scalar(sa.text("SELECT raw FROM reports WHERE revision = :revision"), {"revision": revision})
        message = parse_message(raw)
        sender, subject = (make_printable(text[:MAX_TEXT_LENGTH]) for text in (message.sender, message.subject))
        connection.execute(update, {"sender": sender, "subject": subject, "revision": revision})


def _upgrade_error_table() -> None:
    op.execute("CREATE TABLE old_mistakes AS SELECT * FROM mistakes")
    op.drop_table("mistakes")
    op.create_table(
        "mistakes",
        sa.Column("identity", Text, primary_key=True),
        sa.Column("label", Text, primary_key=True),
        sa.Column("node", Text, index=True),
        sa.Column("time", Double, nullable=False),
        sa.Column("is_withdrawn", Boolean, nullable=False),
    )
    report_time = "SELECT min(time) FROM reports WHERE reports.identity = old_mistakes.identity"
    op.execute(
        f"INSERT INTO mistakes SELECT identity, label, node, coalesce(({report_time}), 0), false FROM old_mistakes"
    )
    op.drop_table("old_mistakes")


def _create_learning_tables() -> None:
    op.create_table(
        "report_features",
        sa.Column("identity", Text, primary_key=True),
        sa.Column("model", Text, nullable=False),
        sa.Column("model_margin", Double, nullable=False),
        sa.Column("buckets", LargeBinary, nullable=False),
    )
    op.create_table(
        "traffic_examples",
        sa.Column("serial", _Serial, primary_key=True, autoincrement=False),
        sa.Column("identity", Text, nullable=False),
        sa.Column("is_spam", Boolean, nullable=False),
        sa.Column("margin", Double, nullable=False),
        *(sa.Column(name, BigInteger, nullable=False) for name in ("sender", "domain", "network", "template")),
        sa.Column("model_margin", Double, nullable=False),
        sa.Column("buckets", LargeBinary, nullable=False),
    )


def _create_sender_tables() -> None:
    key_type = BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "correspondents",
        sa.Column("key", key_type, primary_key=True, autoincrement=False),
        sa.Column("expires_at", Double, nullable=False),
        sa.Column("revision", BigInteger, nullable=False, index=True),
    )
    weight_names = ("ham", "spam", "reported_ham", "reported_spam")
    op.create_table(
        "reputations",
        sa.Column("key", key_type, primary_key=True, autoincrement=False),
        *(sa.Column(name, Double, nullable=False, server_default="0") for name in weight_names),
        sa.Column("level", sa.Integer, nullable=False, server_default="0"),
        sa.Column("revision", BigInteger, nullable=False, server_default="0"),
    )
    has_revision = sa.text("revision > 0")
    op.create_index(
        "ix_reputations_revision", "reputations", ["revision"], sqlite_where=has_revision, postgresql_where=has_revision
    )
    op.create_table(
        "reputation_reports",
        sa.Column("key", BigInteger, primary_key=True, autoincrement=False),
        sa.Column("identity", Text, primary_key=True, index=True),
        sqlite_with_rowid=False,
    )


def _normalize_addresses(connection: sa.Connection) -> None:
    # Where one user reported a message under two spellings of their address, the later report is kept.
    delete_superseded = sa.text(
        "DELETE FROM reports WHERE reporter IN (:old, :new) AND EXISTS (SELECT 1 FROM reports AS later "
        "WHERE later.identity = reports.identity AND later.reporter IN (:old, :new) "
        "AND (later.revision, later.reporter) > (reports.revision, reports.reporter))"
    )
    for table, column in (("held_recipients", "address"), ("reports", "reporter"), ("unjudged", "reporter")):
        for old in connection.scalars(sa.text(f"SELECT DISTINCT {column} FROM {table}")).all():
            # An empty reporter is the administrator.
            if (new := get_address_key(old)) and new != old:
                values = {"old": old, "new": new}
                if table == "reports":
                    connection.execute(delete_superseded, values)
                connection.execute(sa.text(f"UPDATE {table} SET {column} = :new WHERE {column} = :old"), values)
