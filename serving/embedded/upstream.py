"""The gateway's default upstream: the local model, with BLUE and GREEN as adapters on it."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import ExitStack, aclosing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from ...core.records import FinishReason
from ...core.settings.models import DecodingSettings
from ...inference.model import LocalModel, adapter_name
from ...inference.prefix_tree import Tokens
from ...inference.sampling import Choice
from ..chat_model import ChatError, ChatModel, Json
from .answer import Answer, joined
from .prompts import Prompts
from .request import Parameters, read_parameters
from .scheduler import Job, Scheduler
from .text import Vocabulary
from .tool_calls import ToolCallReader
from .worker import ModelThread, closed_error

MOST_WAITING = 1024
"""Answers that may wait, beyond the `batch_size` that are being written."""


class EmbeddedUpstream:
    """Nothing else may use `model` until this is closed."""

    def __init__(self, model: LocalModel, decoding: DecodingSettings) -> None:
        self._model, self._decoding = model, decoding
        self._scheduler = Scheduler(model, decoding)
        self._context, context_name = min(
            (model.context_length, "the model's context"),
            (self._scheduler.cache_tokens, "the cache (decoding.cache_megabytes)"),
        )
        self._prompts = Prompts(model.chat, self._context, context_name)
        self._vocabulary = Vocabulary(model.chat.tokenizer)
        self._adapters: dict[str, str | None] = {}  # by served name
        self._holders = Counter[str | None]()  # For each adapter, its served names and its calls.
        self._answers = 0
        self._worker = ModelThread(self._scheduler)

    async def load(self, name: str, adapter: Path | None) -> ChatModel:
        key = adapter and await asyncio.to_thread(adapter_name, adapter)

        def read() -> None:
            if adapter and key and key not in self._model.adapters:
                self._model.load_adapter(key, adapter)

        with self._holding(key):
            await asyncio.wrap_future(self._worker.submit(read))
            if name not in self._adapters:
                self._adapters[name] = key
                self._holders[key] += 1
            elif self._adapters[name] != key:
                raise ChatError(409, f"{name}: another adapter is loaded under this name. Unload it first.")
        return _EmbeddedModel(name, self._chunks)

    async def unload(self, name: str) -> None:
        """Calls under way are answered, and the adapter is freed when the last has ended."""
        if name in self._adapters:
            self._release(self._adapters.pop(name))
            if not self._worker.stopped:
                await asyncio.wrap_future(self._worker.submit(lambda: None))

    async def close(self) -> None:
        for key in self._holders:
            self._free(key)
        await asyncio.wrap_future(self._worker.stop())

    async def _chunks(self, name: str, body: Json, always_usage: bool) -> AsyncGenerator[Json]:
        if self._worker.stopped:
            raise closed_error()
        if name not in self._adapters:
            raise ChatError(404, f"{name}: this model has been unloaded. Load it again.")
        adapter = self._adapters[name]
        with ExitStack() as held:
            held.enter_context(self._holding(adapter))
            held.enter_context(self._places(1))
            request, prompt, answers = await asyncio.to_thread(self._prepare, body)
            held.enter_context(self._places(request.n - 1))
            head = {
                "id": f"chatcmpl-{uuid4().hex}",
                "object": "chat.completion.chunk",
                "created": int(time.time()),
                "model": name,
            }
            with_usage = always_usage or request.stream_options.include_usage
            async with aclosing(self._parts(adapter, request, prompt, answers)) as parts:
                async for part in parts:
                    yield head | {"choices": [part]} | ({"usage": None} if with_usage else {})
        if with_usage:
            read, written = len(prompt), sum(answer.tokens for answer in answers)
            usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
            yield head | {"choices": [], "usage": usage}

    def _prepare(self, body: Json) -> tuple[Parameters, Tokens, list[Answer]]:
        request = read_parameters(body)
        prompt, text = self._prompts.encode(body, request)

        def tools() -> ToolCallReader | None:
            if not request.offers_tools:
                return None
            tokenizer = self._model.chat.tokenizer
            return ToolCallReader(tokenizer, text, body["tools"], parallel=request.parallel_tool_calls)

        return request, prompt, [Answer(i, request, self._vocabulary, tools()) for i in range(request.n)]

    async def _parts(
        self, adapter: str | None, request: Parameters, prompt: Tokens, answers: list[Answer]
    ) -> AsyncGenerator[Json]:
        loop = asyncio.get_running_loop()
        events = asyncio.Queue[tuple[Job, Choice | Exception, FinishReason | None]]()

        def report(job: Job, error: Exception | None) -> None:
            with suppress(RuntimeError):  # The caller's loop has closed.
                loop.call_soon_threadsafe(
                    events.put_nowait, (job, error or job.choices[-1], job.finish_reason)
                )

        limit = request.limit(min(self._decoding.max_new_tokens, self._context - len(prompt)))
        seed = uuid4().int if request.seed is None else request.seed
        unfinished = {
            Job(
                prompt, limit, request.sampling, adapter=adapter, seed=f"{seed} {index}", report=report
            ): answer
            for index, answer in enumerate(answers)
        }
        jobs = list(unfinished)
        try:
            self._worker.submit(lambda: self._scheduler.add(jobs))
            while unfinished:
                job, outcome, ending = await events.get()
                if job not in unfinished:  # The worker ran on past a stop string.
                    continue
                if isinstance(outcome, Exception):
                    status = outcome.status if isinstance(outcome, ChatError) else 500
                    raise ChatError(status, f"the embedded model gave no answer: {outcome}") from outcome
                parts = unfinished[job].add(outcome, ending)
                if unfinished[job].finish_reason:
                    job.dropped = True
                    del unfinished[job]
                for part in parts:
                    yield part
        finally:
            for job in jobs:
                job.dropped = True

    @contextmanager
    def _places(self, count: int) -> Generator[None]:
        if self._answers + count > self._decoding.batch_size + MOST_WAITING:
            raise ChatError(503, "the embedded model's queue is full. Try again shortly.")
        self._answers += count
        try:
            yield
        finally:
            self._answers -= count

    @contextmanager
    def _holding(self, adapter: str | None) -> Generator[None]:
        self._holders[adapter] += 1
        try:
            yield
        finally:
            self._release(adapter)

    def _release(self, adapter: str | None) -> None:
        self._holders[adapter] -= 1
        if not self._holders[adapter]:
            del self._holders[adapter]
            self._free(adapter)

    def _free(self, adapter: str | None) -> None:
        if adapter and not self._worker.stopped:
            self._worker.submit(lambda: self._model.adapters.remove(adapter))


@dataclass(frozen=True)
class _EmbeddedModel:
    name: str
    chunks: Callable[[str, Json, bool], AsyncGenerator[Json]]

    def stream(self, request: Json) -> AsyncGenerator[Json]:
        return self.chunks(self.name, request, False)

    async def complete(self, request: Json) -> Json:
        parts: dict[int, list[Json]] = defaultdict(list)
        last: Json = {}
        async with aclosing(self.chunks(self.name, request, True)) as chunks:
            async for last in chunks:
                for part in last["choices"]:
                    parts[part["index"]].append(part)
        return last | {"object": "chat.completion", "choices": [joined(parts[i]) for i in sorted(parts)]}
