"""Live traffic, rollouts, the audit trail, and a line of versions for each field."""

from alembic import op
from sqlalchemy import Column, String

from verdigris.core.tables import metadata

revision = "2"
down_revision = "1"


def upgrade() -> None:
    for table in ("deployments", "cycles"):
        op.add_column(table, Column("field", String(128), nullable=False, server_default="general"))
    metadata.create_all(op.get_bind())  # DRAFT: written out in full before release.
