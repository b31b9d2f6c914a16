"""A gateway on a real socket, before a stand-in that answers as vLLM and llama.cpp do."""

import asyncio
import json
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
import uuid
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import httpx
import openai
import pytest
from aiohttp import web

from verdigris.core.records import ModelVersion
from verdigris.core.rollouts import Rollouts
from verdigris.core.settings.root import Settings
from verdigris.core.store import Store
from verdigris.core.traffic import Traffic
from verdigris.inference.adapter_files import CONFIG, WEIGHTS, adapter_hash
from verdigris.pipeline.gateway import open_gateway
from verdigris.pipeline.workspace import Workspace
from verdigris.promotion import rollout
from verdigris.serving import fleet, recorder
from verdigris.serving.api.access import read_access
from verdigris.serving.api.listening import HttpServer, bind

BASE_MODEL = "org/base"
HELLO = [{"role": "user", "content": "Hello"}]
CALL = {"id": "call_1", "type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}
USAGE = {"prompt_tokens": 1, "completion_tokens": 3, "total_tokens": 4}


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


@pytest.fixture(scope="session")
def until():
    return wait_until


class StandIn:
    """Answers "I am NAME". `faults` maps a name to how its calls go wrong."""

    def __init__(self):
        self.adapters, self.faults, self.requests, self.loads = {}, {}, [], []
        self.llama_files = None
        self.applies_adapters, self.has_adapter_api, self.key = True, True, None
        self.sees_adapters, self.takes_the_rank, self.names, self.keys_sent = True, True, [BASE_MODEL], set()
        self.abandoned, self.release = [], threading.Event()
        self.port, self._loop = 0, asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.start()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    def start(self):
        async def start():
            app = web.Application(client_max_size=2**25, middlewares=[self._guard])
            app.router.add_get("/v1/models", self._models)
            app.router.add_get("/lora-adapters", self._llama_adapters)
            app.router.add_post("/v1/load_lora_adapter", self._load)
            app.router.add_post("/v1/unload_lora_adapter", self._unload)
            app.router.add_post("/v1/chat/completions", self._chat)
            self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
            await self._runner.setup()
            await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
            self.port = self._runner.addresses[0][1]

        asyncio.run_coroutine_threadsafe(start(), self._loop).result()

    def stop(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self.adapters.clear()

    def close(self):
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)

    @web.middleware
    async def _guard(self, request, handler):
        self.keys_sent.add(sent := request.headers.get("Authorization"))
        if self.key and request.path.startswith("/v1") and sent != f"Bearer {self.key}":
            return web.json_response({"error": "Unauthorized"}, status=401)
        return await handler(request)

    async def _models(self, _):
        cards = [{"id": name, "root": BASE_MODEL, "parent": None} for name in self.names]
        cards += [{"id": name, "root": path, "parent": self.names[0]} for name, path in self.adapters.items()]
        return web.json_response({"object": "list", "data": [{"object": "model"} | card for card in cards]})

    async def _llama_adapters(self, _):
        return web.json_response(
            [{"id": i, "path": path, "scale": 1} for i, path in enumerate(self.llama_files)]
        )

    async def _load(self, request):
        body = await request.json()
        if not self.has_adapter_api:
            return web.json_response({"detail": "Not Found"}, status=404)
        await asyncio.sleep(0.05)
        if body["lora_name"] in self.adapters:
            return self._error(400, "That adapter has already been loaded.")
        if not self.sees_adapters:
            return self._error(404, f"Loading lora failed: No adapter found for {body['lora_path']}")
        if not self.takes_the_rank:
            return self._error(500, "LoRA rank 64 is greater than max_lora_rank 16.")
        self.loads.append(body)
        self.adapters[body["lora_name"]] = body["lora_path"]
        return web.Response(text="Success")

    async def _unload(self, request):
        known = self.adapters.pop((await request.json())["lora_name"], None)
        return web.Response(text="Success") if known else self._error(404, "No such adapter.")

    def _error(self, status, message, param=None):
        headers = {"Retry-After": "7"} if status == 429 else None
        return web.json_response(self._error_object(status, message, param), status=status, headers=headers)

    def _error_object(self, status, message, param=None):
        kind = {400: "BadRequestError", 404: "NotFoundError"}.get(status, "InternalServerError")
        return {"error": {"message": message, "type": kind, "param": param, "code": status}}

    def _speaker(self, body):
        if self.llama_files is not None:
            scales = {each["id"]: each["scale"] for each in body.get("lora", [])}
            applied = [Path(path).stem for i, path in enumerate(self.llama_files) if scales.get(i, 1)]
            return "+".join(applied) or "base"
        if body["model"] in self.adapters:
            return body["model"] if self.applies_adapters else "base"
        return "base" if body["model"] in self.names else None

    async def _chat(self, request):
        body = await request.json()
        self.requests.append(body)
        if (name := self._speaker(body)) is None:
            return self._error(404, "The model does not exist.", "model")
        if body["messages"][0]["content"] == "too long":
            return self._error(400, "The prompt is longer than the context.", "input_tokens")
        try:
            return await self._answer(request, body, name, self.faults.get(name))
        except asyncio.CancelledError:
            self.abandoned.append(name)
            raise

    async def _held(self):
        while not self.release.is_set():
            await asyncio.sleep(0.01)

    async def _answer(self, request, body, name, fault):
        if isinstance(fault, int):
            return self._error(fault, "It went wrong.")
        if isinstance(fault, bytes):
            return web.Response(body=fault)
        if fault == "hang":
            await self._held()
        if isinstance(fault, float):
            await asyncio.sleep(fault)
        head = {"id": "chatcmpl-theirs", "created": 1, "model": body["model"]}
        words, key = ["I", " am ", name], "reasoning" if fault == "thinks" else "content"
        logprob = -0.25 if name == "base" else -1.5
        scores = [{"token": word, "logprob": logprob, "top_logprobs": []} for word in words]
        scores = scores if body.get("logprobs") and fault != "thinks" else None
        finish = "tool_calls" if "tools" in body else "repetition" if fault == "repeats" else "stop"
        if body["stream"]:
            return await self._stream(request, body, head, fault, [{key: w} for w in words], scores, finish)
        said = {"tool_calls": [CALL]} if "tools" in body else {key: "".join(words)}
        choice = {"message": {"role": "assistant", "content": None} | said, "finish_reason": finish}
        choice["logprobs"] = scores and {"content": scores}
        choices = [choice | {"index": index} for index in range(body.get("n", 1))]
        return web.json_response(head | {"object": "chat.completion", "choices": choices, "usage": USAGE})

    async def _stream(self, request, body, head, fault, deltas, scores, finish):
        async def send(event):
            data = f"data: {event if isinstance(event, str) else json.dumps(event)}\r\n\r\n".encode()
            await response.write(data[:20])
            await response.write(data[20:])

        async def say(delta, **more):
            await send(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None} | more]})

        async def fail(status, message):
            await send(self._error_object(status, message))
            await send("[DONE]")
            return response

        head = head | {"object": "chat.completion.chunk"}
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(b": ping\n\n")
        if fault == "refused_in_stream":
            return await fail(400, "The grammar is not valid.")
        await say({"role": "assistant", "content": ""})
        if fault == "role_only":
            return response
        if "tools" in body:
            pieces = [CALL | {"function": {"name": "add"}}]
            pieces += [{"function": {"arguments": text}} for text in ('{"a"', ": 1}")]
            deltas = [{"tool_calls": [piece | {"index": 0}]} for piece in pieces]
        for place, delta in enumerate(deltas):
            await say(delta, logprobs=scores and {"content": [scores[place]]})
            if fault == "stall":
                await self._held()
            elif fault == "cut":
                return response
            elif fault == "error_event":
                return await fail(500, "The engine died.")
        await say({}, finish_reason=finish)
        if fault == "linger":
            await self._held()
        if body.get("stream_options", {}).get("include_usage"):
            await send(head | {"choices": [], "usage": USAGE})
        await send("[DONE]")
        return response


