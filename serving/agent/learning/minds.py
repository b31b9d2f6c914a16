"""What each holder has learnt, and the journal of how it came to."""

from collections.abc import Generator
from contextlib import contextmanager
from typing import Any, NamedTuple

from pydantic import Field
from sqlalchemy import Connection, insert, select, update

from ....core.database import writing
from ....core.hashing import digest
from ....core.records import Record
from ....core.store import Store
from ....core.tables.agent import changes, minds
from .traits import Traits
from .trials import Trial


class Holder(NamedTuple):
    """An identity, a persona, or with neither name everyone."""

    persona: str = ""
    identity: str = ""

    @property
    def key(self) -> str:
        return digest(self.persona, self.identity)

    @property
    def above(self) -> "Holder":
        return Holder(self.persona) if self.identity else EVERYONE

    @property
    def title(self) -> str:
        if self.identity:
            return f"identity {self.identity} of {self.persona}"
        return f"persona {self.persona}" if self.persona else "everyone"


EVERYONE = Holder()


class Lesson(Record):
    text: str
    drawn_from: tuple[str, ...]
    """Problems, by a short hash. None of them ever counts in its favour."""
    trial: Trial | None = None
    """For the next tier. None once that is lost, and at the top."""


class Mind(Record):
    holder: Holder
    lessons: tuple[Lesson, ...] = ()
    traits: dict[str, Traits] = Field(default={})
    """By field."""
    reviewed: int = 0
    """Of an identity: the number of the last outcome that a review drew on."""
    trial: Trial | None = None
    """Of an identity, against a fresh one of its persona."""
    entered: tuple[str, ...] = ()
    """Of an identity: the lessons that have been in that trial from its first problem."""
    proven: tuple[str, ...] = ()
    """Of an identity: those that were in the last trial that it won."""
    seed: str | None = None
    """Of a persona: the plan that all its identities start from."""
    challenger: Lesson | None = None
    """Of a persona: a cold plan, on trial against all that it knows."""

    @property
    def advice(self) -> list[str]:
        return [*filter(None, [self.seed]), *(lesson.text for lesson in self.lessons)]

    def serves(self, lesson: Lesson) -> bool:
        """A persona has only lessons that won a trial, and everyone's serve by way of the gate alone."""
        return lesson.text in self.proven if self.holder.identity else self.holder != EVERYONE


class Change(Record):
    time: float
    holder: Holder
    what: str
    cause: str


class Editor:
    """Inside one transaction, so that a change and its cause are stored together or not at all."""

    def __init__(self, connection: Connection, now: float) -> None:
        self.connection, self._now = connection, now

    def get(self, holder: Holder) -> Mind:
        """One that is new is stored."""
        if found := self.find(holder.key):
            return found
        new = Mind(holder=holder)
        self.connection.execute(
            insert(minds).values(holder=holder.key, visited=0, mind=new.model_dump_json())
        )
        return new

    def find(self, key: str) -> Mind | None:
        found = self.connection.scalar(select(minds.c.mind).where(minds.c.holder == key))
        return Mind.model_validate_json(found) if found else None

    def set(self, holder: Holder, **parts: Any) -> None:
        mind = self.get(holder).model_copy(update=parts).model_dump_json()
        self.connection.execute(update(minds).where(minds.c.holder == holder.key).values(mind=mind))

    def log(self, holder: Holder, what: str, cause: str, interaction: str | None = None) -> None:
        change = Change(time=self._now, holder=holder, what=what, cause=cause).model_dump_json()
        self.connection.execute(insert(changes).values(interaction=interaction, change=change))


class Minds:
    def __init__(self, store: Store) -> None:
        self.store = store

    def of(self, holder: Holder) -> Mind:
        found = self._read(select(minds).where(minds.c.holder == holder.key))
        return found[0] if found else Mind(holder=holder)

    def all(self) -> list[Mind]:
        return sorted(self._read(select(minds)), key=lambda mind: mind.holder)

    def visit(self, most: int) -> list[Holder]:
        """Those that have waited longest for a review."""
        with writing(self.store.engine) as connection:
            due = [mind.holder for mind in self._read(select(minds).order_by(minds.c.visited).limit(most))]
            these = minds.c.holder.in_([holder.key for holder in due])
            connection.execute(update(minds).where(these).values(visited=self.store.clock()))
        return due

    def journal(self, most: int | None = None) -> list[Change]:
        """The latest changes, oldest first."""
        rows = self.store.rows(select(changes.c.change).order_by(changes.c.number.desc()).limit(most))
        return [Change.model_validate_json(row["change"]) for row in reversed(rows)]

    @contextmanager
    def editing(self) -> Generator[Editor]:
        with writing(self.store.engine) as connection:
            yield Editor(connection, self.store.clock())

    def _read(self, query: Any) -> list[Mind]:
        return [Mind.model_validate_json(row["mind"]) for row in self.store.rows(query)]
