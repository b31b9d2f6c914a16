"""Finding answers among the gateway's calls. Each search follows an index, and holds only what it finds."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from sqlalchemy import ColumnElement, case, func, select

from ...core.database import batches
from ...core.live import Logged
from ...core.store import Store
from ...core.tables.calibration import labels
from ...core.tables.live import interactions
from ...core.traffic import Traffic
from ...serving.calibration.canary import answer_in
from ...serving.calibration.labels import Answer

_CALLS, _OTHERS = interactions.c, interactions.alias("others").c


class StoredCalls:
    def __init__(self, store: Store) -> None:
        self._store = store

    def latest(self, most: int) -> list[str]:
        return self._column(select(_CALLS.id).order_by(_CALLS.number.desc()).limit(most))

    def labelled(self, most: int) -> list[str]:
        """Those whose truth came last."""
        told = select(labels.c.id).where(labels.c.id == labels.c.interaction, labels.c.correct.is_not(None))
        return self._column(told.order_by(labels.c.time.desc(), labels.c.id).limit(most))

    def problems_of(self, ids: Iterable[str]) -> set[str]:
        return self._among(select(_CALLS.problem).where(_CALLS.problem.is_not(None)), _CALLS.id, ids)

    def asked(self, problems: Iterable[str]) -> set[str]:
        """Those of the problems that a call asked."""
        return self._among(select(_CALLS.problem).distinct(), _CALLS.problem, problems)

    def answers_to(self, problems: Iterable[str], most: int) -> set[str]:
        """The latest `most` to each."""
        age = func.row_number().over(partition_by=_OTHERS.problem, order_by=_OTHERS.number.desc())
        found = set[str]()
        for batch in batches(problems):
            ranked = select(_OTHERS.number, age.label("age")).where(_OTHERS.problem.in_(batch)).subquery().c
            latest = select(ranked.number).where(ranked.age <= most)
            found.update(self._column(select(_CALLS.id).where(_CALLS.number.in_(latest))))
        return found

    def following(self, ids: Iterable[str]) -> set[str]:
        """The next request of each one's session, or else of its user."""

        def next_of(asker: str) -> ColumnElement[str]:
            same = _OTHERS[asker] == _CALLS[asker]
            later = select(_OTHERS.id).where(same, _OTHERS.number > _CALLS.number, _OTHERS.time > _CALLS.time)
            return later.order_by(_OTHERS.number).limit(1).scalar_subquery()

        by_asker = case((_CALLS.session_hash.is_(None), next_of("user_hash")), else_=next_of("session_hash"))
        return set(filter(None, self._among(select(by_asker), _CALLS.id, ids)))

    def repeated(self, field: str, elsewhere: Iterable[str], most: int) -> list[str]:
        """The latest answers to problems that another call asked too, or that were asked `elsewhere`."""
        twice = select(_OTHERS.problem).group_by(_OTHERS.problem).having(func.count() > 1)
        query = select(_CALLS.number, _CALLS.id).order_by(_CALLS.number.desc()).limit(most)
        query = query if field == "general" else query.where(_CALLS.field == field)
        searches = (query.where(_CALLS.problem.in_(problems)) for problems in (twice, *batches(elsewhere)))
        found = {row["number"]: row["id"] for search in searches for row in self._store.rows(search)}
        return [found[number] for number in sorted(found)[-most:]]

    def records(self, ids: Collection[str]) -> Iterator[tuple[Logged, Answer]]:
        """Oldest first."""
        traffic = Traffic(self._store)
        calls = [call for batch in batches(sorted(ids)) for call in traffic.read(_CALLS.id.in_(batch))]
        return ((call, answer_in(call)) for call in sorted(calls, key=lambda call: call.served.time))

    def _among(self, query: Any, key: ColumnElement[str], values: Iterable[str]) -> set[str]:
        return {found for batch in batches(values) for found in self._column(query.where(key.in_(batch)))}

    def _column(self, query: Any) -> list[str]:
        with self._store.engine.connect() as connection:
            return list(connection.scalars(query))