@pytest.fixture
def make_stand_in():
    with ExitStack() as stack:

        def make():
            stack.callback((server := StandIn()).close)
            return server

        yield make


@pytest.fixture
def vllm(make_stand_in):
    return make_stand_in()


class Site:
    """A workspace, as its operator sees it."""

    def __init__(self, root, url, database=None):
        self.given = {"workspace": str(root), "database": database, "serve": {"upstream": {"url": url}}}
        self.workspace = Workspace(Settings.model_validate(self.given))
        self.store = self.workspace.store
        self.traffic, self.rollouts = Traffic(self.store), Rollouts(self.store)
        self.base = ModelVersion(base_hash="base")
        self.stack = ExitStack()

    def settings(self, upstream=None, logs=None, sections=None, **serve):
        upstream = self.given["serve"]["upstream"] | (upstream or {})
        return Settings.model_validate(
            self.given | (sections or {}) | {"logs": logs, "serve": {"port": 0, "upstream": upstream} | serve}
        )

    def adapter(self, weights="green"):
        draft = self.workspace.root / "adapters" / "draft"
        draft.mkdir(parents=True)
        (draft / WEIGHTS).write_text(weights)
        (draft / CONFIG).write_text("{}")
        version = self.base.model_copy(update={"adapter_hash": adapter_hash(draft)})
        draft.rename(self.workspace.adapter_folder(version))
        return version

    def roll_out(self, green=None, share=0.5, field="general", shadow=False):
        """Paused, so that the share stays."""
        store, green = self.store.of_field(field), green or self.adapter()
        blue = store.serving().version if store.serving() else self.base
        state = rollout.start(self.workspace.settings.rollout, time.time(), shadow=shadow)
        state = state if shadow else state.model_copy(update={"share": share, "hold": "paused"})
        Rollouts(store).begin(store.begin_cycle("base", blue).number, blue, green, state)
        return green

    def promoted(self, weights="green"):
        green, blue = (
            self.adapter(weights),
            self.store.serving().version if self.store.serving() else self.base,
        )
        self.store.promote(self.store.begin_cycle("base", blue).number, blue, green, "Better.")
        return green

    def stored(self):
        return [logged.served for logged in self.traffic.read()]

    def serve(self, **changes):
        """In this process, with no checks behind it. Returns when every version has been tried."""
        workspace = Workspace(self.settings(**changes))
        listener, gateway = bind(workspace.settings.serve), open_gateway(workspace)
        server = HttpServer(gateway, read_access(workspace.settings.serve, workspace.root), listener)
        (thread := threading.Thread(target=server.run, daemon=True)).start()

        def stop():
            server.should_exit = True
            thread.join(60)
            workspace.store.engine.dispose()

        self.stack.callback(stop)
        wait_until(lambda: server.started)
        held = gateway._fleet
        wait_until(lambda: all(each.tried.is_set() for each in (held.base, *held._adapters.values())))
        return Caller(self, server.address, stop=stop, gateway=gateway)

    def run(self, **changes):
        """The real command, in a process of its own."""
        (config := self.workspace.root / "config.yaml").write_text(self.settings(**changes).model_dump_json())
        command = [sys.executable, "-m", "verdigris.pipeline.cli", "serve", "--config", config]
        log = self.workspace.root / f"{uuid.uuid4()}.log"
        with log.open("w") as file:
            process = self.stack.enter_context(subprocess.Popen(command, stderr=file))
        self.stack.callback(lambda: print(log.read_text()))
        self.stack.callback(process.kill)
        address = wait_until(lambda: re.search(r"Serving .* at (\S+)/v1", log.read_text()))[1]
        return Caller(self, address, process=process)


