"""Tables of cycles and of the versions that they deploy."""

from sqlalchemy import JSON, Column, Float, Index, Integer, LargeBinary, String, Table, Text

from .schema import SERIAL, metadata

# Every change of BLUE, in order. One insert promotes or rolls back, so the serving version is never in doubt.
deployments = Table(
    "deployments",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("action", String(16), nullable=False),
    Column("version", JSON, nullable=False),
    Column("cycle", Integer, nullable=False),
    Column("reason", Text, nullable=False),
    Column("time", Float, nullable=False),
    Column("field", String(128), nullable=False, server_default="general"),
)

# Who did what, and why. Each row is written in the transaction that does it.
events = Table(
    "events",
    metadata,
    Column("number", SERIAL, primary_key=True),
    Column("time", Float, nullable=False),
    Column("field", String(128), nullable=False),
    Column("action", String(32), nullable=False),
    Column("actor", Text, nullable=False),
    Column("cycle", Integer),
    Column("reason", Text, nullable=False),
    Index("ix_events_action", "action", "number"),
    sqlite_autoincrement=True,
)

cycles = Table(
    "cycles",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("base", Text, nullable=False),
    Column("blue", JSON, nullable=False),
    Column("outcome", String(16)),
    Column("time", Float, nullable=False),
    Column("field", String(128), nullable=False, server_default="general"),
)

phases = Table(
    "phases",
    metadata,
    Column("cycle", Integer, primary_key=True, autoincrement=False),
    Column("name", String(16), primary_key=True),
    Column("inputs", String(64), nullable=False),
    Column("outputs", JSON, nullable=False),
    Column("seconds", Float, nullable=False),
)

# One row for each candidate judged: repeated tries on the same problems spend their error budget.
gate_tries = Table(
    "gate_tries",
    metadata,
    Column("candidate", String(64), primary_key=True),
    Column("problems", JSON, nullable=False),
    Column("number", Integer, nullable=False),
)

assertions = Table(
    "assertions",
    metadata,
    Column("key", String(64), primary_key=True),
    Column("field", String(128), nullable=False),
    Column("signature", String(64), nullable=False, index=True),
    Column("subject", Text, nullable=False),
    Column("embedding", LargeBinary),
    Column("claim", Text, nullable=False),
    Column("origin", Text),
    Column("time", Float, nullable=False),
    Index("ix_assertions_origin", "origin", postgresql_using="hash"),  # A B-tree refuses a long path.
)
