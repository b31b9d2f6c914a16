"""What the kinds of memory share: one owner's entries of one kind."""

from typing import Any, ClassVar

from ....core.live import Served
from ..shelves import Entry, Shelves, on_shelf


class Shelf:
    KIND: ClassVar[str]

    def __init__(self, shelves: Shelves, owner: str) -> None:
        self._shelves, self._owner = shelves, owner

    def _entry(self, key: str, text: str, tag: str, source: Entry | Served | None, **details: Any) -> Entry:
        """With a source, it takes that call's id, time and field."""
        origin: dict[str, Any] = {"time": self._shelves.store.clock()}
        if isinstance(source, Served):
            origin = {
                "time": source.time,
                "interaction": source.interaction.id,
                "field": source.interaction.field,
            }
        elif source:
            origin = source.model_dump(include={"time", "interaction", "field"})
        return Entry(
            kind=self.KIND, owner=self._owner, key=key, text=text, tag=tag, details=details, **origin
        )

    def _read(self, tag: str | None = None) -> list[Entry]:
        return self._shelves.read(on_shelf(self.KIND, self._owner, tag=tag))

    def _search(self, text: str, count: int, least: float, tag: str | None = None) -> list[Entry]:
        return self._shelves.search(self.KIND, self._owner, text, count, least, tag)


def folded(text: str) -> str:
    return " ".join(text.casefold().split())
