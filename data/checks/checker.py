"""Runs every check that applies to an answer, and gives one verdict."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ...core.fields import DEFAULT_FIELDS, Fields
from ...core.hashing import digest, path_digest
from ...core.records import CheckedInteraction, Interaction, Verdict
from ...core.settings.checks import CheckSettings
from ..sandbox.sandbox import Sandbox
from .arithmetic import check_arithmetic, implied_reference
from .code import CodeJob, plan_code, run_code
from .cross_session import CrossSession
from .custom import CustomCheck
from .markdown import Document, parse_markdown, question_text, without_reasoning
from .notation import plain
from .reference import Reading, bare_reference, check_reference, compare
from .schema import check_schema
from .symbolic import Algebra
from .unusable import breaks_off, is_server_error, why_unusable
from .verdicts import combine, contradiction, unknown
from .working import check_working

if TYPE_CHECKING:
    from sqlalchemy import Engine

_LONGEST_ANSWER = 200_000
_LONGEST_QUESTION = 50_000
_LOOKAHEAD = 256
_CUT_OFF = unknown("cut_off", "The answer was cut off before its end.")
_TOOL_CALL = unknown("tool_call", "The turn calls a tool, so the answer is still to come.")


@dataclass(slots=True)
class _Case:
    """An answer on its way to a verdict."""

    interaction: Interaction
    required: list[Verdict | None]
    optional: list[Verdict | None]
    running: Future[Verdict] | None = None
    code_required: bool = False
    claim: str | None = None
    """The reference, if it is to be remembered."""
    agrees: bool = False
    unanchored: Reading | None = None
    """Set if nothing is known about the right answer, so that earlier claims may help."""


class Checker:
    """For use from one thread at a time. Processes and models start when an answer first needs them."""

    def __init__(
        self,
        settings: CheckSettings,
        fields: Fields = DEFAULT_FIELDS,
        database: "Engine | None" = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._settings = settings
        self._custom = [CustomCheck(address) for address in settings.custom]
        self._sandbox = Sandbox(settings.sandbox)
        self._algebra = Algebra(settings.sandbox.patience)
        self._threads: ThreadPoolExecutor | None = None
        self._memory = CrossSession(settings, fields, database, clock) if settings.cross_session else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        threads, self._threads = self._threads, None
        if threads:
            threads.shutdown(cancel_futures=True)
        self._sandbox.close()
        self._algebra.close()
        if self._memory:
            self._memory.flush()

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the checks' source, their settings and the user's own checks."""
        here = Path(__file__).parent
        sources = sorted([*here.glob("*.py"), *here.with_name("sandbox").glob("*.py")])
        settings = self._settings.model_dump(exclude={"custom": True, "sandbox": {"workers"}})
        return digest(
            list(map(path_digest, sources)), settings, [check.fingerprint for check in self._custom]
        )

    def check(self, interaction: Interaction, *, evaluation: bool = False) -> Verdict:
        """With `evaluation`, earlier answers play no part, and own asserts cannot confirm an answer."""
        return self._finish(self._begin(interaction, evaluation, remember=True))

    def check_all(
        self, interactions: Iterable[Interaction], *, evaluation: bool = False, remember: bool = True
    ) -> Iterator[CheckedInteraction]:
        """The verdicts of `check`, in order, while the code of later answers already runs.

        Without `remember`, earlier claims are read and never changed.
        """
        waiting = deque[_Case]()

        def finish_first() -> CheckedInteraction:
            case = waiting.popleft()
            return CheckedInteraction(interaction=case.interaction, verdict=self._finish(case))

        for interaction in interactions:
            waiting.append(self._begin(interaction, evaluation, remember))
            while waiting and (
                len(waiting) > _LOOKAHEAD or not waiting[0].running or waiting[0].running.done()
            ):
                yield finish_first()
        while waiting:
            yield finish_first()

    def _begin(self, interaction: Interaction, evaluation: bool, remember: bool) -> _Case:
        response = without_reasoning(interaction.response)
        if response is None:
            return _Case(interaction, [_CUT_OFF], [])
        if verdict := _not_an_answer(interaction, response):
            return _Case(interaction, [verdict], [])
        question = question_text(interaction.prompt)[-_LONGEST_QUESTION:]
        document = parse_markdown(response)
        text = plain(document.prose)
        if interaction.finish_reason == "length" or document.ends_in_open_fence:
            # Its whole sentences can still be wrong. The last may have lost a digit.
            whole = text[: max(text.rfind("\n"), text.rfind(". ")) + 1]
            return _Case(interaction, [_CUT_OFF], [check_arithmetic(whole, question)])

        if interaction.tool_calls:
            return self._tool_turn(interaction, check_arithmetic(text, question))

        reference = bare_reference(interaction.reference or "") or implied_reference(question)
        case = _Case(interaction, [check_arithmetic(text, question, reference)], [])
        if not document.blocks and breaks_off(text):
            case.required.append(_CUT_OFF)
        reading = Reading(document.prose, text, question)
        remembering = self._memory is not None and not evaluation
        if reference:
            verdict = self._against_reference(reading, document, reference)
            # Beside tests, a reference is often a model solution, which no answer repeats.
            (case.optional if interaction.tests else case.required).append(verdict)
            case.agrees = verdict.status == "passed"
            case.claim = reference if remembering and remember else None
        else:
            case.optional.append(check_working(reading))
            if remembering and not (interaction.tests or interaction.json_schema or document.blocks):
                case.unanchored = reading
        if interaction.json_schema is not None:
            case.required.append(check_schema(document, interaction.json_schema))
        result = reference if case.agrees and not interaction.tests else None
        plan = plan_code(document, question, interaction.tests, evaluation, self._settings.complexity, result)
        self._begin_code(case, plan)
        case.optional += [check(interaction) for check in self._custom]
        return case

    def _tool_turn(self, interaction: Interaction, arithmetic: Verdict | None) -> _Case:
        """What the task asks of the answer is not asked of a step towards it."""
        required = [arithmetic, _TOOL_CALL if _is_answerable(interaction) else None]
        return _Case(interaction, required, [check(interaction) for check in self._custom])

    def _against_reference(self, reading: Reading, document: Document, reference: str) -> Verdict:
        verdict = check_reference(reading, reference, self._algebra)
        # A short last block may be the answer itself, set as code.
        if verdict.kind == "no_answer" and document.blocks:
            block = document.blocks[-1]
            if block.language == "json" or block.code.strip().count("\n") == 0:
                written = block.code.strip()
                return check_reference(Reading(written, written, reading.question), reference, self._algebra)
        return verdict

    def _begin_code(self, case: _Case, plan: CodeJob | Verdict | None) -> None:
        if not isinstance(plan, CodeJob):
            (case.required if case.interaction.tests else case.optional).append(plan)
            return
        case.code_required = plan.has_task_tests or plan.result is not None
        if self._threads is None:
            self._threads = ThreadPoolExecutor(self._sandbox.workers)
        case.running = self._threads.submit(run_code, plan, self._sandbox)

    def _finish(self, case: _Case) -> Verdict:
        """In input order, so that what is remembered does not depend on which code ran faster."""
        if case.running:
            (case.required if case.code_required else case.optional).append(case.running.result())
        if self._memory and (reading := case.unanchored):
            earlier = self._memory.check(
                case.interaction, lambda claim: compare(reading, claim, self._algebra)
            )
            case.optional.append(earlier)
        verdict = combine(case.required, case.optional)
        if self._memory and case.claim:
            self._memory.remember(case.interaction, case.claim, case.agrees and verdict.status == "passed")
        return verdict


def _is_answerable(interaction: Interaction) -> bool:
    return bool(interaction.reference or interaction.tests or interaction.json_schema)


def _not_an_answer(interaction: Interaction, response: str) -> Verdict | None:
    if interaction.finish_reason == "error":
        return unknown("server_error", "The request failed, so there is no answer to judge.")
    if len(response) > _LONGEST_ANSWER:
        return unknown("too_long", f"The answer has over {_LONGEST_ANSWER:,} characters, and was not read.")
    if (reason := why_unusable(response)) is None:
        return None
    evidence = f"{reason.capitalize()}."
    if is_server_error(response):
        return unknown("server_error", evidence)
    if interaction.tool_calls:
        return None
    # A refusal can be right. It is a fault only where the task is known to have an answer.
    if (
        _is_answerable(interaction)
        and interaction.finish_reason == "stop"
        and not why_unusable(interaction.reference or "?")
    ):
        return contradiction("no_answer", 1.0, evidence)
    return unknown("no_answer", evidence)
