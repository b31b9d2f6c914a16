"""Reading the stored traffic as it grows, from where the last run stopped."""

from collections.abc import Callable

from sqlalchemy import delete, insert, select

from ...core.database import writing
from ...core.live import Logged
from ...core.store import Store
from ...core.tables.agent import bookmarks
from ...core.tables.live import interactions
from ...core.traffic import Traffic

_AT_ONCE = 256
_OVERLAP_SECONDS = 60.0
"""A call is stamped before it is committed, so it may turn up behind later ones."""


class Follower:
    """A call comes again after each feedback, and may after a restart or in another process."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name, self._traffic = store, name, Traffic(store)
        self._until: float | None = None
        self._seen: dict[str, float] = {}

    def follow(self, read: Callable[[list[Logged]], None]) -> bool:
        """Hand the next calls to `read`, which must be safe to repeat. Whether more are waiting."""
        if self._until is None:
            saved = self._store.rows(select(bookmarks.c.until).where(bookmarks.c.name == self._name))
            self._until = float(saved[0]["until"]) if saved else 0.0
        since, changed = self._until - _OVERLAP_SECONDS, interactions.c.changed
        self._seen = {id: time for id, time in self._seen.items() if time > since}
        query = select(interactions.c.id, changed).where(changed > since).order_by(changed)
        rows = self._store.rows(query.limit(len(self._seen) + _AT_ONCE))
        fresh = [row["id"] for row in rows if self._seen.get(row["id"]) != row["changed"]][:_AT_ONCE]
        if not fresh:
            return False
        read(list(self._traffic.read(interactions.c.id.in_(fresh))))
        # As first listed: one that had feedback since then must not move the bookmark past others.
        times = {row["id"]: row["changed"] for row in rows}
        self._seen |= {id: times[id] for id in fresh}
        self._until = max(self._until, times[fresh[-1]])
        with writing(self._store.engine) as connection:
            connection.execute(delete(bookmarks).where(bookmarks.c.name == self._name))
            connection.execute(insert(bookmarks).values(name=self._name, until=self._until))
        return len(fresh) == _AT_ONCE
