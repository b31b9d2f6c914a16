"""Live state: which version serves, how far each cycle has come, and how often the gate was tried."""

import time
from collections.abc import Callable, Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import Connection, delete, insert, select, update

from . import tables
from .database import open_database
from .errors import InputError, VerdigrisError
from .records import ModelVersion, Record

# Two suites that share no more of their problems than this count as fresh to each other.
_FRESH_OVERLAP = 0.1

Outcome = Literal["promoted", "rejected", "inconclusive", "rolled_back", "nothing_to_learn"]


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
    def __init__(self, path: Path, clock: Callable[[], float] = time.time) -> None:
        self.engine = open_database(path)
        self._clock = clock

    def deployments(self) -> list[Deployment]:
        rows = self._rows(select(tables.deployments).order_by(tables.deployments.c.number))
        return [Deployment.model_validate(row) for row in rows]

    def serving(self) -> Deployment | None:
        """The last promotion that was not taken back. With none, the bare base serves."""
        standing: list[Deployment] = []
        for deployment in self.deployments():
            standing = [*standing, deployment] if deployment.action == "promote" else standing[:-1]
        return standing[-1] if standing else None

    def promote(self, cycle: int, blue: ModelVersion, green: ModelVersion, reason: str) -> None:
        with self._writing() as connection:
            serving = self.serving()
            if (serving.version.adapter_hash if serving else None) != blue.adapter_hash:
                raise VerdigrisError(
                    f"{blue.name} was rolled back while this cycle ran, so its GREEN was not promoted. "
                    "Run another cycle."
                )
            self._deploy(connection, "promote", green, cycle, reason)
            _set_outcome(connection, cycle, "promoted")

    def roll_back(self, reason: str) -> Deployment:
        """Undo the serving promotion, and return it."""
        with self._writing() as connection:
            if (undone := self.serving()) is None:
                raise InputError("nothing to roll back: BLUE is the base model.")
            self._deploy(connection, "rollback", undone.version, undone.cycle, reason)
            _set_outcome(connection, undone.cycle, "rolled_back")
        return undone

    def cycles(self) -> list[CycleRecord]:
        rows = self._rows(select(tables.cycles).order_by(tables.cycles.c.number))
        return [CycleRecord.model_validate(row) for row in rows]

    def begin_cycle(self, base: str, blue: ModelVersion) -> CycleRecord:
        cycle = CycleRecord(number=len(self.cycles()) + 1, base=base, blue=blue, time=self._clock())
        with self.engine.begin() as connection:
            connection.execute(insert(tables.cycles).values(cycle.model_dump()))
        return cycle

    def conclude(self, cycle: int, outcome: Outcome) -> None:
        with self.engine.begin() as connection:
            _set_outcome(connection, cycle, outcome)

    def phases(self, cycle: int) -> dict[str, PhaseRecord]:
        rows = self._rows(select(tables.phases).where(tables.phases.c.cycle == cycle))
        return {row["name"]: PhaseRecord.model_validate(row) for row in rows}

    def reopen(self, cycle: int, names: list[str]) -> None:
        """Forget that these phases were done, and with them the cycle's outcome."""
        phases = tables.phases
        with self.engine.begin() as connection:
            connection.execute(delete(phases).where(phases.c.cycle == cycle, phases.c.name.in_(names)))
            _set_outcome(connection, cycle, None)

    def mark_done(self, cycle: int, name: str, record: PhaseRecord) -> None:
        with self.engine.begin() as connection:
            connection.execute(insert(tables.phases).values(cycle=cycle, name=name, **record.model_dump()))

    def gate_attempt(self, candidate: str, problems: set[str]) -> int:
        """Which try against these problems the candidate is. Judging the same one again spends nothing."""
        tries = tables.gate_tries
        with self._writing() as connection:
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

    @contextmanager
    def _writing(self) -> Generator[Connection]:
        """No one else writes between what this transaction reads and what it writes."""
        with self.engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def _deploy(
        self, connection: Connection, action: Any, version: ModelVersion, cycle: int, reason: str
    ) -> None:
        deployment = Deployment(
            action=action, version=version, cycle=cycle, reason=reason, time=self._clock()
        )
        connection.execute(insert(tables.deployments).values(deployment.model_dump()))

    def _rows(self, query: Any) -> list[dict[str, Any]]:
        with self.engine.connect() as connection:
            return [dict(row) for row in connection.execute(query).mappings()]


def _set_outcome(connection: Connection, cycle: int, outcome: Outcome | None) -> None:
    connection.execute(update(tables.cycles).where(tables.cycles.c.number == cycle).values(outcome=outcome))
