"""Tables of unattended running."""

from sqlalchemy import BigInteger, Column, Float, Integer, String, Table, Text

from .schema import metadata

# What cycles spent on each calendar day, in all fields together.
spending = Table(
    "spending",
    metadata,
    Column("day", String(10), primary_key=True),
    Column("cycles", Integer, nullable=False),
    Column("calls", BigInteger, nullable=False),
    Column("tokens", BigInteger, nullable=False),
    Column("hours", Float, nullable=False),
    Column("cost", Float, nullable=False),
)

# One row: how far through the events the webhook's receiver has heard.
webhook = Table(
    "webhook",
    metadata,
    Column("delivered", BigInteger, primary_key=True, autoincrement=False),
    Column("not_before", Float, nullable=False),  # Another sender is at work, or a retry is waiting.
    Column("failures", Integer, nullable=False),
    Column("problem", Text),
)
