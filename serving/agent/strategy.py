"""The two kinds of strategy: one prepares the request, and one decides among whole answers."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing

from sqlalchemy.exc import SQLAlchemyError

from ...core.hashing import digest
from ..chat_model import ChatError, ChatModel, Json
from .asked import KEY, for_the_model
from .completions import as_chunks
from .tally import REFUSALS, Tally


class Bare:
    """The bottom of every stack: the model sees a plain OpenAI request."""

    def __init__(self, model: ChatModel) -> None:
        self._model = model

    async def complete(self, request: Json) -> Json:
        return await self._model.complete(for_the_model(request))

    def stream(self, request: Json) -> AsyncGenerator[Json]:
        return self._model.stream(for_the_model(request))


class Preparing(ABC):
    """The inner model writes the answer, so it is really streamed, and every parameter keeps its meaning."""

    def __init__(self, inner: ChatModel) -> None:
        self.inner = inner

    @abstractmethod
    async def prepare(self, request: Json, tally: Tally) -> Json:
        """The request to send in its place. Use `add_notes` or `with_messages`, and `tally` for any call."""

    async def complete(self, request: Json) -> Json:
        tally, prepared = Tally(), None
        try:
            prepared = await self._prepared(request, tally)
            completion = await self.inner.complete(prepared)
        except ChatError as error:
            _fall_back(error, prepared is request, tally)
            completion = await self.inner.complete(request)
        return tally.onto_completion(completion)

    async def stream(self, request: Json) -> AsyncGenerator[Json]:
        tally, prepared, started = Tally(), None, set[int]()
        try:
            prepared = await self._prepared(request, tally)
            async with aclosing(self.inner.stream(prepared)) as chunks:
                async for chunk in chunks:
                    yield tally.onto_chunk(chunk, started)
        except ChatError as error:
            _fall_back(error, prepared is request or bool(started), tally)
            async with aclosing(self.inner.stream(request)) as chunks:
                async for chunk in chunks:
                    yield tally.onto_chunk(chunk, started)

    async def _prepared(self, request: Json, tally: Tally) -> Json:
        try:
            return await self.prepare(request, tally)
        except SQLAlchemyError:  # A database that is down must not cost the user the answer.
            return request


def _fall_back(error: ChatError, final: bool, tally: Tally) -> None:
    """A prompt that fits the context must not be refused because of what was added to it."""
    if final or error.status not in REFUSALS:
        raise error
    tally.report, tally.reasoning = tally.report.model_copy(update={"notes": {}}), ""


class Deciding(ABC):
    """The answer is known only at the end, so a stream gets it in one piece."""

    def __init__(self, inner: ChatModel) -> None:
        self.inner = inner

    @abstractmethod
    async def decide(self, request: Json, tally: Tally) -> Json:
        """One of the completions that `tally.complete` gave."""

    async def complete(self, request: Json) -> Json:
        if not _wants_one_text(request):
            return await self.inner.complete(request)
        tally = Tally()
        return tally.onto_completion(await self.decide(request, tally))

    def stream(self, request: Json) -> AsyncGenerator[Json]:
        return self._in_one_piece(request) if _wants_one_text(request) else self.inner.stream(request)

    async def _in_one_piece(self, request: Json) -> AsyncGenerator[Json]:
        for chunk in as_chunks(await self.complete(request), request, KEY):
            yield chunk


def offers_tools(request: Json) -> bool:
    return bool(request.get("tools") or request.get("functions"))


def wants_json(request: Json) -> bool:
    return request.get("response_format") not in (None, {"type": "text"})


def _wants_one_text(request: Json) -> bool:
    """A tool call is no answer to judge, and a caller who wants several answers chooses among them."""
    return not offers_tools(request) and request.get("n") in (None, 1)


def sampled(request: Json, number: int, temperature: float) -> Json:
    """One of several draws. Under the caller's one seed they would all be alike."""
    seed = request.get("seed")
    drawn = {"seed": int(digest(seed, number)[:7], 16)} if isinstance(seed, int) else {}
    return request | drawn | {"temperature": temperature}
