"""Semantic memory: facts by category, found by meaning."""

from ..shelves import Entry, on_shelf
from .shelf import Shelf, folded


class Facts(Shelf):
    KIND = "fact"

    def remember(self, *facts: str, category: str = "") -> None:
        self._shelves.put([self.fact(text, category) for text in facts])

    def forget(self, fact: str) -> None:
        self._shelves.remove(on_shelf(self.KIND, self._owner, key=folded(fact)))

    def similar(self, text: str, count: int = 5, least: float = -1, category: str | None = None) -> list[str]:
        return [entry.text for entry in self._search(text, count, least, category)]

    def of_category(self, category: str) -> list[str]:
        return [entry.text for entry in self._read(category)]

    def fact(self, text: str, category: str, source: Entry | None = None) -> Entry:
        return self._entry(folded(text), text, category, source)
