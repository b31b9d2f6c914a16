"""Calls to one OpenAI-compatible server. Errors reach clients, so none names an address or a key."""

import os
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from functools import cached_property
from typing import Any

import aiohttp
import orjson
from yarl import URL

from ...core.settings.serving import ServerSettings
from ...data.readers.values import dig
from ..chat_model import ChatError, Json

_CONNECT_SECONDS = 5
_IDLE_SECONDS = 4
"""vLLM and llama.cpp close an idle connection after 5."""
_CLIENTS_OWN = (400, 413, 422, 429)


class NotFoundError(ChatError):
    """The server knows no such model, or no such call."""


class Server:
    def __init__(self, settings: ServerSettings) -> None:
        self._root, self._settings = URL(f"{settings.url}/"), settings
        self._chat = self._root.join(URL("chat/completions"))

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        key = os.environ.get(self._settings.key_variable, "").strip()
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {key}"} if key else {}),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def models(self) -> list[Json]:
        listed = dig(await self.get("models"), "data")
        return [each for each in listed if dig(each, "id")] if isinstance(listed, list) else []

    async def own_model(self) -> str:
        """The name of the model that is no adapter. vLLM can list one model under several, with one root."""
        try:
            bases = [each for each in await self.models() if not each.get("parent")]
        except NotFoundError as error:
            raise ChatError(
                502, "its server lists no models at its `url`, which usually ends in /v1."
            ) from error
        count = len({each.get("root") or each["id"] for each in bases})
        if self._settings.model or count == 1:
            return self._settings.model or bases[0]["id"]
        raise ChatError(502, f"its server lists {count} models. Name one with `model`, beside its `url`.")

    async def get(self, path: str) -> Any:
        async with self._call(self._root.join(URL(path)), None) as response:
            return _parse(await response.read())

    async def post(self, path: str, body: Json) -> None:
        async with self._call(self._root.join(URL(path)), body) as response:
            await response.read()

    async def complete(self, request: Json) -> Json:
        async with self._call(self._chat, request | {"stream": False}) as response:
            return _reply(await response.read())

    async def stream(self, request: Json) -> AsyncGenerator[Json]:
        unfinished, done, rest = {0}, False, b""
        async with self._call(self._chat, request | {"stream": True}) as response:
            async for data in response.content.iter_any():
                *lines, rest = (rest + data).split(b"\n")
                for event in (line[5:].strip() for line in lines if line.startswith(b"data:")):
                    done = done or event == b"[DONE]"
                    if event and not done:
                        yield (chunk := _reply(event))
                        for choice in chunk.get("choices") or ():
                            note = unfinished.discard if choice.get("finish_reason") else unfinished.add
                            note(choice.get("index") or 0)
        if unfinished and not done:  # Not every server sends [DONE].
            raise ChatError(502, "the model's stream ended before its answer did.")

    async def close(self) -> None:
        await self._session.close()

    @asynccontextmanager
    async def _call(self, url: URL, body: Json | None) -> AsyncGenerator[aiohttp.ClientResponse]:
        """Leaving early closes the connection, which is how a server learns to stop generating."""
        try:
            async with await self._send(url, body) as response:
                if response.status >= 300:
                    raise self._refusal(response, (await response.read()).decode(errors="replace"))
                yield response
        except aiohttp.ClientError as error:
            lost = "cannot be reached" if isinstance(error, aiohttp.ClientConnectorError) else "broke off"
            raise ChatError(502, f"the model's server {lost} ({type(error).__name__}).") from error

    async def _send(self, url: URL, body: Json | None) -> aiohttp.ClientResponse:
        method, data = ("GET", None) if body is None else ("POST", orjson.dumps(body))
        try:
            return await self._session.request(method, url, data=data, allow_redirects=False)
        except aiohttp.ClientConnectorError:
            raise
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):  # A kept connection had been closed.
            return await self._session.request(method, url, data=data, allow_redirects=False)

    def _refusal(self, response: aiohttp.ClientResponse, text: str) -> ChatError:
        if (status := response.status) in (401, 403):
            variable = self._settings.key_variable or "its key_variable"
            return ChatError(502, f"the model's server refused the gateway's key. Set {variable}.")
        if status in _CLIENTS_OWN:
            return _clients_fault(status, text, response.headers.get("Retry-After"))
        kind = NotFoundError if status == 404 else ChatError
        return kind(502, f"the model's server answered {status}: {_message(text)}")


def _parse(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError as error:
        raise ChatError(502, "the model's server did not answer in JSON.") from error


def _reply(data: bytes) -> Json:
    if not isinstance(reply := _parse(data), dict):
        raise ChatError(502, "the model's reply is not a chat completion.")
    if reply.get("error") or reply.get("object") == "error":
        text = data.decode()
        # vLLM has sent status 200 by the time that its engine refuses a streamed request.
        if (status := _detail(text, "code")) in _CLIENTS_OWN:
            raise _clients_fault(int(status), text)
        raise ChatError(502, f"the model's server failed: {_message(text)}")
    return reply


def _clients_fault(status: int, text: str, retry_after: str | None = None) -> ChatError:
    """vLLM's `code` repeats the status, where OpenAI's is a word or null."""
    param, code = (each if isinstance(each := _detail(text, key), str) else None for key in ("param", "code"))
    headers = {"Retry-After": retry_after} if retry_after and retry_after.isascii() else None
    return ChatError(status, _message(text), param=param, code=code, headers=headers)


def _message(text: str) -> str:
    return str(_detail(text, "message") or dig(text, "detail") or dig(text, "error") or text)[:500]


def _detail(text: str, key: str) -> Any:
    """Older servers put it outside `error`."""
    return dig(text, f"error.{key}") or dig(text, key)
