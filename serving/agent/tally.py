"""One request's account: the calls that a strategy made for it, their tokens, and what it learnt."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import Any, TypeVar

from ...core.records import Message
from ..chat_model import ChatError, ChatModel, Json, as_reasoning, reasoning_in
from ..transcript import Transcript
from .asked import KEY, text_of
from .completions import summed
from .report import Report, report_in

_T = TypeVar("_T")
_SHARED_WITH_SIDE_CALLS = ("user", "safety_identifier", "seed", "temperature", "top_p")
REFUSALS = (400, 413, 422)
"""Of the request itself, which would be refused again."""


class Tally:
    def __init__(self) -> None:
        self.report = Report()
        self.reasoning = ""
        """Shown to the caller."""
        self._usage: Json = {}

    def note(self, **learnt: Any) -> None:
        """Fields of a `Report`."""
        self.report += Report(**learnt)

    async def complete(self, model: ChatModel, request: Json) -> Json:
        """Its cost moves to this account, so the completion counts once if it becomes the answer."""
        whole = {name: value for name, value in request.items() if name not in ("stream", "stream_options")}
        completion = await model.complete(whole)
        Transcript().add_completion(completion)  # A reply of another shape is the server's failure.
        report = report_in(completion)
        self.note(calls=report.calls)
        self._usage = summed(self._usage, completion.get("usage") or {})
        return completion | {"usage": {}, KEY: report.model_copy(update={"calls": 0}).model_dump()}

    async def ask(self, model: ChatModel, request: Json, messages: list[Message], **options: Any) -> str:
        """A call on the side. The caller's format, tools, stop strings and length bind only the answer."""
        shared = {name: request[name] for name in _SHARED_WITH_SIDE_CALLS if name in request}
        return text_of(await self.complete(model, shared | options | {"messages": messages})).strip()

    def onto_completion(self, completion: Json) -> Json:
        choices = [self._shown(choice, "message") for choice in completion.get("choices") or ()]
        return self._with_usage(self._with_report(completion)) | {"choices": choices}

    def onto_chunk(self, chunk: Json, started: set[int]) -> Json:
        """`started` holds the choices that have had a chunk."""
        choices: list[Json] = []
        for choice in chunk.get("choices") or ():
            index = choice.get("index", 0)
            choices.append(choice if index in started else self._shown(choice, "delta"))
            started.add(index)
        if any(choice.get("finish_reason") for choice in choices):
            chunk = self._with_report(chunk)
        return (self._with_usage(chunk) if chunk.get("usage") else chunk) | {"choices": choices}

    def _with_report(self, answer: Json) -> Json:
        return answer | {KEY: (report_in(answer) + self.report).model_dump()}

    def _with_usage(self, answer: Json) -> Json:
        usage = summed(answer.get("usage") or {}, self._usage)
        return answer | {"usage": usage or None}

    def _shown(self, choice: Json, part: str) -> Json:
        if not self.reasoning:
            return choice
        message = choice.get(part) or {}
        return choice | {part: message | as_reasoning(f"{self.reasoning}\n{reasoning_in(message)}")}


async def unless_refused(model: ChatModel, request: Json) -> Json | None:
    """For background work, which one such request must not hold up for good."""
    try:
        return await Tally().complete(model, request)
    except ChatError as error:
        if error.status not in REFUSALS:  # The server's trouble, so the next review tries again.
            raise
        return None


async def together(calls: Iterable[Awaitable[_T]]) -> list[_T]:
    """If one fails, the others stop, and its own error is raised."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
