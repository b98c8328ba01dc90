"""The tables. A change here needs a file in migrations/versions, and REVISION set to that file's."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    literal_column,
)

REVISION = "2"
# A counter that changes when the contents are replaced, so that running workers read every report again.
GENERATION = "generation"
# A counter with the last system time that was accepted for expiry.
CONFIRMED_TIME = "confirmed time"

metadata = MetaData()

# Ids must sort as their bytes do, whatever the database's locale.
_Id = Text().with_variant(Text(collation="C"), "postgresql")
_Serial = BigInteger().with_variant(Integer(), "sqlite")

version = Table("alembic_version", metadata, Column("version_num", Text, primary_key=True))

counters = Table(
    "counters",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", BigInteger, nullable=False),
)

named_values = Table(
    "named_values",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", LargeBinary, nullable=False),
)

# Only the columns that searches read, so that a full scan is fast.
held = Table(
    "held",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("identity", Text, nullable=False),
    Column("score", Double, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("senders", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("search_keys", Text, nullable=False, server_default=""),  # the exact terms, each between line breaks
    Column("checksum", LargeBinary),
    # The only index with random keys. Each such index costs a page write per held message.
    Index("ix_held_identity", "identity", "checksum"),
    sqlite_with_rowid=False,
)

held_contents = Table(
    "held_contents",
    metadata,
    Column("id", _Id, ForeignKey(held.c.id, ondelete="CASCADE"), primary_key=True),
    Column("checksum", LargeBinary, nullable=False),
    Column("verdict", LargeBinary, nullable=False),
    Column("envelope", LargeBinary, nullable=False),
    Column("relay", Text),
    Column("raw", LargeBinary, nullable=False),
)

held_recipients = Table(
    "held_recipients",
    metadata,
    Column("id", _Id, ForeignKey(held.c.id, ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),  # in the envelope
    Column("address", Text, nullable=False),
    Column("claimed_until", Double, nullable=False),
    Column("in_digest", Boolean, nullable=False),
    sqlite_with_rowid=False,
)

history = Table(
    "history",
    metadata,
    Column("serial", _Serial, primary_key=True),
    Column("id", _Id, nullable=False, index=True),
    Column("identity", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("verdict", LargeBinary, nullable=False),
)

# Identities are random, so in a plain index each new row would dirty a page of its own. Indexed within blocks of
# consecutive rows, a batch touches a few dozen pages, and a lookup costs one probe per block.
BLOCK_BITS = 12
history_block = history.c.serial.op(">>", return_type=BigInteger)(literal_column(str(BLOCK_BITS)))
Index("ix_history_identity", history_block, history.c.identity)

# The search index of each full block: its range of ids, and one bitmap for each bit of the rows' signatures.
history_blocks = Table(
    "history_blocks",
    metadata,
    Column("block", _Serial, primary_key=True, autoincrement=False),
    Column("min_id", _Id, nullable=False),
    Column("max_id", _Id, nullable=False),
)

history_slices = Table(
    "history_slices",
    metadata,
    Column("position", _Serial, primary_key=True, autoincrement=False),  # block * BIT_COUNT + bit
    Column("bitmap", LargeBinary, nullable=False),
)

events = Table(
    "events",
    metadata,
    Column("serial", _Serial, primary_key=True, autoincrement=False),
    Column("time", Double, nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("recipient", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("identity", Text, nullable=False, index=True),
    Column("verdict_id", _Id, nullable=False),
)

hourly = Table(
    "hourly",
    metadata,
    Column("hour", BigInteger, primary_key=True),
    Column("action", Text, primary_key=True),
    Column("messages", BigInteger, nullable=False),
)

reports = Table(
    "reports",
    metadata,
    Column("identity", Text, primary_key=True),
    Column("reporter", Text, primary_key=True, index=True),  # empty for the administrator
    Column("label", Text),  # NULL once withdrawn; the row stays so that every worker sees the change
    Column("revision", BigInteger, nullable=False, index=True),
    Column("time", Double, nullable=False, index=True),
    Column("fingerprint", LargeBinary, nullable=False),
    Column("raw", LargeBinary, nullable=False),
    Column("sender", Text, nullable=False, server_default=""),
    Column("subject", Text, nullable=False, server_default=""),
)

# Reports that have yet to be compared with their verdicts, which may still be in a worker's batch.
unjudged = Table(
    "unjudged",
    metadata,
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    Column("identity", Text, nullable=False),
    Column("reporter", Text, nullable=False),
    Column("label", Text, nullable=False),
    Column("time", Double, nullable=False),
)

mistakes = Table(
    "mistakes",
    metadata,
    Column("identity", Text, primary_key=True),
    Column("label", Text, primary_key=True),  # the correct label
    Column("node", Text, index=True),  # the daemon that counts it
    Column("time", Double, nullable=False),
    Column("is_withdrawn", Boolean, nullable=False),  # the row stays, since a Prometheus counter must not fall
)

# A cache: what the online learner extracted from each reported message.
report_features = Table(
    "report_features",
    metadata,
    Column("identity", Text, primary_key=True),
    Column("model", Text, nullable=False),
    Column("model_margin", Double, nullable=False),
    Column("buckets", LargeBinary, nullable=False),
)

# After `serial`, the columns are the fields of TrafficExample.
traffic_examples = Table(
    "traffic_examples",
    metadata,
    Column("serial", _Serial, primary_key=True, autoincrement=False),
    Column("identity", Text, nullable=False),
    Column("is_spam", Boolean, nullable=False),
    Column("margin", Double, nullable=False),
    *(Column(name, BigInteger, nullable=False) for name in ("sender", "domain", "network", "template")),
    Column("model_margin", Double, nullable=False),
    Column("buckets", LargeBinary, nullable=False),
)

training_examples = Table(
    "training_examples",
    metadata,
    Column("identity", Text, primary_key=True),
    Column("format", Text, primary_key=True),
    Column("source", Text, nullable=False),
    Column("arrival", BigInteger, nullable=False),
    Column("weight", Double, nullable=False),
    Column("trusted", Boolean, nullable=False),
    Column("features", LargeBinary, nullable=False),
)

recipient_lists = Table(
    "recipient_lists",
    metadata,
    Column("recipient", Text, primary_key=True),
    Column("entry", Text, primary_key=True),
    Column("list_name", Text, nullable=False),
    Column("time", Double, nullable=False),
)

models = Table(
    "models",
    metadata,
    Column("id", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

# The sender memory. Each key is a 64-bit hash, and in SQLite the rowid.
correspondents = Table(
    "correspondents",
    metadata,
    Column("key", _Serial, primary_key=True, autoincrement=False),  # of an address, or of a thread and a domain
    Column("expires_at", Double, nullable=False),
    Column("revision", BigInteger, nullable=False, index=True),
)

_HAS_REVISION = literal_column("revision") > literal_column("0")
reputations = Table(
    "reputations",
    metadata,
    Column("key", _Serial, primary_key=True, autoincrement=False),  # of an address, a domain or a network
    Column("ham", Double, nullable=False, server_default="0"),  # weights, as in senders/levels.py
    Column("spam", Double, nullable=False, server_default="0"),
    Column("reported_ham", Double, nullable=False, server_default="0"),
    Column("reported_spam", Double, nullable=False, server_default="0"),
    Column("level", Integer, nullable=False, server_default="0"),
    Column("revision", BigInteger, nullable=False, server_default="0"),  # of the last change of level
    # Most senders never get a level, and a new row then writes one page instead of two.
    Index("ix_reputations_revision", "revision", sqlite_where=_HAS_REVISION, postgresql_where=_HAS_REVISION),
)

reputation_reports = Table(
    "reputation_reports",
    metadata,
    Column("key", BigInteger, primary_key=True, autoincrement=False),
    Column("identity", Text, primary_key=True, index=True),
    sqlite_with_rowid=False,
)
