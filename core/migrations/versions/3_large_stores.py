"""Each call's problem, and indexes for what would otherwise read every call or event."""

from typing import Any

from alembic import op
from sqlalchemy import Column, String, text

revision = "3"
down_revision = "2"

_PROBLEM = {
    "sqlite": "substr(json_extract(served, '$.interaction.problem'), 1, 128)",
    # By a pattern, since PostgreSQL's JSON refuses a text that holds a NUL character.
    "postgresql": """left(substring(served FROM '"problem":"([^"]*)"'), 128)""",
}


def _where_set(column: str) -> dict[str, Any]:
    return dict.fromkeys(("sqlite_where", "postgresql_where"), text(f"{column} IS NOT NULL"))


def upgrade() -> None:
    connection = op.get_bind()
    op.add_column("interactions", Column("problem", String(128)))
    connection.exec_driver_sql(f"UPDATE interactions SET problem = {_PROBLEM[connection.dialect.name]}")
    op.create_index("ix_interactions_problem", "interactions", ["problem", "number"])
    op.create_index("ix_interactions_feedback", "interactions", ["changed"], **_where_set("feedback"))
    op.create_index(
        "ix_interactions_utility",
        "interactions",
        ["model", "field", "time", "utility"],
        **_where_set("utility"),
    )
    op.create_index("ix_events_action", "events", ["action", "number"])
    op.create_index("ix_assertions_origin", "assertions", ["origin"], postgresql_using="hash")
    op.create_index("ix_routed_calls_tally", "routed_calls", ["field", "path", "verdict", "action"])
