"""The first tables."""

from alembic import op
from sqlalchemy import JSON, Column, Float, Integer, LargeBinary, String, Text

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "deployments",
        Column("number", Integer, primary_key=True),
        Column("action", String(16), nullable=False),
        Column("version", JSON, nullable=False),
        Column("cycle", Integer, nullable=False),
        Column("reason", Text, nullable=False),
        Column("time", Float, nullable=False),
    )
    op.create_table(
        "cycles",
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("base", Text, nullable=False),
        Column("blue", JSON, nullable=False),
        Column("outcome", String(16)),
        Column("time", Float, nullable=False),
    )
    op.create_table(
        "phases",
        Column("cycle", Integer, primary_key=True, autoincrement=False),
        Column("name", String(16), primary_key=True),
        Column("inputs", String(64), nullable=False),
        Column("outputs", JSON, nullable=False),
        Column("seconds", Float, nullable=False),
    )
    op.create_table(
        "gate_tries",
        Column("candidate", String(64), primary_key=True),
        Column("problems", JSON, nullable=False),
        Column("number", Integer, nullable=False),
    )
    op.create_table(
        "assertions",
        Column("key", String(64), primary_key=True),
        Column("field", String(128), nullable=False),
        Column("signature", String(64), nullable=False, index=True),
        Column("subject", Text, nullable=False),
        Column("embedding", LargeBinary),
        Column("claim", Text, nullable=False),
        Column("origin", Text),
        Column("time", Float, nullable=False),
    )
