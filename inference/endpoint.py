"""Answers from any OpenAI-compatible server."""

import asyncio
import os
from collections.abc import Sequence
from typing import Any

import httpx
from anyio.from_thread import start_blocking_portal

from ..core.errors import InputError, VerdigrisError
from ..core.progress import Advance, notice
from ..core.records import Question, Reply, as_messages
from ..core.settings.models import DecodingSettings, EndpointSettings

_TRANSIENT = {408, 409, 429}
_MISCONFIGURED = {401, 403, 404, 405}
_LONGEST_PAUSE = 60.0
# So many failures before any answer mean that the server is down, and not that the model is bad.
_FAILURES_TO_GIVE_UP = 16


class Endpoint:
    def __init__(self, url: str, model: str, settings: EndpointSettings) -> None:
        """`url` is the API's root, such as `http://127.0.0.1:8000/v1`."""
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise InputError(f"--endpoint: {error}") from error
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise InputError("--endpoint: expected an address such as http://127.0.0.1:8000/v1.")
        self._name = self._url.copy_with(userinfo=b"", query=None)
        self._url = self._url.copy_with(path=f"{self._url.path.rstrip('/')}/chat/completions")
        self._model, self._settings = model, settings
        key = os.environ.get(settings.api_key_variable, "").strip()
        if not (key.isascii() and key.isprintable()):  # The HTTP client's own error would quote it.
            raise InputError(f"{settings.api_key_variable}: the key holds a line break or other odd letter.")
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._asks_logprobs = True
        self._limit_name = "max_tokens"  # Some servers ignore its successor, and would then have no limit.

    def answer(
        self, questions: Sequence[Question], decoding: DecodingSettings, advance: Advance = lambda _: None
    ) -> list[Reply]:
        """Greedy replies, in order. A call that still fails after its retries is a reply that failed."""
        # A thread of its own, since a notebook's already runs an event loop. Ctrl-C cancels its calls.
        with start_blocking_portal() as portal:
            return portal.call(self._answer_all, questions, decoding, advance)

    async def _answer_all(
        self, questions: Sequence[Question], decoding: DecodingSettings, advance: Advance
    ) -> list[Reply]:
        settings = self._settings
        replies = [Reply(text="", finish_reason="error")] * len(questions)
        waiting, failures, answered = enumerate(questions), list[str](), 0

        async def work() -> None:
            nonlocal answered
            for index, question in waiting:
                if isinstance(outcome := await self._call(client, question, decoding), Reply):
                    replies[index], answered = outcome, answered + 1
                else:
                    failures.append(outcome)
                if not answered and len(failures) >= min(_FAILURES_TO_GIVE_UP, len(questions)):
                    raise VerdigrisError(f"{self._name}: no call succeeded ({failures[0]}).")
                advance(1)

        async with httpx.AsyncClient(
            headers=self._headers,
            limits=httpx.Limits(
                max_connections=settings.concurrency, max_keepalive_connections=settings.concurrency
            ),
            timeout=None,  # httpx times each read; the whole call is timed in `_call`.
        ) as client:
            try:
                async with asyncio.TaskGroup() as group:
                    for _ in range(settings.concurrency):
                        group.create_task(work())
            except ExceptionGroup as errors:  # Before Python 3.11.4, `except*` wraps what it raises.
                raise errors.exceptions[0] from None
        if failures:
            notice(
                f"{len(failures):,} of {len(questions):,} calls failed, and count as wrong ({failures[0]})."
            )
        return replies

    async def _call(
        self, client: httpx.AsyncClient, question: Question, decoding: DecodingSettings
    ) -> Reply | str:
        """The reply, or why there is none."""
        body = {
            "model": self._model,
            "messages": as_messages(question.prompt),
            "temperature": 0,
            **({"tools": question.tools} if question.tools else {}),
        }
        fault, pause = "", 0.0
        for attempt in range(self._settings.retries + 1):
            await asyncio.sleep(min(pause, _LONGEST_PAUSE))
            pause = 0.5 * 2**attempt
            try:
                async with asyncio.timeout(self._settings.timeout_seconds):
                    response = await self._post(client, body, decoding.max_new_tokens)
            except (httpx.RequestError, TimeoutError) as error:
                fault = f"{type(error).__name__} {error}".strip()
                continue
            if response.is_success:
                return _reply(response)
            fault = f"HTTP {response.status_code}: {response.text[:200]}"
            if response.status_code in _MISCONFIGURED or response.is_redirect:
                raise InputError(
                    f"{self._name}: {fault}. Check the address, the model's name and the key in "
                    f"{self._settings.api_key_variable}."
                )
            if not response.is_server_error and response.status_code not in _TRANSIENT:
                break
            if (asked := response.headers.get("Retry-After", "")).isdigit():
                pause = float(asked)
        return fault

    async def _post(self, client: httpx.AsyncClient, body: dict[str, Any], limit: int) -> httpx.Response:
        """An option that the server refuses by name is dropped or renamed, for all later calls too."""
        options = {self._limit_name: limit} | ({"logprobs": True} if self._asks_logprobs else {})
        response = await client.post(self._url, json=body | options)
        complaint = response.text if response.status_code in (400, 403, 422) else ""
        if "logprobs" in options and "logprobs" in complaint:
            self._asks_logprobs = False
        elif "max_tokens" in options and "max_completion_tokens" in complaint:
            self._limit_name = "max_completion_tokens"
        else:
            return response
        return await self._post(client, body, limit)


def _reply(response: httpx.Response) -> Reply | str:
    try:
        choice = response.json()["choices"][0]
        message, ending = choice["message"], choice.get("finish_reason")
        if ending in ("abort", "error"):  # vLLM's, beside part of an answer.
            return f"the server ended an answer with {ending!r}"
        tokens: list[Any] = (choice.get("logprobs") or {}).get("content") or []
        return Reply(
            text=message.get("content") or message.get("refusal") or "",
            finish_reason="length" if ending in ("length", "content_filter") else "stop",
            token_logprobs=tuple(token["logprob"] for token in tokens if token.get("logprob") is not None),
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        return f"not a chat completion: {response.text[:200]}"
