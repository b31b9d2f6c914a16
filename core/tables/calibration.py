"""Tables of the calibrator and its labels. `interaction` is the stored call that a row derives from."""

from sqlalchemy import Boolean, Column, Float, Index, Integer, String, Table, Text

from .schema import SERIAL, metadata

labels = Table(
    "labels",
    metadata,
    Column("id", String(128), primary_key=True),
    Column("interaction", String(64), index=True),
    Column("correct", Boolean),  # Null if whoever was asked could not tell.
    Column("by_hand", Boolean, nullable=False),  # Otherwise a copy of what feedback or a log says.
    Column("content", String(32), nullable=False),  # A hash of prompt and answer, by which pairs are known.
    Column("time", Float, nullable=False, index=True),
    Column("delay", Float),  # Seconds since the answer.
)

label_requests = Table(
    "label_requests",
    metadata,
    Column("number", SERIAL, primary_key=True),
    Column("id", String(128), nullable=False, unique=True),
    Column("interaction", String(64), index=True),
    Column("ticket", String(16), nullable=False, index=True),
    Column("waiter", String(32), index=True),  # Null if nothing waits for it.
    Column("cycle", Integer),
    Column("until", Float),
    Column("answer", Text, nullable=False),  # JSON as text, which can hold a NUL character.
    sqlite_autoincrement=True,
)

calibrators = Table(
    "calibrators",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("version", Text, nullable=False),
    # Digests of what there was to learn from when a refit last ended at this version.
    Column("labels_seen", String(64), nullable=False),
    Column("sources_seen", String(64), nullable=False),
)

# A live rollout's outcomes in the order of request. They wait here for labels, and stay for later refits.
canary_outcomes = Table(
    "canary_outcomes",
    metadata,
    Column("number", SERIAL, primary_key=True),
    Column("interaction", String(64), nullable=False, index=True),
    Column("rollout", Integer, nullable=False),
    Column("field", String(128), nullable=False),
    Column("observation", Text, nullable=False),
    Column("time", Float, nullable=False),
    Column("heard", Boolean, nullable=False),
    Index("ix_canary_outcomes_unheard", "rollout", "heard", "number"),
    sqlite_autoincrement=True,
)
