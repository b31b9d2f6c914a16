"""Answers from any OpenAI-compatible server."""

import asyncio
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx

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
        self._model, self._settings = model, settings
        self._asks_logprobs = True

    def answer(
        self, questions: Sequence[Question], decoding: DecodingSettings, advance: Advance = lambda _: None
    ) -> list[Reply]:
        """Greedy replies, in order. A call that still fails after its retries is a reply that failed."""
        # A thread of its own, since a notebook's thread already runs an event loop.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, self._answer_all(questions, decoding, advance)).result()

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

        key = os.environ.get(settings.api_key_variable, "").strip()
        async with httpx.AsyncClient(
            base_url=self._url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            limits=httpx.Limits(
                max_connections=settings.concurrency, max_keepalive_connections=settings.concurrency
            ),
            timeout=None,  # httpx times each read; the whole call is timed in `_call`.
        ) as client:
            try:
                async with asyncio.TaskGroup() as group:
                    for _ in range(settings.concurrency):
                        group.create_task(work())
            except* VerdigrisError as errors:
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
            "max_tokens": decoding.max_new_tokens,
            "temperature": 0,
            **({"tools": question.tools} if question.tools else {}),
        }
        fault, pause = "", 0.0
        for attempt in range(self._settings.retries + 1):
            await asyncio.sleep(min(pause, _LONGEST_PAUSE))
            pause = 0.5 * 2**attempt
            try:
                async with asyncio.timeout(self._settings.timeout_seconds):
                    response = await self._post(client, body)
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

    async def _post(self, client: httpx.AsyncClient, body: dict[str, Any]) -> httpx.Response:
        if self._asks_logprobs:
            response = await client.post("chat/completions", json=body | {"logprobs": True})
            if response.status_code not in (400, 422) or "logprobs" not in response.text:
                return response
            self._asks_logprobs = False
        return await client.post("chat/completions", json=body)


def _reply(response: httpx.Response) -> Reply | str:
    try:
        choice = response.json()["choices"][0]
        tokens: list[Any] = (choice.get("logprobs") or {}).get("content") or []
        return Reply(
            text=choice["message"].get("content") or "",
            finish_reason="length" if choice.get("finish_reason") in ("length", "content_filter") else "stop",
            token_logprobs=tuple(token["logprob"] for token in tokens if token.get("logprob") is not None),
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        return f"not a chat completion: {response.text[:200]}"
