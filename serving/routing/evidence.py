"""The arbiter's checks: logical, mathematical, empirical and cross-session. None sees an answer key."""

import ast
import asyncio
import builtins
from collections.abc import Sequence

from sqlalchemy import delete

from ...core.database import writing
from ...core.progress import notice
from ...core.records import Interaction, Verdict
from ...core.settings.root import Settings
from ...core.store import Store
from ...core.tables.cycles import assertions
from ...core.traffic import stored_ids
from ...data.checks.cross_session import CrossSession
from ...data.checks.final_answer import TAIL, read_final_answer
from ...data.checks.markdown import parse_markdown, question_text, without_reasoning
from ...data.checks.notation import plain
from ...data.checks.phrases import final_phrases
from ...data.checks.reference import Reading, compare
from ...data.checks.symbolic import Algebra
from ...data.checks.verdicts import NOTHING_TO_CHECK
from ...promotion.calibrator.signals import without_truth
from ..agent.checks import Checks
from ..calibration.labels import is_open
from ..worker import Worker, cause_of

_RECALL_SECONDS = 2
_LONGEST_EQUALITY = 400
_SELF_CONTAINED = frozenset(dir(builtins)) - {"input", "open"}


class Evidence:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._checks, self._algebra = Checks(settings), Algebra(settings.checks.sandbox.patience)
        self._memory = None
        if settings.checks.cross_session:
            self._memory = CrossSession(settings.checks, settings.fields, store.engine, store.clock)
        self._store, self._worker = store, Worker("claims")

    async def check(self, answer: Interaction) -> Verdict:
        # An answer in the right form may still be wrong, so a schema can only refute.
        verdict = await self._checks.check(answer := without_truth(answer))
        if verdict.status == "passed" and verdict.kind == "schema":
            return NOTHING_TO_CHECK
        if not is_open(verdict):
            return verdict
        if equality := python_equality(answer.response):
            program = {"response": f"```python\nassert {equality}\n```"}
            if (ran := await self._checks.check(answer.model_copy(update=program))).status == "contradiction":
                return ran
        try:
            return await asyncio.wait_for(self._worker.run(self._recall, answer), _RECALL_SECONDS) or verdict
        except Exception as error:  # A database that is down must not cost the user the answer.
            notice(f"Earlier claims could not be read ({cause_of(error)}).")
            return verdict

    async def remember(self, verified: Interaction, fields: Sequence[str], call: str) -> None:
        """Under each field that was asked, since a claim is looked up by its field."""
        await self._worker.run(self._remember, verified, fields, call)

    def close(self) -> None:
        self._checks.close()
        self._algebra.close()

    def _recall(self, answer: Interaction) -> Verdict | None:
        if self._memory and (reading := _reading(answer)):
            return self._memory.check(answer, lambda claim: compare(reading, claim, self._algebra))
        return None

    def _remember(self, verified: Interaction, fields: Sequence[str], call: str) -> None:
        if not (self._memory and (reading := _reading(verified)) and (claim := _claim(reading))):
            return
        origin = f"gateway {call}"
        for field in fields:
            answer = verified.model_copy(update={"field": field, "origin": origin})
            self._memory.remember(answer, claim, verified=True)
        self._memory.flush()
        with writing(self._store.engine) as connection:
            if not stored_ids(connection, [call]):  # It was forgotten just before its claim was stored.
                connection.execute(delete(assertions).where(assertions.c.origin == origin))


def python_equality(response: str) -> str | None:
    """The answer, if it is all one equality of built-in calls, such as `max(3, 7) == 7`. That can be run."""
    text = response.strip().removesuffix(".").strip("`")
    if len(text) > _LONGEST_EQUALITY or "\n" in text:
        return None
    try:
        tree = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    match tree:
        case ast.Compare(ops=[ast.Eq()]):
            # In `id == 5` or `len(list) == 0`, the name that is not called is the user's own variable.
            called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
            names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
            is_closed = all(name in called and name.id in _SELF_CONTAINED for name in names)
            return text if names and is_closed else None
        case _:
            return None


def _reading(answer: Interaction) -> Reading | None:
    """None for code, which no short claim can stand for."""
    document = parse_markdown(without_reasoning(answer.response) or "")
    question = question_text(answer.prompt)[-TAIL:]
    return None if document.blocks else Reading(document.prose, plain(document.prose), question)


def _claim(reading: Reading) -> str | None:
    final = read_final_answer(reading.text, "number", reading.question)
    stated = (
        [reading.text[value.start : value.end] for value in final.values]
        if final
        else final_phrases(reading.text)
    )
    return stated[0] if len(stated) == 1 else None
