"""One holder's review: its trials go on, and then its latest answers give a lesson or a cold plan."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable
from random import Random

from sqlalchemy import func, select

from ....core.settings.root import Settings
from ....core.tables.agent import outcomes
from ...chat_model import ChatModel
from ..asked import text_of
from ..checks import Checks
from ..prompt import asking_for_a_rule, rule_in
from ..tally import unless_refused
from .contests import Contest, Referee, in_any_field
from .minds import EVERYONE, Editor, Holder, Lesson, Mind, Minds
from .traits import Temperament, Traits
from .trials import Trial

_FAULTS = {
    "reference": "gave a wrong final answer",
    "tests": "wrote code that failed the tests",
    "own_tests": "wrote code that failed its own asserts",
    "syntax": "wrote code with a syntax error",
    "schema": "gave JSON that did not fit the schema",
    "arithmetic": "made a mistake in arithmetic",
    "working": "announced another answer than the one that it worked out",
    "complexity": "claimed too low a time complexity",
    "no_answer": "gave no answer",
}
_RULE_TOKENS = 512
"""Room for a model that thinks first."""


def faults_in_words(failures: Iterable[tuple[str, str | None]]) -> str:
    """Of each failure's field and kind. It is all that a review knows of what users asked and said."""
    faults = Counter(
        (field.replace("_", " "), _FAULTS.get(kind or "", "was wrong")) for field, kind in failures
    )
    return "\n".join(f"In {field}, the assistant {fault}." for (field, fault), _ in faults.most_common(4))


def own_notes(identity: Mind, field: str, settings: Settings) -> list[str]:
    """What it adds to its persona's."""
    notes = identity.advice if settings.agent.learning.enabled else []
    if settings.agent.traits.enabled:
        temperament = Temperament(field, settings)
        notes += temperament.notes(identity.traits.get(temperament.field, Traits()))
    return notes