class Caller(SimpleNamespace):
    def __init__(self, site, address, **more):
        super().__init__(site=site, address=address, **more)
        self.http = site.stack.enter_context(httpx.Client(base_url=address, timeout=30, verify=False))
        transport = openai.DefaultHttpxClient(verify=False)
        self.client = openai.OpenAI(
            base_url=f"{address}/v1", api_key="-", max_retries=0, http_client=transport
        )
        site.stack.enter_context(self.client)

    def create(self, **more):
        return self.client.chat.completions.create(**({"model": "verdigris", "messages": HELLO} | more))

    def ask(self, stream=False, **more):
        """The id, the version and the text."""
        if not stream:
            reply = self.create(**more)
            return SimpleNamespace(id=reply.id, model=reply.model, text=reply.choices[0].message.content)
        chunks = list(self.create(stream=True, **more))
        ((id, model),) = {(chunk.id, chunk.model) for chunk in chunks}
        text = "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
        return SimpleNamespace(id=id, model=model, text=text)

    def post(self, **more):
        return self.http.post("/v1/chat/completions", json={"messages": HELLO} | more)

    def feedback(self, id, **given):
        return self.http.post("/v1/feedback", json={"id": id} | given)

    def admin(self, call, **body):
        token = (self.site.workspace.root / "admin.token").read_text().strip()
        method, headers = "GET" if call == "status" else "POST", {"Authorization": f"Bearer {token}"}
        return self.http.request(method, f"/admin/{call}", json=body or None, headers=headers)

    def health(self):
        return self.http.get("/health").json()

    def connect(self, sending=b""):
        address = httpx.URL(self.address)
        connection = self.site.stack.enter_context(socket.create_connection((address.host, address.port), 30))
        connection.sendall(sending)
        return connection

    def begin(self, **more):
        """A request whose connection the test may close."""
        body = json.dumps({"messages": HELLO} | more).encode()
        return self.connect(self.head(len(body)) + body)

    def head(self, length):
        lines = "POST /v1/chat/completions HTTP/1.1", "Host: localhost", "Content-Type: application/json"
        return "\r\n".join([*lines, f"Content-Length: {length}", "", ""]).encode()


@pytest.fixture(scope="session")
def migrated_database(tmp_path_factory):
    Store(path := tmp_path_factory.mktemp("store") / "state.db").engine.dispose()
    return path


@pytest.fixture
def make_site(tmp_path, vllm, monkeypatch, migrated_database):
    monkeypatch.setattr(fleet, "_LINGER_SECONDS", 0.1)
    monkeypatch.setattr(recorder, "_RETRY_SECONDS", 0.05)
    for variable in ("VERDIGRIS_GATEWAY_KEY", "VERDIGRIS_ADMIN_TOKEN", "VERDIGRIS_API_KEY"):
        monkeypatch.delenv(variable, raising=False)
    with ExitStack() as stack:

        def make(database=None):
            (root := tmp_path / "workspace").mkdir()
            if database is None:
                shutil.copy(migrated_database, root)
            site = Site(root, vllm.url, database)
            stack.enter_context(site.stack)
            return site

        yield make


@pytest.fixture
def site(make_site):
    return make_site()
