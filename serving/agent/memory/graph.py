"""A graph of entities and the relations between them."""

from typing import NamedTuple

from ..shelves import Entry, on_shelf
from .shelf import Shelf, folded


class Relation(NamedTuple):
    subject: str
    relation: str
    object: str

    @property
    def text(self) -> str:
        return " ".join(self) + "."


class Entity(NamedTuple):
    name: str
    type: str
    properties: dict[str, str]


class Graph(Shelf):
    """An entry is tagged with the entity that it starts from. Names are the same in any case."""

    KIND = "graph"

    def add_entity(self, name: str, type: str, **properties: str) -> None:
        text = ", ".join([f"{name} is a {type}", *(f"{key}: {value}" for key, value in properties.items())])
        entity = Entity(name, type, properties)
        self._shelves.put([self._entry(_key(name), f"{text}.", folded(name), None, entity=entity)])

    def relate(self, subject: str, relation: str, object: str) -> None:
        self._shelves.put([self.edge(Relation(subject, relation, object))])

    def unrelate(self, subject: str, relation: str, object: str) -> None:
        self._shelves.remove(on_shelf(self.KIND, self._owner, key=_key(subject, relation, object)))

    def entity(self, name: str) -> Entity | None:
        found = self._shelves.read(on_shelf(self.KIND, self._owner, key=_key(name)))
        return Entity(*found[0].details["entity"]) if found else None

    def relations(
        self, subject: str | None = None, relation: str | None = None, object: str | None = None
    ) -> list[Relation]:
        """Those that match every part that is given."""
        edges = filter(None, map(_relation, self._read(subject and folded(subject))))
        wanted = [part and folded(part) for part in (subject, relation, object)]
        return [
            edge
            for edge in edges
            if all(want in (None, folded(part)) for want, part in zip(wanted, edge, strict=True))
        ]

    def around(self, text: str, count: int = 5, least: float = -1) -> list[str]:
        """The nearest entries, each followed by the nearest one step on, which the text may not name."""
        found: list[str] = []
        for entry in self._search(text, count, least):
            found.append(entry.text)
            if edge := _relation(entry):
                found += [onward.text for onward in self._search(text, 2, -1, folded(edge.object))]
        return list(dict.fromkeys(found))[:count]

    def edge(self, edge: Relation, source: Entry | None = None) -> Entry:
        return self._entry(_key(*edge), edge.text, folded(edge.subject), source, relation=edge)


def _key(*parts: str) -> str:
    return "\n".join(map(folded, parts))


def _relation(entry: Entry) -> Relation | None:
    return Relation(*entry.details["relation"]) if "relation" in entry.details else None
