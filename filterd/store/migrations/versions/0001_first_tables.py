"""The first tables. A test holds the sum of the migrations to filterd/store/schema.py."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy import BigInteger, Boolean, Double, Integer, LargeBinary, Text

revision = "1"
down_revision = None

_Id = Text().with_variant(Text(collation="C"), "postgresql")


def _columns(key: dict[str, Any], **others: Any) -> list[sa.Column[Any]]:
    return [
        *(sa.Column(name, kind, primary_key=True, autoincrement=name == "serial") for name, kind in key.items()),
        *(sa.Column(name, kind, nullable=False) for name, kind in others.items()),
    ]


def _of_held() -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(["id"], ["held.id"], ondelete="CASCADE")


def upgrade() -> None:
    op.create_table("counters", *_columns({"name": Text}, value=BigInteger))
    op.create_table("named_values", *_columns({"name": Text}, value=LargeBinary))
    op.create_table("models", *_columns({"id": Text}, content=LargeBinary))
    op.create_table(
        "held",
        *_columns({"id": _Id}, identity=Text, score=Double, size=BigInteger, senders=Text, subject=Text),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "held_contents",
        *_columns({"id": _Id}, checksum=LargeBinary, verdict=LargeBinary, envelope=LargeBinary),
        sa.Column("relay", Text),
        sa.Column("raw", LargeBinary, nullable=False),
        _of_held(),
    )
    op.create_table(
        "held_recipients",
        *_columns({"id": _Id, "position": Integer}, address=Text, claimed_until=Double, in_digest=Boolean),
        _of_held(),
        sqlite_with_rowid=False,
    )
    serial = BigInteger().with_variant(Integer(), "sqlite")
    op.create_table("history", *_columns({"serial": serial}, id=_Id, identity=Text, action=Text, verdict=LargeBinary))
    op.create_table("hourly", *_columns({"hour": BigInteger, "action": Text}, messages=BigInteger))
    op.create_table(
        "reports",
        *_columns({"identity": Text, "reporter": Text}),
        sa.Column("label", Text),
        *_columns({}, revision=BigInteger, time=Double, fingerprint=LargeBinary, raw=LargeBinary),
    )
    op.create_table(
        "unjudged", *_columns({"revision": BigInteger}, identity=Text, reporter=Text, label=Text, time=Double)
    )
    op.create_table("mistakes", *_columns({"identity": Text}, label=Text), sa.Column("node", Text))
    for table, columns in {
        "held": ["identity"],
        "held_contents": ["checksum"],
        "held_recipients": ["address"],
        "history": ["id"],
        "reports": ["reporter", "revision", "time"],
        "mistakes": ["node"],
    }.items():
        for column in columns:
            op.create_index(f"ix_{table}_{column}", table, [column])
    op.create_index("ix_history_identity", "history", [sa.text("(serial >> 12)"), "identity"])
