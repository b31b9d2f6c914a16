"""Tables of the gateway's traffic and rollouts."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    ColumnElement,
    Float,
    Index,
    Integer,
    String,
    Table,
    Text,
    column,
)

from .schema import SERIAL, metadata


def _partial(name: str, *columns: str, where: ColumnElement[bool]) -> Index:
    return Index(name, *columns, sqlite_where=where, postgresql_where=where)


interactions = Table(
    "interactions",
    metadata,
    Column("number", SERIAL, primary_key=True),
    Column("id", String(64), nullable=False, unique=True),
    Column("time", Float, nullable=False, index=True),
    Column("changed", Float, nullable=False, index=True),  # When it was stored, or last had feedback.
    Column("gateway", String(64), nullable=False),
    Column("field", String(128), nullable=False),
    Column("model", String(64)),
    Column("user_hash", String(64), index=True),
    Column("session_hash", String(64), index=True),
    Column("copy_of", String(64)),  # On an answer that no user saw: the id of the one that was given.
    # JSON as text: PostgreSQL's own types refuse the NUL character, which users do send.
    Column("served", Text, nullable=False),
    Column("feedback", Text),
    Column("verdict", Text),  # Null until it is checked, and again after feedback.
    Column("utility", Float),  # Null unless a check or the truth decided it.
    Column("rollout", Integer),  # Set where it is evidence in one.
    Column("stage", Integer, nullable=False),
    Column("problem", String(128)),
    Index("ix_interactions_unheard", "rollout", "stage", "time"),
    Index("ix_interactions_problem", "problem", "number"),
    _partial("ix_interactions_fields", "rollout", "field", where=column("rollout").is_not(None)),
    _partial("ix_interactions_unchecked", "number", where=column("verdict").is_(None)),
    _partial("ix_interactions_copies", "copy_of", where=column("copy_of").is_not(None)),
    _partial("ix_interactions_feedback", "changed", where=column("feedback").is_not(None)),
    _partial(
        "ix_interactions_utility", "model", "field", "time", "utility", where=column("utility").is_not(None)
    ),
    sqlite_autoincrement=True,
)

rollouts = Table(
    "rollouts",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("field", String(128), nullable=False),
    Column("cycle", Integer, nullable=False, unique=True),
    Column("active", Boolean),  # True or null, so that the index allows one for each field.
    Column("blue", JSON, nullable=False),
    Column("green", JSON, nullable=False),
    Column("salt", String(64), nullable=False),
    Column("state", JSON, nullable=False),
    Index("ix_rollouts_active", "field", "active", unique=True),
)

rollout_history = Table(
    "rollout_history",
    metadata,
    Column("number", SERIAL, primary_key=True),
    Column("rollout", Integer, nullable=False, index=True),
    Column("state", JSON, nullable=False),
)

gateways = Table(
    "gateways",
    metadata,
    Column("id", String(64), primary_key=True),
    Column("address", Text, nullable=False),
    Column("seen", Float, nullable=False),
    Column("stored_until", Float, nullable=False),
    Column("problem", Text),
)
