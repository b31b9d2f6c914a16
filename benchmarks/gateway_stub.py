"""An upstream that costs almost nothing: it adds two numbers, and keeps vLLM's adapter contract.

Asked for `max_tokens`, it pads its answer to as many words.
"""

import asyncio
import re
import sys
from typing import Any

import orjson
import uvloop
from aiohttp import web

PACED = 1
"""A request with this seed is answered as slowly as by a fast GPU."""
_FIRST_TOKEN_SECONDS, _TOKEN_SECONDS = 0.03, 0.002


def answer_to(first: int, second: int) -> str:
    return (
        f"Adding the two numbers gives {first} + {second} = {first + second}. The answer is {first + second}."
    )


class Stub:
    def __init__(self, model: str) -> None:
        self._models: dict[str, str | None] = {model: None}

    async def models(self, _: web.Request) -> web.Response:
        return web.json_response({"data": [{"id": id, "parent": each} for id, each in self._models.items()]})

    async def load(self, request: web.Request) -> web.Response:
        self._models[(await request.json())["lora_name"]] = "base"
        return web.Response()

    async def unload(self, request: web.Request) -> web.Response:
        del self._models[(await request.json())["lora_name"]]
        return web.Response()

    async def chat(self, request: web.Request) -> web.StreamResponse:
        body = orjson.loads(await request.read())
        if body["model"] not in self._models:
            raise web.HTTPNotFound
        first, second, *_ = *map(int, re.findall(r"\d+", body["messages"][-1]["content"])), 0, 0
        text, paced = answer_to(first, second), body.get("seed") == PACED
        text += " Yes." * (body.get("max_tokens", 0) - len(text.split()))
        head = {"id": "chatcmpl-stub", "created": 1, "model": body["model"]}
        if paced:
            await asyncio.sleep(_FIRST_TOKEN_SECONDS)
        if body.get("stream"):
            return await _stream(request, head, text, paced)
        message = {"role": "assistant", "content": text}
        choice: dict[str, Any] = {"index": 0, "message": message, "finish_reason": "stop"}
        if body.get("logprobs"):
            choice["logprobs"] = {"content": [{"token": text, "logprob": -1 - (body["model"] != "base")}]}
        usage = {"prompt_tokens": 8, "completion_tokens": 14, "total_tokens": 22}
        reply = head | {"object": "chat.completion", "choices": [choice], "usage": usage}
        return web.Response(body=orjson.dumps(reply), content_type="application/json")


async def _stream(request: web.Request, head: dict[str, Any], text: str, paced: bool) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    words = [{"content": word} for word in re.findall(r"\s*\S+", text)]
    for delta in ({"role": "assistant", "content": ""}, *words, {}):
        choice = {"index": 0, "delta": delta, "finish_reason": None if delta else "stop"}
        chunk = head | {"object": "chat.completion.chunk", "choices": [choice]}
        await response.write(b"data: %b\n\n" % orjson.dumps(chunk))
        if paced:
            await asyncio.sleep(_TOKEN_SECONDS)
    await response.write(b"data: [DONE]\n\n")
    return response


def main(port: str, model: str) -> None:
    stub, app = Stub(model), web.Application()
    app.router.add_get("/v1/models", stub.models)
    app.router.add_post("/v1/load_lora_adapter", stub.load)
    app.router.add_post("/v1/unload_lora_adapter", stub.unload)
    app.router.add_post("/v1/chat/completions", stub.chat)
    web.run_app(app, host="127.0.0.1", port=int(port), access_log=None, loop=uvloop.new_event_loop())


if __name__ == "__main__":
    main(*sys.argv[1:])
