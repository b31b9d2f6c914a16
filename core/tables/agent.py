"""Tables of the agent layer."""

from sqlalchemy import BigInteger, Column, Float, Index, LargeBinary, String, Table, Text

from .schema import SERIAL, metadata

entries = Table(
    "agent_entries",
    metadata,
    Column("number", SERIAL, primary_key=True),
    Column("kind", String(32), nullable=False),
    Column("owner", String(64), nullable=False),  # A user's hash, or empty for everyone.
    Column("key", String(64), nullable=False),
    Column("tag", BigInteger, nullable=False),
    Column("shelf", String(32), nullable=False),  # A hash of kind, owner and embedder.
    Column("interaction", String(64), index=True),
    Column("time", Float, nullable=False),
    Column("field", String(128), nullable=False),
    Column("mark", String(64), nullable=False),
    Column("embedder", Text, nullable=False),
    Column("entry", Text, nullable=False),  # JSON as text, which can hold a NUL character.
    Column("vector", LargeBinary, nullable=False),
    Index("ix_agent_entries_key", "owner", "kind", "key", unique=True),
    Index("ix_agent_entries_tag", "owner", "kind", "tag"),
    Index("ix_agent_entries_shelf", "shelf", "number"),
    Index("ix_agent_entries_work", "kind", "field", "mark"),
    Index("ix_agent_entries_age", "kind", "time"),
    sqlite_autoincrement=True,
)

bookmarks = Table(
    "agent_bookmarks",
    metadata,
    Column("name", String(64), primary_key=True),
    Column("until", Float, nullable=False),  # Calls that changed before this time have been read.
)
