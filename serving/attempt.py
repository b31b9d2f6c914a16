"""One version's try at one request."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import NamedTuple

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
_TIMES_BLUE = 3


class Limits(NamedTuple):
    """In seconds. They are fixed before the draw, and the same for both sides."""

    first_byte: float
    answer: float


def limits_for(request: ChatRequest, blue: Version, settings: ServeSettings) -> Limits:
    """A reply that is not streamed begins only at its end, so what is late depends on how long BLUE takes."""
    usual = 0 if request.stream else max(blue.latencies, default=0)
    return Limits(max(settings.first_byte_seconds, _TIMES_BLUE * usual), settings.answer_seconds)


class Attempt:
    def __init__(self, version: Version, side: Side, limits: Limits, around: Around | None) -> None:
        self.version, self._limits, self._around = version, limits, around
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
        return self.latency is None or (self.first_byte or 0) >= self._limits.first_byte

    async def run(self, request: ChatRequest, deliver: Deliver) -> Json | None:
        """Returns the completion, or gives `deliver` the chunks of a stream. Raises only `ChatError`."""
        seconds = min(self._limits) if self.side == "green" else self._limits.answer
        try:
            model = await self.version.ready()
            model, body = self._around(model, request) if self._around else (model, request.body)
            async with asyncio.timeout(seconds) as limit:
                if request.stream:
                    return await self._stream(model, body, deliver, limit)
                completion = await model.complete(body)
                self.report = take_report(completion)
                self.transcript.add_completion(completion)
                self.first_byte = self._end()
                self.version.latencies.append(self.first_byte)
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
                    left = self._limits.answer - self.first_byte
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
