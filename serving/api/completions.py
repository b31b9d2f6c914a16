"""`POST /v1/chat/completions`. Plain ASGI, since the version is known only when the first chunk is."""

import asyncio
from contextlib import suppress

import orjson
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from ..chat_model import REQUEST_ID_HEADER, ChatError, Json
from ..chat_request import ChatRequest, read_request
from ..gateway import Gateway
from .messages import error_object, json_response, read_body, read_object

_LAST_WORDS_SECONDS = 5
_STREAM_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
}


class Completions:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        settings = self._gateway.settings
        body = await read_body(Request(scope, receive), int(settings.serve.request_megabytes * 2**20))
        request = read_request(read_object(body), len(body), settings)
        answering = asyncio.create_task(self._answer(request, scope, receive, send))
        hangup = asyncio.ensure_future(receive())  # After the body, that is all there is to receive.
        hangup.add_done_callback(lambda _: answering.cancel())
        try:
            await answering
        except asyncio.CancelledError:
            if not hangup.done():
                raise
        finally:
            hangup.cancel()

    async def _answer(self, request: ChatRequest, scope: Scope, receive: Receive, send: Send) -> None:
        events = _Events(send)
        try:
            completion = await self._gateway.serve(request, events.add)
        except ChatError as error:
            if not events.has_begun:
                raise
            await events.end(orjson.dumps(error_object(error)))
            return
        if completion is None:
            await events.end(b"[DONE]")
        else:
            await json_response(completion, headers=_headers_of(completion))(scope, receive, send)


def _headers_of(reply: Json) -> dict[str, str]:
    return {REQUEST_ID_HEADER: reply["id"], "x-verdigris-version": reply["model"]}


class _Events:
    def __init__(self, send: Send) -> None:
        self._send, self.has_begun = send, False

    async def add(self, chunk: Json) -> None:
        if not self.has_begun:
            self.has_begun = True
            headers = Headers(_STREAM_HEADERS | _headers_of(chunk)).raw
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        await self._write(orjson.dumps(chunk), more=True)

    async def end(self, data: bytes) -> None:
        with suppress(TimeoutError):  # A client that no longer reads must not keep its place.
            async with asyncio.timeout(_LAST_WORDS_SECONDS):
                await self._write(data, more=False)

    async def _write(self, data: bytes, *, more: bool) -> None:
        await self._send({"type": "http.response.body", "body": b"data: %b\n\n" % data, "more_body": more})
