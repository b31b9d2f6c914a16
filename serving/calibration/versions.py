"""Every fitted calibrator. A version holds figures alone, and nothing that a user wrote."""

from typing import NamedTuple

from sqlalchemy import func, insert, select, update

from ...core.database import writing
from ...core.records import Record
from ...core.settings.calibrator import CalibratorSettings
from ...core.store import Store
from ...core.tables.calibration import calibrators
from ...promotion.calibrator.assessment import Assessment
from ...promotion.calibrator.model import Calibrator, fit


class Version(Record):
    number: int = 0
    time: float
    evidence: str
    """A digest of the labelled answers and the settings that it was fitted with."""
    calibrator: Calibrator
    assessment: Assessment | None
    support: dict[str, int]
    """By signal, the labelled answers that have it."""


class Seen(NamedTuple):
    labels_seen: str
    sources_seen: str


class Versions:
    def __init__(self, store: Store) -> None:
        self._store = store

    def last_number(self) -> int:
        return self._store.rows(select(func.max(calibrators.c.number).label("last")))[0]["last"] or 0

    def get(self, number: int) -> Version | None:
        rows = self._store.rows(select(calibrators.c.version).where(calibrators.c.number == number))
        return Version.model_validate_json(rows[0]["version"]) if rows else None

    def latest(self) -> Version | None:
        return self.get(self.last_number())

    def current(self, settings: CalibratorSettings) -> Calibrator:
        """The prior, until there is a version."""
        return version.calibrator if (version := self.latest()) else fit([], {}, settings)

    def seen(self) -> Seen | None:
        query = select(*calibrators.c[Seen._fields]).order_by(calibrators.c.number.desc()).limit(1)
        return next((Seen(**row) for row in self._store.rows(query)), None)

    def add(self, version: Version) -> Version:
        """With its number. If the latest rests on the same evidence, that is returned in its place."""
        with writing(self._store.engine) as connection:
            latest = self.latest()
            if latest and latest.evidence == version.evidence:
                return latest
            version = version.model_copy(update={"number": latest.number + 1 if latest else 1})
            row = {"number": version.number, "version": version.model_dump_json()}
            connection.execute(insert(calibrators).values(row | Seen("", "")._asdict()))
        return version

    def mark(self, version: Version, seen: Seen) -> None:
        """Once history has been scored by it, so that a refit that was cut short is done again."""
        with writing(self._store.engine) as connection:
            connection.execute(
                update(calibrators).where(calibrators.c.number == version.number).values(seen._asdict())
            )
