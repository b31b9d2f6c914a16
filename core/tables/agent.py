"""Tables of the agent layer."""

from sqlalchemy import BigInteger, Boolean, Column, Float, Index, Integer, LargeBinary, String, Table, Text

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

# The cycles whose GREEN is another prompt.
prompts = Table(
    "agent_prompts",
    metadata,
    Column("cycle", Integer, primary_key=True, autoincrement=False),
    Column("text", Text, nullable=False),
    Column("origin", Text, nullable=False),
)

# What an identity, a persona or everyone has learnt. It holds no user's text.
minds = Table(
    "agent_minds",
    metadata,
    Column("holder", String(64), primary_key=True),
    Column("visited", Float, nullable=False),  # By a review. They take turns.
    Column("mind", Text, nullable=False),
)

# Whose work a stored call was, and how it turned out.
outcomes = Table(
    "agent_outcomes",
    metadata,
    Column("number", SERIAL, primary_key=True),
    Column("interaction", String(64), nullable=False),
    Column("holder", String(64), nullable=False),
    Column("persona", String(64), index=True),
    Column("status", String(16), index=True),  # Null until the call has been read, as are those below.
    Column("kind", Text),
    Column("field", String(128)),
    Column("problem", String(16)),
    Column("testable", Boolean),  # A check could judge another answer to it.
    Index("ix_agent_outcomes_call", "interaction", "holder", unique=True),
    Index("ix_agent_outcomes_holder", "holder", "number"),
    sqlite_autoincrement=True,
)

changes = Table(
    "agent_changes",
    metadata,
    Column("number", SERIAL, primary_key=True),
    Column("interaction", String(64), index=True),
    Column("change", Text, nullable=False),
    sqlite_autoincrement=True,
)

# The last attempt at each goal.
goals = Table(
    "agent_goals",
    metadata,
    Column("name", String(64), primary_key=True),
    Column("attempt", Text, nullable=False),
)
