"""Running a trial: BLUE answers later, checkable calls again, under each of two sets of notes."""

import asyncio
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, select

from ....core.records import as_messages
from ....core.settings.agent import LearningSettings
from ....core.store import Store
from ....core.tables.agent import outcomes
from ....core.traffic import Traffic
from ...chat_model import ChatModel
from ..asked import Asked
from ..checks import Checks
from ..notes import with_text
from ..tally import together, unless_refused
from .trials import Trial

_TASKS_AT_ONCE = 16
_Sides = Callable[[str], tuple[Sequence[str], Sequence[str]]]


class Contest(NamedTuple):
    tasks: ColumnElement[bool]
    """Whose outcomes it draws on."""
    barred: Container[str]
    """The problems that the contender was drawn from."""
    sides: _Sides
    """For a field, the contender's notes and the incumbent's."""


def in_any_field(contender: Sequence[str], incumbent: Sequence[str]) -> _Sides:
    return lambda _: (contender, incumbent)


class Referee:
    def __init__(self, settings: LearningSettings, store: Store, checks: Checks) -> None:
        self._settings, self._store, self._checks, self._traffic = settings, store, checks, Traffic(store)

    async def go_on(self, trial: Trial, contest: Contest, model: ChatModel) -> Trial:
        """For a few tasks, which are chosen with no regard to whether their first answer was right."""
        query = select(outcomes).where(contest.tasks, outcomes.c.testable, outcomes.c.number > trial.after)
        query = query.order_by(outcomes.c.number).limit(_TASKS_AT_ONCE)
        for row in await asyncio.to_thread(self._store.rows, query):
            if trial.result(self._settings):
                break
            problem, (contender, incumbent) = row["problem"], contest.sides(row["field"])
            counts = (
                contender != incumbent and problem not in contest.barred and problem not in trial.problems
            )
            if counts and (call := await asyncio.to_thread(self._traffic.get, row["interaction"])):
                asked = Asked(**call.interaction.question_fields())
                passed = await together(self._passes(asked, notes, model) for notes in (contender, incumbent))
                trial = trial.on(problem, *passed)
            trial = trial.model_copy(update={"after": row["number"]})
        return trial

    async def _passes(self, asked: Asked, notes: Sequence[str], model: ChatModel) -> bool:
        messages = as_messages(asked.prompt)
        request = {"messages": with_text(messages, "\n".join(notes), "system") if notes else messages}
        if not (completion := await unless_refused(model, request | {"temperature": 0})):
            return False
        return (await self._checks.check(asked.answered(completion))).status == "passed"
