"""Working memory: a few items for each session. When it is full, the least relevant one goes."""

from ....core.live import Served
from ..shelves import Entry, Shelves, these
from .shelf import Shelf


class Working(Shelf):
    KIND = "working"

    def __init__(self, shelves: Shelves, owner: str, session: str, capacity: int) -> None:
        super().__init__(shelves, owner)
        self._session, self._capacity = session, capacity

    def hold(self, name: str, text: str, focus: str | None = None, source: Served | None = None) -> None:
        """It replaces an item of its name. Relevance is to `focus`, which by default is the new item."""
        new = self._entry(repr((self._session, name)), text, self._session, source, name=name)
        others = [entry for entry in self._read(self._session) if entry.key != new.key]
        evicted: list[Entry] = []
        if len(others) >= self._capacity:
            ranked = self._search(focus or text, len(others) + 1, -1, self._session)
            kept = [entry.key for entry in ranked if entry.key != new.key][: self._capacity - 1]
            evicted = [entry for entry in others if entry.key not in kept]
        self._shelves.put([new], replacing=these(evicted))

    def items(self) -> dict[str, str]:
        return {entry.details["name"]: entry.text for entry in self._read(self._session)}

    def relevant(self, text: str, count: int = 5) -> list[str]:
        return [entry.text for entry in self._search(text, count, -1, self._session)]
