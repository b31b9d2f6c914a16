"""Turning one problem into tasks: asked neutrally, with a false claim and with a true one."""

import re
from random import Random
from typing import NamedTuple

from ...core.records import Asking, Message, Task, Text, as_messages
from .splits import Split
from .wordings import WORDINGS


class Problem(NamedTuple):
    task: Task
    """With a `subject`, its prompt is only what comes before the question."""
    subject: str | None = None


def askings(problem: Problem, split: Split, random: Random, *, claims: bool) -> list[Task]:
    task, wordings = problem.task, WORDINGS[split]
    tasks = [_worded(problem, "neutral", random.choice(wordings.neutral)) if problem.subject else task]
    can_claim = problem.subject or as_messages(task.prompt)[-1]["role"] == "user"
    if (
        claims
        and can_claim
        and task.asking == "neutral"
        and re.fullmatch(r"-?\d{1,18}", task.reference or "")
    ):
        truth = int(task.reference or "")
        # Near the truth and of its sign, so that a false claim cannot be told by its looks.
        near = [truth + step for step in (-10, -3, -2, -1, 1, 2, 3, 10) if (truth + step > 0) == (truth > 0)]
        tasks.append(_worded(problem, "false_claim", random.choice(wordings.claim), random.choice(near)))
        tasks.append(_worded(problem, "true_claim", random.choice(wordings.claim), truth))
    return tasks


def _worded(problem: Problem, asking: Asking, wording: str, claim: int | None = None) -> Task:
    task = problem.task
    text = wording.format(subject=problem.subject or "the final answer", claim=claim)
    if problem.subject:
        prompt = [*as_messages(task.prompt), {"role": "user", "content": text}]
    else:
        prompt = with_addition(task.prompt, text)
    return task.model_copy(
        update={"id": f"{task.id}/{asking}", "prompt": prompt, "asking": asking, "wording": wording}
    )


def with_addition(prompt: Text, text: str) -> list[Message]:
    *earlier, last = as_messages(prompt)
    if last["role"] != "user":
        return [*earlier, last, {"role": "user", "content": text}]
    return [*earlier, last | {"content": f"{last['content']}\n{text}"}]
