"""Where verified claims are kept: in the database, or in memory for one run."""

from collections import OrderedDict
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from sqlalchemy import Engine

MOST_IN_MEMORY = 20_000
_MOST_CANDIDATES = 64
_BATCH = 5000


class Assertion(NamedTuple):
    """A row of the `assertions` table."""

    key: str
    field: str
    signature: str
    subject: str
    embedding: bytes | None
    claim: str
    origin: str | None
    time: float


class AssertionStore(Protocol):
    def save(self, assertion: Assertion) -> None:
        """Of two with one key, the later in time stays."""
        ...

    def dispute(self, rival: Assertion) -> None:
        """Forgets a different claim with that key, unless it is the later one."""
        ...

    def flush(self) -> None: ...

    def find(self, key: str, signature: str) -> list[Assertion]:
        """The one with that key, or else the latest with that signature."""
        ...


def _is_disputed(held: Assertion | None, rival: Assertion) -> bool:
    return held is not None and held.claim != rival.claim and held.time <= rival.time


class MemoryStore:
    def __init__(self) -> None:
        self._by_key = OrderedDict[str, Assertion]()
        self._keys: dict[str, dict[str, None]] = {}

    def save(self, assertion: Assertion) -> None:
        if assertion.time >= self._by_key.get(assertion.key, assertion).time:
            self._by_key[assertion.key] = assertion
            self._by_key.move_to_end(assertion.key)
            self._keys.setdefault(assertion.signature, {})[assertion.key] = None
        if len(self._by_key) > MOST_IN_MEMORY:
            self._forget(next(iter(self._by_key)))

    def dispute(self, rival: Assertion) -> None:
        if _is_disputed(self._by_key.get(rival.key), rival):
            self._forget(rival.key)

    def _forget(self, key: str) -> None:
        signature = self._by_key.pop(key).signature
        del self._keys[signature][key]
        if not self._keys[signature]:
            del self._keys[signature]

    def flush(self) -> None:
        """Nothing is written."""

    def find(self, key: str, signature: str) -> list[Assertion]:
        keys = (
            [key]
            if key in self._by_key
            else islice(reversed(self._keys.get(signature, {})), _MOST_CANDIDATES)
        )
        return [self._by_key[each] for each in keys]


class DatabaseStore:
    def __init__(self, engine: "Engine") -> None:
        from sqlalchemy import bindparam, select
        from sqlalchemy.dialects import postgresql, sqlite

        from ...core.tables.cycles import assertions

        self._engine = engine
        # A transaction for each claim would cost more than all the checks together.
        self._unwritten: dict[str, Assertion] = {}
        self._disputes: list[Assertion] = []
        self._unwritten_signatures: set[str] = set()
        self._delete_disputed = assertions.delete().where(
            assertions.c.key == bindparam("key"),
            assertions.c.claim != bindparam("claim"),
            assertions.c.time <= bindparam("time"),
        )
        rows = select(*(assertions.c[name] for name in Assertion._fields))
        self._by_key = rows.where(assertions.c.key == bindparam("key"))
        alike = rows.where(assertions.c.signature == bindparam("signature"))
        self._by_signature = alike.order_by(assertions.c.time.desc()).limit(_MOST_CANDIDATES)
        insert = (postgresql if engine.dialect.name == "postgresql" else sqlite).insert(assertions)
        self._upsert = insert.on_conflict_do_update(
            index_elements=["key"],
            set_={name: insert.excluded[name] for name in ("embedding", "claim", "origin", "time")},
            where=insert.excluded.time >= assertions.c.time,
        )

    def save(self, assertion: Assertion) -> None:
        if assertion.time >= self._unwritten.get(assertion.key, assertion).time:
            self._unwritten[assertion.key] = assertion
            self._unwritten_signatures.add(assertion.signature)
        if len(self._unwritten) >= _BATCH:
            self.flush()

    def dispute(self, rival: Assertion) -> None:
        if _is_disputed(self._unwritten.get(rival.key), rival):
            del self._unwritten[rival.key]
        self._disputes.append(rival)
        self._unwritten_signatures.add(rival.signature)
        if len(self._disputes) >= _BATCH:
            self.flush()

    def flush(self) -> None:
        if self._unwritten or self._disputes:
            changes = ((self._delete_disputed, self._disputes), (self._upsert, self._unwritten.values()))
            with self._engine.begin() as connection:
                for statement, rows in changes:
                    if rows:
                        connection.execute(statement, [each._asdict() for each in rows])
            self._unwritten.clear()
            self._disputes.clear()
            self._unwritten_signatures.clear()

    def find(self, key: str, signature: str) -> list[Assertion]:
        if signature in self._unwritten_signatures:
            self.flush()
        with self._engine.connect() as connection:
            rows = connection.execute(self._by_key, {"key": key}).all()
            rows = rows or connection.execute(self._by_signature, {"signature": signature}).all()
        return [Assertion(*row) for row in rows]
