"""Tables of routing and arbitration. `interaction` is the id of the reply that the user got."""

from sqlalchemy import Boolean, Column, Float, Index, String, Table, Text

from .schema import SERIAL, metadata

# The router, and each version's confidence map.
routing_models = Table(
    "routing_models",
    metadata,
    Column("name", String(256), primary_key=True),
    Column("digest", String(64), nullable=False),
    Column("model", Text, nullable=False),
)

routed_calls = Table(
    "routed_calls",
    metadata,
    Column("number", SERIAL, primary_key=True),
    Column("interaction", String(64), nullable=False, index=True),
    Column("field", String(128), nullable=False),
    Column("path", String(16), nullable=False),
    Column("verdict", String(16)),  # Null unless it fanned out.
    Column("action", String(16)),  # Null unless the gateway abstained or escalated.
    Column("confidence", Float),  # Null unless the answer that was given has a calibrated one.
    Column("checkable", Boolean, nullable=False),  # The request came with a reference or tests.
    Index("ix_routed_calls_field", "field", "number"),
    Index("ix_routed_calls_tally", "field", "path", "verdict", "action"),
    sqlite_autoincrement=True,
)

# A row for each specialist that answered a question which fanned out.
contestants = Table(
    "contestants",
    metadata,
    Column("number", SERIAL, primary_key=True),
    Column("interaction", String(64), nullable=False, index=True),
    Column("time", Float, nullable=False),
    Column("field", String(128), nullable=False),
    Column("verdict", String(16), nullable=False),
    Column("transfer", Float),  # Null unless there was an auction.
    Index("ix_contestants_field", "field", "time"),
    sqlite_autoincrement=True,
)
