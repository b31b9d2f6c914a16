"""Live traffic and its rollouts, the audit trail, budgets, labels, routing and the agent layer."""

from typing import Any

from alembic import op
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Float,
    Integer,
    LargeBinary,
    PrimaryKeyConstraint,
    String,
    Text,
    UniqueConstraint,
    text,
)

revision = "2"
down_revision = "1"

_SERIAL = BigInteger().with_variant(Integer, "sqlite")


def _where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": text(condition), "postgresql_where": text(condition)}


def upgrade() -> None:
    op.create_table(
        "agent_bookmarks",
        Column("name", String(64), nullable=False),
        Column("until", Float, nullable=False),
        PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "agent_changes",
        Column("number", _SERIAL, nullable=False),
        Column("interaction", String(64)),
        Column("change", Text, nullable=False),
        PrimaryKeyConstraint("number"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_agent_changes_interaction", "agent_changes", ["interaction"])
    op.create_table(
        "agent_entries",
        Column("number", _SERIAL, nullable=False),
        Column("kind", String(32), nullable=False),
        Column("owner", String(64), nullable=False),
        Column("key", String(64), nullable=False),
        Column("tag", BigInteger, nullable=False),
        Column("shelf", String(32), nullable=False),
        Column("interaction", String(64)),
        Column("time", Float, nullable=False),
        Column("field", String(128), nullable=False),
        Column("mark", String(64), nullable=False),
        Column("embedder", Text, nullable=False),
        Column("entry", Text, nullable=False),
        Column("vector", LargeBinary, nullable=False),
        PrimaryKeyConstraint("number"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_agent_entries_age", "agent_entries", ["kind", "time"])
    op.create_index("ix_agent_entries_interaction", "agent_entries", ["interaction"])
    op.create_index("ix_agent_entries_key", "agent_entries", ["owner", "kind", "key"], unique=True)
    op.create_index("ix_agent_entries_shelf", "agent_entries", ["shelf", "number"])
    op.create_index("ix_agent_entries_tag", "agent_entries", ["owner", "kind", "tag"])
    op.create_index("ix_agent_entries_work", "agent_entries", ["kind", "field", "mark"])
    op.create_table(
        "agent_goals",
        Column("name", String(64), nullable=False),
        Column("attempt", Text, nullable=False),
        PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "agent_minds",
        Column("holder", String(64), nullable=False),
        Column("visited", Float, nullable=False),
        Column("mind", Text, nullable=False),
        PrimaryKeyConstraint("holder"),
    )
    op.create_table(
        "agent_outcomes",
        Column("number", _SERIAL, nullable=False),
        Column("interaction", String(64), nullable=False),
        Column("holder", String(64), nullable=False),
        Column("persona", String(64)),
        Column("status", String(16)),
        Column("kind", Text),
        Column("field", String(128)),
        Column("problem", String(16)),
        Column("testable", Boolean),
        PrimaryKeyConstraint("number"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_agent_outcomes_call", "agent_outcomes", ["interaction", "holder"], unique=True)
    op.create_index("ix_agent_outcomes_holder", "agent_outcomes", ["holder", "number"])
    op.create_index("ix_agent_outcomes_persona", "agent_outcomes", ["persona"])
    op.create_index("ix_agent_outcomes_status", "agent_outcomes", ["status"])
    op.create_table(
        "agent_prompts",
        Column("cycle", Integer, autoincrement=False, nullable=False),
        Column("text", Text, nullable=False),
        Column("origin", Text, nullable=False),
        PrimaryKeyConstraint("cycle"),
    )
    op.create_table(
        "calibrators",
        Column("number", Integer, autoincrement=False, nullable=False),
        Column("version", Text, nullable=False),
        Column("labels_seen", String(64), nullable=False),
        Column("sources_seen", String(64), nullable=False),
        PrimaryKeyConstraint("number"),
    )
    op.create_table(
        "canary_outcomes",
        Column("number", _SERIAL, nullable=False),
        Column("interaction", String(64), nullable=False),
        Column("rollout", Integer, nullable=False),
        Column("field", String(128), nullable=False),
        Column("observation", Text, nullable=False),
        Column("time", Float, nullable=False),
        Column("heard", Boolean, nullable=False),
        PrimaryKeyConstraint("number"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_canary_outcomes_interaction", "canary_outcomes", ["interaction"])
    op.create_index("ix_canary_outcomes_unheard", "canary_outcomes", ["rollout", "heard", "number"])
    op.create_table(
        "contestants",
        Column("number", _SERIAL, nullable=False),
        Column("interaction", String(64), nullable=False),
        Column("time", Float, nullable=False),
        Column("field", String(128), nullable=False),
        Column("verdict", String(16), nullable=False),
        Column("transfer", Float),
        PrimaryKeyConstraint("number"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_contestants_field", "contestants", ["field", "time"])
    op.create_index("ix_contestants_interaction", "contestants", ["interaction"])
    op.create_table(
        "events",
        Column("number", _SERIAL, nullable=False),
        Column("time", Float, nullable=False),
        Column("field", String(128), nullable=False),
        Column("action", String(32), nullable=False),
        Column("actor", Text, nullable=False),
        Column("cycle", Integer),
        Column("reason", Text, nullable=False),
        PrimaryKeyConstraint("number"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "gateways",
        Column("id", String(64), nullable=False),
        Column("address", Text, nullable=False),
        Column("seen", Float, nullable=False),
        Column("stored_until", Float, nullable=False),
        Column("problem", Text),
        PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "interactions",
        Column("number", _SERIAL, nullable=False),
        Column("id", String(64), nullable=False),
        Column("time", Float, nullable=False),
        Column("changed", Float, nullable=False),
        Column("gateway", String(64), nullable=False),
        Column("field", String(128), nullable=False),
        Column("model", String(64)),
        Column("user_hash", String(64)),
        Column("session_hash", String(64)),
        Column("copy_of", String(64)),
        Column("served", Text, nullable=False),
        Column("feedback", Text),
        Column("verdict", Text),
        Column("utility", Float),
        Column("rollout", Integer),
        Column("stage", Integer, nullable=False),
        PrimaryKeyConstraint("number"),
        UniqueConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_interactions_changed", "interactions", ["changed"])
    op.create_index("ix_interactions_copies", "interactions", ["copy_of"], **_where("copy_of IS NOT NULL"))
    op.create_index(
        "ix_interactions_fields", "interactions", ["rollout", "field"], **_where("rollout IS NOT NULL")
    )
    op.create_index("ix_interactions_session_hash", "interactions", ["session_hash"])
    op.create_index("ix_interactions_time", "interactions", ["time"])
    op.create_index("ix_interactions_unchecked", "interactions", ["number"], **_where("verdict IS NULL"))
    op.create_index("ix_interactions_unheard", "interactions", ["rollout", "stage", "time"])
    op.create_index("ix_interactions_user_hash", "interactions", ["user_hash"])
    op.create_table(
        "label_requests",
        Column("number", _SERIAL, nullable=False),
        Column("id", String(128), nullable=False),
        Column("interaction", String(64)),
        Column("ticket", String(16), nullable=False),
        Column("waiter", String(32)),
        Column("cycle", Integer),
        Column("until", Float),
        Column("answer", Text, nullable=False),
        PrimaryKeyConstraint("number"),
        UniqueConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_label_requests_interaction", "label_requests", ["interaction"])
    op.create_index("ix_label_requests_ticket", "label_requests", ["ticket"])
    op.create_index("ix_label_requests_waiter", "label_requests", ["waiter"])
    op.create_table(
        "labels",
        Column("id", String(128), nullable=False),
        Column("interaction", String(64)),
        Column("correct", Boolean),
        Column("by_hand", Boolean, nullable=False),
        Column("content", String(32), nullable=False),
        Column("time", Float, nullable=False),
        Column("delay", Float),
        PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_labels_interaction", "labels", ["interaction"])
    op.create_index("ix_labels_time", "labels", ["time"])
    op.create_table(
        "rollout_history",
        Column("number", _SERIAL, nullable=False),
        Column("rollout", Integer, nullable=False),
        Column("state", JSON, nullable=False),
        PrimaryKeyConstraint("number"),
    )
    op.create_index("ix_rollout_history_rollout", "rollout_history", ["rollout"])
    op.create_table(
        "rollouts",
        Column("number", Integer, nullable=False),
        Column("field", String(128), nullable=False),
        Column("cycle", Integer, nullable=False),
        Column("active", Boolean),
        Column("blue", JSON, nullable=False),
        Column("green", JSON, nullable=False),
        Column("salt", String(64), nullable=False),
        Column("state", JSON, nullable=False),
        PrimaryKeyConstraint("number"),
        UniqueConstraint("cycle"),
    )
    op.create_index("ix_rollouts_active", "rollouts", ["field", "active"], unique=True)
    op.create_table(
        "routed_calls",
        Column("number", _SERIAL, nullable=False),
        Column("interaction", String(64), nullable=False),
        Column("field", String(128), nullable=False),
        Column("path", String(16), nullable=False),
        Column("verdict", String(16)),
        Column("action", String(16)),
        Column("confidence", Float),
        Column("checkable", Boolean, nullable=False),
        PrimaryKeyConstraint("number"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_routed_calls_field", "routed_calls", ["field", "number"])
    op.create_index("ix_routed_calls_interaction", "routed_calls", ["interaction"])
    op.create_table(
        "routing_models",
        Column("name", String(256), nullable=False),
        Column("digest", String(64), nullable=False),
        Column("model", Text, nullable=False),
        PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "spending",
        Column("day", String(10), nullable=False),
        Column("cycles", Integer, nullable=False),
        Column("calls", BigInteger, nullable=False),
        Column("tokens", BigInteger, nullable=False),
        Column("hours", Float, nullable=False),
        Column("cost", Float, nullable=False),
        PrimaryKeyConstraint("day"),
    )
    op.create_table(
        "webhook",
        Column("delivered", BigInteger, autoincrement=False, nullable=False),
        Column("not_before", Float, nullable=False),
        Column("failures", Integer, nullable=False),
        Column("problem", Text),
        PrimaryKeyConstraint("delivered"),
    )
    op.add_column("cycles", Column("field", String(128), server_default="general", nullable=False))
    op.add_column("deployments", Column("field", String(128), server_default="general", nullable=False))
