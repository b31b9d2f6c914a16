"""Asking BLUE, and looking among its own answers for a right one to each problem that it got wrong."""

import re
from collections.abc import Callable, Sequence
from typing import Protocol

from ..core.records import CheckedInteraction, Interaction, Reply, Task
from ..core.settings.suites import CollectSettings
from .pairs.results import NUMBER, with_result
from .suites.asking import with_addition

Check = Callable[[list[Interaction]], list[CheckedInteraction]]


class Ask(Protocol):
    def __call__(self, tasks: Sequence[Task], label: str, temperature: float = 0.0, /) -> list[Reply]: ...


def collect_answers(
    tasks: Sequence[Task],
    ask: Ask,
    check: Check,
    settings: CollectSettings,
    model: str,
    follow_up: Callable[[list[CheckedInteraction]], Sequence[Task]] = lambda _: (),
) -> list[CheckedInteraction]:
    """Every answer that was given, right or wrong. `follow_up` picks more tasks from the first answers."""
    log: list[CheckedInteraction] = []

    def record(asked: Sequence[Task], replies: Sequence[Reply], suffix: str) -> None:
        answers = zip(asked, replies, strict=True)
        log.extend(check([Interaction.of(t, reply, id=t.id + suffix, model=model) for t, reply in answers]))

    def attempt(asked: Sequence[Task], suffix: str, label: str, temperature: float = 0.0) -> None:
        record(asked, ask(asked, label, temperature), suffix)

    def unsolved() -> list[Task]:
        """Neutral askings of the problems that have a mistake, and no right answer to set against it."""
        failed = {item.interaction.problem for item in log if item.verdict.status == "contradiction"}
        solved = {
            item.interaction.problem
            for item in log
            if item.verdict.status == "passed" and item.interaction.asking in ("neutral", "retry")
        }
        return [task for task in tasks if task.asking == "neutral" and task.problem in failed - solved]

    attempt(tasks, "", "Collecting BLUE's answers")
    if more := follow_up(log):
        attempt(more, "", "Collecting on weak subjects")
        tasks = [*tasks, *more]
    for number in range(1, settings.samples + 1):
        attempt(unsolved(), f"/sample-{number}", f"Sampling again ({number})", settings.temperature)
    if settings.retry:
        evidence = {
            item.interaction.problem: item.verdict.evidence
            for item in reversed(log)
            if item.verdict.status == "contradiction"
        }
        hinted = [_with_evidence(task, evidence[task.problem]) for task in unsolved()]
        # With no reference, checks work from the prompt, and would take the hint for part of the question.
        logged = [
            retry if task.reference else retry.model_copy(update={"prompt": task.prompt})
            for task, retry in zip(unsolved(), hinted, strict=True)
        ]
        record(logged, ask(hinted, "Retrying"), "/retry")
        log.extend(_mended(unsolved(), log, check))
    return log


def _mended(
    tasks: Sequence[Task], log: Sequence[CheckedInteraction], check: Check
) -> list[CheckedInteraction]:
    """BLUE's own one-line answers, with the known result put in, where they then pass.

    A model that has learnt to ignore false claims ignores a retry's hint too. Without this, its firmest
    mistakes would never make a pair.
    """
    given = {item.interaction.id: item.interaction for item in log}
    drafts: list[Interaction] = []
    for task in tasks:
        said = (with_result(given[task.id + end].response, task.reference or "") for end in ("", "/retry"))
        if (text := next(filter(None, said), None)) and re.fullmatch(NUMBER, task.reference or ""):
            reply = Reply(text=text)
            drafts.append(Interaction.of(task, reply, id=f"{task.id}/mended", asking="retry"))
    return [item for item in check(drafts) if item.verdict.status == "passed"]


def _with_evidence(task: Task, evidence: str) -> Task:
    # One turn, not a second: a reply to criticism apologises, and could not answer the first asking.
    # A small model copies whichever number it is shown, so a known right answer stands alone.
    hint = f"It equals {task.reference}." if task.reference else f"Avoid this fault: {evidence}"
    return task.model_copy(update={"prompt": with_addition(task.prompt, hint), "asking": "retry"})
