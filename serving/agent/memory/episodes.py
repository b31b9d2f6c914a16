"""Episodic memory: what happened in each session, in order. Old events become facts, or go."""

import re
from datetime import UTC, datetime
from typing import NamedTuple
from uuid import uuid4

from ....core.live import Logged, Served
from ....core.settings.agent import MemorySettings
from ....core.tables.agent import entries
from ....data.checks.markdown import question_text
from ....data.checks.verdicts import excerpt
from ..shelves import Entry, Shelves, these
from .facts import Facts
from .shelf import Shelf

CONSOLIDATED = "episodes"
"""The category of the facts that were events."""
_DAY = 86_400
_AT_ONCE = 256
_LONGEST = 400
_TO_BE_KEPT = re.compile(r"\b(?:remember|don't forget|from now on|always|never)\b", re.IGNORECASE)
_ABOUT_THE_USER = re.compile(r"\b(?:I am|I'm|I have|I live|I work|I like|I prefer|my|our)\b", re.IGNORECASE)


class Event(NamedTuple):
    time: float
    session: str
    text: str
    importance: float

    @property
    def dated(self) -> str:
        return f"On {datetime.fromtimestamp(self.time, UTC):%Y-%m-%d}: {self.text}"


class Episodes(Shelf):
    KIND = "event"

    def record(self, session: str, text: str, importance: float = 0.5) -> None:
        self._shelves.put([self._entry(uuid4().hex, text, session, None, importance=importance)])

    def timeline(self, session: str | None = None) -> list[Event]:
        return list(map(_event, self._read(session)))

    def similar(self, text: str, count: int = 5, least: float = -1) -> list[Event]:
        return list(map(_event, self._search(text, count, least)))

    def event(self, call: Served, said: str) -> Entry:
        """The answer is left out: recalled, an unchecked one would confirm itself."""
        importance = 0.9 if _TO_BE_KEPT.search(said) else 0.7 if _ABOUT_THE_USER.search(said) else 0.3
        id, session = call.interaction.id, call.interaction.session or ""
        return self._entry(id, said, session, call, importance=importance)


def said_in(call: Logged) -> str:
    """Shortened, and without secrets."""
    return excerpt(question_text(call.served.interaction.prompt), _LONGEST)


def consolidate(shelves: Shelves, settings: MemorySettings) -> bool:
    """What was said several times becomes one fact. Whether more is waiting."""
    cutoff = shelves.store.clock() - settings.consolidate_days * _DAY
    old = shelves.read(entries.c.kind == Episodes.KIND, entries.c.time < cutoff, most=_AT_ONCE)
    if old:
        facts = [
            Facts(shelves, entry.owner).fact(entry.text, CONSOLIDATED, entry)
            for entry in old
            if entry.details["importance"] >= settings.importance
        ]
        shelves.put(facts, replacing=these(old))
    return len(old) == _AT_ONCE


def _event(entry: Entry) -> Event:
    return Event(entry.time, entry.tag, entry.text, entry.details["importance"])