class Reviewer:
    def __init__(self, settings: Settings, minds: Minds, checks: Checks, random: Random) -> None:
        self._all_settings, self._settings = settings, settings.agent.learning
        self._minds, self.random = minds, random
        self._referee = Referee(self._settings, minds.store, checks)

    async def review(self, holder: Holder, model: ChatModel) -> bool:
        """Whether anything moved."""
        if not holder.identity:
            return await self._try_lesson(holder, model) | await self._try_plan(holder, model)
        # The identity is tested on its calls before a lesson is drawn from them, which bars them.
        moved = [await step(holder, model) for step in (self._try_lesson, self._try_identity, self._draw)]
        return any(moved)

    async def _try_lesson(self, holder: Holder, model: ChatModel) -> bool:
        """One at a time: an identity's on its persona's tasks, and a persona's on the other personas'."""
        mind, above = await self._minds_of(holder, holder.above)
        lesson = next((each for each in mind.lessons if each.trial), None)
        if not (lesson and lesson.trial):
            return False
        persona = Holder(holder.persona).key
        tasks = outcomes.c.persona == persona if holder.identity else outcomes.c.persona != persona
        contest = Contest(tasks, lesson.drawn_from, in_any_field([*above.advice, lesson.text], above.advice))
        trial = await self._referee.go_on(lesson.trial, contest, model)

        def conclude(editor: Editor) -> None:
            if lesson not in (lessons := editor.get(holder).lessons):  # Another gateway was first.
                return
            result = trial.result(self._settings)
            # A persona keeps a lesson that rises, since everyone's serve only once they have passed the gate.
            leaves = bool(holder.identity) and result in ("won", "harmful")
            kept = lesson.model_copy(update={"trial": None if result else trial})
            others = (kept if each == lesson else each for each in lessons if not (leaves and each == lesson))
            editor.set(holder, lessons=tuple(others))
            if result == "won":
                next_trial = None if above.holder == EVERYONE else Trial(after=_latest(editor))
                drawn_from = (*lesson.drawn_from, *trial.problems)
                self._add(
                    editor, above.holder, Lesson(text=lesson.text, drawn_from=drawn_from, trial=next_trial)
                )
                editor.log(holder, f'the lesson "{lesson.text}" rose to {above.holder.title}', trial.score)
            elif result:
                fate = "went" if leaves else "did not rise"
                editor.log(holder, f'the lesson "{lesson.text}" {fate}', trial.score)

        return trial != lesson.trial and await self._edit(conclude)

    async def _try_identity(self, holder: Holder, model: ChatModel) -> bool:
        """Term after term. One that ends unwon leaves a fresh identity under the same name."""
        mind, persona = await self._minds_of(holder, holder.above)

        def sides(field: str) -> tuple[list[str], list[str]]:
            own, fresh = (own_notes(each, field, self._all_settings) for each in (mind, Mind(holder=holder)))
            return persona.advice + own, persona.advice + fresh

        if not (begun := mind.trial):
            return False
        barred = {problem for lesson in mind.lessons for problem in lesson.drawn_from}
        trial = await self._referee.go_on(
            begun, Contest(outcomes.c.holder == holder.key, barred, sides), model
        )

        def conclude(editor: Editor) -> None:
            if editor.get(holder).trial != begun:
                return
            entered = mind.entered if begun.problems else tuple(mind.advice)
            if not (result := trial.result(self._settings)):
                editor.set(holder, trial=trial, entered=entered)
                return
            if result == "won":
                editor.set(holder, trial=Trial(after=trial.after), proven=entered)
            else:
                editor.set(holder, trial=Trial(after=trial.after), proven=(), lessons=(), traits={})
            fate = "stays" if result == "won" else "began afresh, with no lessons or traits"
            editor.log(holder, fate, f"{trial.score}, against a fresh identity")

        return trial != begun and await self._edit(conclude)

    async def _try_plan(self, holder: Holder, model: ChatModel) -> bool:
        (mind,) = await self._minds_of(holder)
        if not ((plan := mind.challenger) and plan.trial):
            return False
        contest = Contest(
            outcomes.c.persona == holder.key, plan.drawn_from, in_any_field([plan.text], mind.advice)
        )
        trial = await self._referee.go_on(plan.trial, contest, model)

        def conclude(editor: Editor) -> None:
            if editor.get(holder).challenger != plan:
                return
            result = trial.result(self._settings)
            editor.set(holder, challenger=None if result else plan.model_copy(update={"trial": trial}))
            if result == "won":  # It beat the old seed and those lessons together.
                later = tuple(each for each in editor.get(holder).lessons if each.text not in mind.advice)
                editor.set(holder, seed=plan.text, lessons=later)
            if result:
                fate = "became the seed" if result == "won" else "went"
                editor.log(holder, f'the cold plan "{plan.text}" {fate}', trial.score)

        return trial != plan.trial and await self._edit(conclude)

    async def _draw(self, holder: Holder, model: ChatModel) -> bool:
        mind, persona = await self._minds_of(holder, holder.above)
        columns, every = outcomes.c, self._settings.every
        judged = columns.holder == holder.key, columns.status != "unknown", columns.number > mind.reviewed
        query = select(outcomes).where(*judged).order_by(columns.number).limit(every)
        if len(rows := await asyncio.to_thread(self._minds.store.rows, query)) < every:
            return False
        failures = [(row["field"], row["kind"]) for row in rows if row["status"] == "contradiction"]
        cold, known = self.random.random() < self._settings.cold_share, persona.advice + mind.advice
        has_room = (
            not persona.challenger
            if cold
            else sum(bool(each.trial) for each in mind.lessons) < self._settings.lessons
        )
        text = await _draft(failures, [] if cold else known, model) if failures and has_room else None

        def conclude(editor: Editor) -> None:
            if (now := editor.get(holder)).reviewed != mind.reviewed:
                return
            trial = Trial(after=rows[-1]["number"])
            editor.set(holder, reviewed=trial.after, trial=now.trial or trial)
            if text and text not in known:
                lesson = Lesson(text=text, drawn_from=tuple(row["problem"] for row in rows), trial=trial)
                if cold:
                    editor.set(holder.above, challenger=editor.get(holder.above).challenger or lesson)
                else:
                    self._add(editor, holder, lesson)
                what = f'drew the {"cold plan" if cold else "lesson"} "{text}"'
                editor.log(holder, what, f"{len(failures):,} failures in {every:,} judged answers")

        return await self._edit(conclude)

    def _add(self, editor: Editor, holder: Holder, lesson: Lesson) -> None:
        lessons = [*(each for each in editor.get(holder).lessons if each.text != lesson.text), lesson]
        while len(lessons) > self._settings.lessons:
            lessons.remove(oldest := min(lessons[:-1], key=lambda each: bool(each.trial)))
            editor.log(holder, f'the lesson "{oldest.text}" went', "a newer one needed its place")
        editor.set(holder, lessons=tuple(lessons))

    async def _minds_of(self, *holders: Holder) -> list[Mind]:
        return await asyncio.to_thread(lambda: list(map(self._minds.of, holders)))

    async def _edit(self, change: Callable[[Editor], None]) -> bool:
        def edit() -> None:
            with self._minds.editing() as editor:
                change(editor)

        await asyncio.to_thread(edit)
        return True


async def _draft(failures: list[tuple[str, str | None]], known: list[str], model: ChatModel) -> str | None:
    told = ["It already had these instructions, so write another:", *known] if known else []
    messages = asking_for_a_rule("\n".join([faults_in_words(failures), *told]))
    reply = await unless_refused(
        model, {"messages": messages, "temperature": 0.8, "max_tokens": _RULE_TOKENS}
    )
    return rule_in(text_of(reply)) if reply else None


def _latest(editor: Editor) -> int:
    return editor.connection.scalar(select(func.max(outcomes.c.number))) or 0
