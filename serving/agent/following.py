"""Reading the stored traffic as it grows, from where the last run stopped."""

from collections.abc import Callable
from itertools import takewhile

from sqlalchemy import Connection, select, tuple_

from ...core.database import upsert, writing
from ...core.live import Logged
from ...core.store import Store
from ...core.tables.agent import bookmarks
from ...core.tables.live import interactions
from ...core.traffic import Traffic

_AT_ONCE = 256
_HISTORY = 10_000
"""Calls that a first run looks back on. New feedback waits behind them."""
_COMMIT_SECONDS = 60.0
"""A call is stamped before it is committed, so for this long it may turn up behind later ones."""
_Place = tuple[float, int]
_CHANGED, _NUMBER = interactions.c.changed, interactions.c.number


def set_bookmark(connection: Connection, name: str, until: float) -> None:
    new = upsert(connection, bookmarks).values(name=name, until=until)
    connection.execute(new.on_conflict_do_update(index_elements=["name"], set_={"until": until}))


class Follower:
    """A call comes again after each feedback, and may after a restart or in another process."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name, self._traffic = store, name, Traffic(store)
        self._mark: _Place | None = None
        """All up to here is read for good."""
        self._seen: set[_Place] = set()
        """What has been read beyond the mark."""

    def follow(self, read: Callable[[list[Logged]], None]) -> bool:
        """Hand the next calls to `read`, which must be safe to repeat. Whether more are waiting."""
        mark, settled = self._mark or (self._start(), 0), self._store.clock() - _COMMIT_SECONDS
        query = select(_CHANGED, _NUMBER).where(tuple_(_CHANGED, _NUMBER) > mark)
        rows = self._store.rows(query.order_by(_CHANGED, _NUMBER).limit(len(self._seen) + _AT_ONCE))
        places = [(row["changed"], row["number"]) for row in rows]
        if fresh := [place for place in places if place not in self._seen][:_AT_ONCE]:
            read(list(self._traffic.read(_NUMBER.in_([number for _, number in fresh]))))
            self._seen.update(fresh)
        passed = takewhile(lambda place: place in self._seen and place[0] <= settled, places)
        self._mark = reached = max(passed, default=mark)
        if reached != mark:
            self._seen = {place for place in self._seen if place > reached}
            with writing(self._store.engine) as connection:
                set_bookmark(connection, self._name, reached[0])
        return len(fresh) == _AT_ONCE

    def _start(self) -> float:
        saved = select(bookmarks.c.until).where(bookmarks.c.name == self._name)
        recent = select(_CHANGED).order_by(_CHANGED.desc()).offset(_HISTORY - 1).limit(1)
        with self._store.engine.connect() as connection:
            return connection.scalar(saved) or connection.scalar(recent) or 0.0
