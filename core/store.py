"""Live state: which version serves, how far each cycle has come, and how often the gate was tried."""

import copy
import time
from collections.abc import Callable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal, Self

from sqlalchemy import ColumnElement, Connection, Row, Select, delete, func, insert, select, update

from .database import open_database, writing
from .errors import InputError, VerdigrisError
from .records import ModelVersion, Record
from .tables import cycles as tables

# Two suites that share no more of their problems than this count as fresh to each other.
_FRESH_OVERLAP = 0.1
_PAGE = 1000

Outcome = Literal["promoted", "rejected", "inconclusive", "rolled_back", "nothing_to_learn", "rolling_out"]


class Event(Record):
    number: int
    time: float
    field: str
    action: str
    actor: str
    cycle: int | None
    reason: str


class Deployment(Record):
    action: Literal["promote", "rollback"]
    version: ModelVersion
    """The one that was promoted, or taken back."""
    cycle: int
    reason: str
    time: float


class CycleRecord(Record):
    number: int
    base: str
    blue: ModelVersion
    outcome: Outcome | None = None
    time: float


class PhaseRecord(Record):
    """Written only after the phase's outputs were read back and checked."""

    inputs: str
    outputs: dict[str, str]
    """The digest of each file or folder."""
    seconds: float


class Store:
    """One field's line of versions. That of `general` serves every field that has none of its own."""

    def __init__(self, place: Path | str, clock: Callable[[], float] = time.time) -> None:
        self.engine, self.clock, self.field = open_database(place), clock, "general"

    def of_field(self, field: str) -> Self:
        other = copy.copy(self)
        other.field = field
        return other

    def deployments(self) -> list[Deployment]:
        table = tables.deployments
        rows = self.rows(select(table).where(table.c.field == self.field).order_by(table.c.number))
        return [Deployment.model_validate(row) for row in rows]

    def standing(self) -> list[Deployment]:
        """The promotions that were not taken back. The last serves, and the others are rollback targets."""
        standing: list[Deployment] = []
        for deployment in self.deployments():
            standing = [*standing, deployment] if deployment.action == "promote" else standing[:-1]
        return standing

    def serving(self) -> Deployment | None:
        """With none, the bare base serves."""
        table, undone = tables.deployments, 0
        latest_first = select(table).where(table.c.field == self.field).order_by(table.c.number.desc())
        with self.engine.connect() as connection, connection.execute(latest_first) as rows:
            for row in rows.mappings():
                undone += 1 if row["action"] == "rollback" else -1
                if undone < 0:
                    return Deployment.model_validate(dict(row))
        return None if self.field == "general" else self.of_field("general").serving()

    def specialists(self) -> list[str]:
        """The fields that a version of their own serves."""
        fields = {row["field"] for row in self.rows(select(tables.deployments.c.field).distinct())}
        return sorted(field for field in fields - {"general"} if self.of_field(field).standing())

    def require_blue(self, blue: ModelVersion) -> None:
        if not self.is_serving(blue):
            raise VerdigrisError(
                f"{blue.name} was rolled back while this cycle ran, or replaced, so its GREEN was not "
                "promoted. Run another cycle."
            )

    def is_serving(self, version: ModelVersion) -> bool:
        serving = self.serving()
        return version == (serving.version if serving else ModelVersion(base_hash=version.base_hash))

    def promote(self, cycle: int, blue: ModelVersion, green: ModelVersion, reason: str) -> None:
        with writing(self.engine) as connection:
            self.require_blue(blue)
            self.deploy(connection, "promote", green, cycle, reason, "cycle")

    def roll_back(self, reason: str, actor: str = "operator") -> Deployment:
        """Undo the serving promotion, and return it."""
        with writing(self.engine) as connection:
            if not (standing := self.standing()):
                blue = "the base model" if self.field == "general" else "the general model"
                raise InputError(f"nothing to roll back: BLUE is {blue}.")
            undone = standing[-1]
            self.deploy(connection, "rollback", undone.version, undone.cycle, reason, actor)
        return undone

    def deploy(
        self,
        connection: Connection,
        action: Literal["promote", "rollback"],
        version: ModelVersion,
        cycle: int,
        reason: str,
        actor: str,
    ) -> None:
        deployment = Deployment(action=action, version=version, cycle=cycle, reason=reason, time=self.clock())
        connection.execute(insert(tables.deployments).values(field=self.field, **deployment.model_dump()))
        self.set_outcome(connection, cycle, "promoted" if action == "promote" else "rolled_back")
        self.audit(connection, action, reason, actor, cycle)

    def audit(
        self, connection: Connection, action: str, reason: str, actor: str, cycle: int | None = None
    ) -> None:
        event = {"action": action, "reason": reason, "actor": actor, "cycle": cycle}
        connection.execute(insert(tables.events).values(time=self.clock(), field=self.field, **event))

    def note(self, action: str, reason: str, actor: str, cycle: int | None = None) -> None:
        """An audit record of something that changes nothing else in the store."""
        with writing(self.engine) as connection:
            self.audit(connection, action, reason, actor, cycle)

    def events(self, after: int = 0) -> list[Event]:
        """The audit trail of all fields."""
        return list(self.trail(tables.events.c.number > after))

    def trail(self, *conditions: ColumnElement[bool]) -> Iterator[Event]:
        for row in self.paged(select(tables.events).where(*conditions), tables.events.c.number):
            yield Event.model_validate(row, from_attributes=True)

    def latest(self, *conditions: ColumnElement[bool]) -> Event | None:
        table = tables.events
        last = select(func.max(table.c.number)).where(*conditions).correlate(None).scalar_subquery()
        rows = self.rows(select(table).where(table.c.number == last))
        return Event.model_validate(rows[0]) if rows else None

    def last_event(self) -> int:
        return self.rows(select(func.max(tables.events.c.number).label("last")))[0]["last"] or 0

    def cycles(self) -> list[CycleRecord]:
        table = tables.cycles
        rows = self.rows(select(table).where(table.c.field == self.field).order_by(table.c.number))
        return [CycleRecord.model_validate(row) for row in rows]

    def last_cycle(self) -> CycleRecord | None:
        table = tables.cycles
        rows = self.rows(
            select(table).where(table.c.field == self.field).order_by(table.c.number.desc()).limit(1)
        )
        return CycleRecord.model_validate(rows[0]) if rows else None

    def begin_cycle(self, base: str, blue: ModelVersion) -> CycleRecord:
        """All fields share one numbering."""
        with writing(self.engine) as connection:
            number = (connection.scalar(select(func.max(tables.cycles.c.number))) or 0) + 1
            cycle = CycleRecord(number=number, base=base, blue=blue, time=self.clock())
            connection.execute(insert(tables.cycles).values(field=self.field, **cycle.model_dump()))
        return cycle

    def conclude(self, cycle: int, outcome: Outcome, reason: str = "") -> None:
        with writing(self.engine) as connection:
            self.set_outcome(connection, cycle, outcome)
            self.audit(connection, outcome, reason, "cycle", cycle)

    def set_outcome(self, connection: Connection, cycle: int, outcome: Outcome | None) -> None:
        connection.execute(
            update(tables.cycles).where(tables.cycles.c.number == cycle).values(outcome=outcome)
        )

    def phases(self, cycle: int) -> dict[str, PhaseRecord]:
        rows = self.rows(select(tables.phases).where(tables.phases.c.cycle == cycle))
        return {row["name"]: PhaseRecord.model_validate(row) for row in rows}

    def verified(self) -> dict[int, list[str]]:
        """The names of each cycle's verified phases."""
        cycle, name = tables.phases.c["cycle", "name"]
        rows = self.rows(select(cycle, name).order_by(cycle, name))
        return {number: [row["name"] for row in own] for number, own in groupby(rows, itemgetter("cycle"))}

    def reopen(self, cycle: int, names: list[str]) -> None:
        """Forget that these phases were done, and with them the cycle's outcome."""
        phases = tables.phases
        with self.engine.begin() as connection:
            connection.execute(delete(phases).where(phases.c.cycle == cycle, phases.c.name.in_(names)))
            self.set_outcome(connection, cycle, None)

    def mark_done(self, cycle: int, name: str, record: PhaseRecord) -> None:
        with self.engine.begin() as connection:
            connection.execute(insert(tables.phases).values(cycle=cycle, name=name, **record.model_dump()))

    def gate_attempt(self, candidate: str, problems: set[str]) -> int:
        """Which try against these problems the candidate is. Judging the same one again spends nothing."""
        tries = tables.gate_tries
        with writing(self.engine) as connection:
            earlier = connection.execute(select(tries)).all()
            if known := [row.number for row in earlier if row.candidate == candidate]:
                return known[0]
            number = 1 + sum(
                len(problems.intersection(row.problems))
                > _FRESH_OVERLAP * min(len(problems), len(row.problems))
                for row in earlier
            )
            connection.execute(
                insert(tries).values(candidate=candidate, problems=sorted(problems), number=number)
            )
        return number

    def rows(self, query: Any) -> list[dict[str, Any]]:
        with self.engine.connect() as connection:
            return [dict(row) for row in connection.execute(query).mappings()]

    def paged(self, query: Select[Any], number: ColumnElement[int]) -> Iterator[Row[Any]]:
        """In the order of `number`, which it selects. A page at a time, so that no transaction stays open."""
        page = query = query.order_by(number).limit(_PAGE)
        while True:
            with self.engine.connect() as connection:
                rows = connection.execute(page).all()
            yield from rows
            if len(rows) < _PAGE:
                return
            page = query.where(number > rows[-1].number)
