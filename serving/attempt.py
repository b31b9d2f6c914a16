"""One version's try at one request."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing

from ..core.decisions import Side
from ..core.progress import notice
from ..core.settings.serving import ServeSettings
from .agent.report import Report, take_report
from .chat_model import ChatError, ChatModel, Json
from .chat_request import ChatRequest
from .fleet import Version
from .transcript import Transcript
from .worker import cause_of

Deliver = Callable[[Json], Awaitable[None]]
Around = Callable[[ChatModel, ChatRequest], tuple[ChatModel, Json]]
"""From a version's model and a request, the model to ask and the body to give it."""


class Attempt:
    def __init__(self, version: Version, side: Side, settings: ServeSettings, around: Around | None) -> None:
        self.version, self._settings, self._around = version, settings, around
        self.report: Report | None = None
        self.side: Side = side
        self.transcript = Transcript()
        self.first_byte: float | None = None
        self.latency: float | None = None
        """Set when the answer is whole."""
        self._began = time.perf_counter()

    @property
    def failed(self) -> bool:
        """A late start fails BLUE too, though its user waits: else only GREEN could be late."""
        return self.latency is None or (self.first_byte or 0) >= self._settings.first_byte_seconds

    async def run(self, request: ChatRequest, deliver: Deliver, *, impatient: bool) -> Json | None:
        """Returns the completion, or gives `deliver` the chunks of a stream. Raises only `ChatError`."""
        settings = self._settings
        seconds = min(settings.first_byte_seconds, settings.answer_seconds)
        try:
            model = await self.version.ready()
            model, body = self._around(model, request) if self._around else (model, request.body)
            async with asyncio.timeout(seconds if impatient else settings.answer_seconds) as limit:
                if request.stream:
                    return await self._stream(model, body, deliver, limit)
                completion = await model.complete(body)
                self.report = take_report(completion)
                self.transcript.add_completion(completion)
                self.first_byte = self._end()
                return completion
        except Exception as error:
            fault = _as_chat_error(error)
            self.version.failures += fault.status >= 500
            raise fault from None

    async def _stream(self, model: ChatModel, body: Json, deliver: Deliver, limit: asyncio.Timeout) -> None:
        # A chunk that only names the role is held back, so that BLUE can still take over after it.
        held: list[Json] = []
        async with aclosing(model.stream(body)) as chunks:
            async for chunk in chunks:
                self.report = take_report(chunk) or self.report
                self.transcript.add_chunk(chunk)
                held.append(chunk)
                if not self.transcript.has_begun:
                    continue
                if self.first_byte is None:
                    self.first_byte = time.perf_counter() - self._began
                    left = self._settings.answer_seconds - self.first_byte
                    limit.reschedule(asyncio.get_running_loop().time() + left)
                if self.transcript.finish_reason and self.latency is None:
                    self._end()  # Many clients hang up as soon as they have read this chunk.
                for each in held:
                    await deliver(each)
                held.clear()
        if self.first_byte is None:
            raise ChatError(502, "the model's stream was empty.")
        if self.latency is None:
            self._end()

    def _end(self) -> float:
        self.version.failures = 0
        self.latency = time.perf_counter() - self._began
        return self.latency


def _as_chat_error(error: Exception) -> ChatError:
    if isinstance(error, ChatError):
        return error
    if isinstance(error, TimeoutError):
        return ChatError(504, "the model took too long to answer.")
    notice(f"A call to the model failed: {cause_of(error)}")
    return ChatError(500, "the model failed. The gateway's log says why.")
