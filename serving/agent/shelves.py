"""Texts that are found again by meaning: the one retrieval behind corrections and every kind of memory."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from pydantic import Field
from sqlalchemy import ColumnElement, Connection, delete, exists, false, func, insert, or_, select, update

from ...core.database import writing
from ...core.hashing import digest
from ...core.records import ModelVersion, Record
from ...core.store import Store
from ...core.tables.agent import bookmarks, entries
from ...core.tables.live import interactions
from ...inference.embedding import Vectors, load_embedder
from .following import set_bookmark
from .vectors import VectorIndex

EVERYONE = ""
_MOST_VECTORS_HELD = 500_000
_RECENT_TEXTS = 1024
_PAGE = 5000
_AT_ONCE = 256


class Entry(Record):
    kind: str
    owner: str
    """From `owner_of`, or `EVERYONE`. A kind and an owner make a shelf, and no search leaves its shelf."""
    key: str
    """An entry replaces the one on its shelf that has the same key."""
    text: str
    """What is embedded."""
    details: dict[str, Any] = Field(default={})
    tag: str = ""
    """A search can be narrowed to one."""
    interaction: str | None = None
    """The stored call that it derives from, and is deleted with."""
    time: float
    field: str = "general"
    mark: str = ""
    """How far background work has come with it."""


def owner_of(user: str) -> str:
    return digest(user)


def on_shelf(kind: str, owner: str, *, tag: str | None = None, key: str | None = None) -> ColumnElement[bool]:
    condition = (entries.c.kind == kind) & (entries.c.owner == owner)
    if tag is not None:
        condition &= entries.c.tag == _number(tag)
    return condition if key is None else condition & (entries.c.key == digest(key))


def of_calls(kind: str, ids: Sequence[str]) -> ColumnElement[bool]:
    """As an expression, so that no planner takes an index on `kind`, which all entries may share."""
    return entries.c.interaction.in_(ids) & (entries.c.kind.concat("") == kind)


def these(listed: Sequence[Entry]) -> ColumnElement[bool]:
    return or_(false(), *(on_shelf(entry.kind, entry.owner, key=entry.key) for entry in listed))


class Shelves:
    """Synchronous, and safe from several threads and processes."""

    def __init__(self, store: Store, embedding_model: str) -> None:
        self.store, self._model = store, embedding_model
        self._indexes, self._lock = OrderedDict[str, VectorIndex](), threading.Lock()
        self._held, self._all_current = 0, False
        self._recent: dict[str, Vectors] = {}

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One question is looked up on several shelves, and soon put on several, so the latest are kept."""
        texts = [text.encode(errors="replace").decode() for text in texts]
        keys, known = list(map(digest, texts)), self._recent
        if new := {key: text for key, text in zip(keys, texts, strict=True) if key not in known}:
            vectors = load_embedder(self._model).embed(list(new.values()))
            known = known | dict(zip(new, vectors, strict=True))
            self._recent = dict(list(known.items())[-_RECENT_TEXTS:])
        return np.stack([known[key] for key in keys])

    def put(self, new: Sequence[Entry], replacing: ColumnElement[bool] | None = None) -> None:
        """One is left out if its call, or its owner, has been forgotten since that call."""
        vectors = self.embed([entry.text for entry in new]) if new else ()
        rows = {
            (entry.kind, entry.owner, entry.key): self._row(entry, vector)
            for entry, vector in zip(new, vectors, strict=True)
        }
        # Under the writer's lock, numbers rise in the order of commits, which `_index` relies on.
        with writing(self.store.engine) as connection:
            if replacing is not None:
                connection.execute(delete(entries).where(replacing))
            for (kind, owner, key), row in rows.items():
                forgotten = exists().where(bookmarks.c.name == owner, bookmarks.c.until >= row["time"])
                source = select(interactions.c.id).where(interactions.c.id == row["interaction"], ~forgotten)
                if row["interaction"] is None or connection.scalar(source):
                    connection.execute(delete(entries).where(on_shelf(kind, owner, key=key)))
                    connection.execute(insert(entries), row)

    def amend(self, entry: Entry, mark: str, **details: Any) -> None:
        """In place, unless it has been replaced or deleted since it was read."""
        amended = entry.model_copy(update={"mark": mark, "details": entry.details | details})
        same = (on_shelf(entry.kind, entry.owner, key=entry.key), entries.c.entry == _stored(entry))
        with writing(self.store.engine) as connection:
            connection.execute(update(entries).where(*same).values(mark=mark, entry=_stored(amended)))

    def remove(self, *conditions: ColumnElement[bool]) -> int:
        with writing(self.store.engine) as connection:
            return connection.execute(delete(entries).where(*conditions)).rowcount

    def forget(self, owner: str) -> int:
        """The owner's calls stay stored and may be read again, so a bookmark says that they are spent."""
        with writing(self.store.engine) as connection:
            set_bookmark(connection, owner, self.store.clock())
            return connection.execute(delete(entries).where(entries.c.owner == owner)).rowcount

    def read(self, *conditions: ColumnElement[bool], most: int | None = None) -> list[Entry]:
        """The oldest first. Sorted here: to sort in SQL, a planner walks through every owner's entries."""
        rows = self.store.rows(select(*entries.c["time", "number", "entry"]).where(*conditions).limit(most))
        rows.sort(key=itemgetter("time", "number"))
        return [Entry.model_validate_json(row["entry"]) for row in rows]

    def search(
        self, kind: str, owner: str, text: str, count: int, least: float = -1, tag: str | None = None
    ) -> list[Entry]:
        """The nearest first. Texts always come from the store, so a deleted one is never found."""
        shelf = self._shelf(kind, owner)
        with self.store.engine.connect() as connection:
            with self._lock:
                if not count or not (index := self._index(connection, shelf)):
                    return []
            [vector], tagged = self.embed([text]), None if tag is None else _number(tag)
            with self._lock:
                near = index.nearest(vector, count, least, tagged) if index else []
            # In a database that was restored from a backup, a number may be another owner's by now.
            query = select(*entries.c["number", "entry"]).filter_by(shelf=shelf)
            rows = connection.execute(query.where(entries.c.number.in_(near)))
            found = {row.number: Entry.model_validate_json(row.entry) for row in rows}
        return [found[number] for number in near if number in found]

    def due(self, kind: str, version: ModelVersion, mark: ColumnElement[bool], most: int) -> list[Entry]:
        """Those with such a mark, in the fields where this version is BLUE."""
        of_kind = entries.c.kind == kind
        found = self.store.rows(select(entries.c.field).where(of_kind, mark).distinct())
        fields = [row["field"] for row in found if self.store.of_field(row["field"]).is_serving(version)]
        return self.read(of_kind, mark, entries.c.field.in_(fields), most=most) if fields else []

    def embed_again(self) -> bool:
        """After a change of the embedding model. Whether more are waiting."""
        if not self._all_current:
            stale = self.read(entries.c.embedder != self._model, most=_AT_ONCE)
            self.put(stale)
            self._all_current = len(stale) < _AT_ONCE
        return not self._all_current

    def _index(self, connection: Connection, shelf: str) -> VectorIndex:
        """As the store is now, whichever process changed it."""
        index, here = self._indexes.pop(shelf, None) or VectorIndex(), entries.c.shelf == shelf
        self._held -= len(index)
        query = select(*entries.c["number", "tag", "vector"]).where(here).order_by(entries.c.number)
        while rows := connection.execute(query.where(entries.c.number > index.last).limit(_PAGE)).all():
            numbers, tags, vectors = zip(*rows, strict=True)
            index.add(numbers, tags, np.frombuffer(b"".join(vectors), np.float32).reshape(len(rows), -1))
        held = (here, entries.c.number <= index.last)
        if index and connection.scalar(select(func.count()).where(*held)) != len(index):
            index.keep(connection.scalars(select(entries.c.number).where(*held)).all())
        while self._indexes and self._held + len(index) > _MOST_VECTORS_HELD:
            self._held -= len(self._indexes.popitem(last=False)[1])
        if index:
            self._indexes[shelf] = index
            self._held += len(index)
        return index

    def _shelf(self, kind: str, owner: str) -> str:
        """Vectors of different models cannot be compared."""
        return digest(kind, owner, self._model)[:32]

    def _row(self, entry: Entry, vector: Vectors) -> dict[str, Any]:
        return entry.model_dump(include={"kind", "owner", "interaction", "time", "field", "mark"}) | {
            "shelf": self._shelf(entry.kind, entry.owner),
            "key": digest(entry.key),
            "tag": _number(entry.tag),
            "embedder": self._model,
            "vector": vector.astype(np.float32).tobytes(),
            "entry": _stored(entry),
        }


def _stored(entry: Entry) -> str:
    return entry.model_dump_json(exclude_defaults=True)


def _number(tag: str) -> int:
    return int(digest(tag)[:15], 16)
