"""Finding answers in the user's logs. Files have no index, so they are skimmed once, and no text is kept."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterator
from functools import cached_property
from typing import NamedTuple

from ...core.live import Logged, Served
from ...data.readers.problems import problem_of
from ...serving.calibration.labels import Answer, Labels
from .own_logs import LOG, OwnLogs

_CHECKABLE_SHARE = 10
"""Answers with a reference or tests get one part in so many of the window: each costs two checks."""


class _Glance(NamedTuple):
    id: str
    field: str
    problem: str
    asker: str | None
    time: float
    checkable: bool


class LogIndex:
    """Its searches are those of `StoredCalls`. The latest record is the last that was read."""

    def __init__(self, logs: OwnLogs, labels: Labels) -> None:
        self._logs, self._labels = logs, labels

    @cached_property
    def problems(self) -> Counter[str]:
        return Counter(each.problem for each in self._glances)

    def latest(self, most: int) -> list[str]:
        checkable = [each.id for each in self._glances if each.checkable]
        others = [each.id for each in self._glances if not each.checkable]
        return [*others[-most:], *checkable[-most // _CHECKABLE_SHARE :]]

    def labelled(self, most: int) -> list[str]:
        told = self._labels.starting(LOG)
        return [each.id for each in self._glances if each.id in told][-most:]

    def problems_of(self, ids: Container[str]) -> set[str]:
        return {each.problem for each in self._glances if each.id in ids}

    def answers_to(self, problems: Container[str], most: int) -> set[str]:
        answers = defaultdict[str, list[str]](list)
        for each in self._glances:
            if each.problem in problems:
                answers[each.problem].append(each.id)
        return {id for ids in answers.values() for id in ids[-most:]}

    def following(self, ids: Container[str]) -> set[str]:
        in_order = sorted((each.asker, each.time, each.id) for each in self._glances if each.asker)
        found = set[str]()
        for asker, time, id in in_order:
            if id in ids:
                after = bisect_right(in_order, (asker, time), key=lambda request: request[:2])
                found.update(later for same, _, later in in_order[after : after + 1] if same == asker)
        return found

    def repeated(self, field: str, elsewhere: Container[str], most: int) -> list[str]:
        return [
            each.id
            for each in self._glances
            if field in ("general", each.field) and not each.checkable
            if self.problems[each.problem] > 1 or each.problem in elsewhere
        ][-most:]

    def records(self, ids: Collection[str]) -> Iterator[tuple[Logged, Answer]]:
        ids = {id for id in ids if id.startswith(LOG)}
        told = self._labels.known(ids)
        for entry in self._logs.entries() if ids else ():
            if (id := entry.interaction.id) in ids:
                answer, asked = entry.answer, entry.interaction
                if answer.time is None:  # Nothing then tells what was asked again.
                    asked = asked.model_copy(update={"session": None})
                feedback = entry.feedback.model_copy(update={"correct": told.get(id)})
                served = Served(interaction=asked, time=answer.time or 0)
                yield Logged(served=served, feedback=feedback, changed=0), answer

    @cached_property
    def _glances(self) -> list[_Glance]:
        answers = ((entry.interaction, entry.answer.time) for entry in self._logs.entries())
        return [
            _Glance(
                id=asked.id,
                field=asked.field,
                problem=problem_of(asked.prompt),
                asker=None if time is None else asked.session,
                time=time or 0,
                checkable=asked.is_checkable,
            )
            for asked, time in answers
        ]
