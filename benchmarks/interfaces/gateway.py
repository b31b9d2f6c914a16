"""`verdigris serve` with a tiny model of its own, and each endpoint before a stub during a rollout."""

import os
import subprocess
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import httpx
import psutil

from verdigris.core.store import Store

from ..gateway import BASE, FIRST, begin_rollout, free_port, start_stub
from ..random_awq import TINY, write_random_awq
from .timing import VERDIGRIS, Timing, time_call

_TOKEN = "benchmark"
_REPEATS = 60
_ORDERS = 15
_SENTENCE = "The ferry leaves at dawn, and the harbour is quiet by noon. "


class Served:
    """A gateway's process. Processor times are its own, without the client's or the checks'."""

    def __init__(self, process: psutil.Process, client: httpx.Client) -> None:
        self.process, self._client = process, client

    @property
    def cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])

    def call(self, name: str, body: object = None) -> httpx.Response:
        method, path = name.replace("{id}", "verdigris").split()[:2]
        return self._client.request(method, path.rstrip(","), json=body).raise_for_status()

    def time(self, name: str, size: str, body: object = None, repeats: int = _REPEATS) -> Timing:
        before = self.cpu_seconds
        timing = time_call(name, size, lambda: self.call(name, body), repeats)
        return replace(timing, cpu_seconds=(self.cpu_seconds - before) / repeats)

    def until(self, is_ready: Callable[[], object]) -> None:
        while self.process.status() != psutil.STATUS_ZOMBIE:
            with suppress(httpx.HTTPError):
                if is_ready():
                    return
            time.sleep(0.02)
        raise RuntimeError("verdigris serve ended before it answered.")


@contextmanager
def _serve(name: str, size: str, folder: Path, *arguments: str) -> Generator[tuple[Served, Timing]]:
    """With the time until its first answer."""
    port = free_port()
    command = [*VERDIGRIS, "serve", f"--port={port}", f"--set=workspace={folder}", *arguments]
    environment = os.environ | {"VERDIGRIS_ADMIN_TOKEN": _TOKEN, "VERDIGRIS_GATEWAY_KEY": ""}
    headers = {"Authorization": f"Bearer {_TOKEN}"}
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=120) as client:
        began = time.perf_counter()
        with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as process:
            try:
                served = Served(psutil.Process(process.pid), client)
                served.until(lambda: served.call("POST /v1/chat/completions", _chat(1, 1)))
                seconds, memory = time.perf_counter() - began, served.process.memory_info().rss >> 20
                yield served, Timing(name, size, seconds, served.cpu_seconds, memory)
            finally:
                process.terminate()


def _chat(turns: int, tokens: int) -> dict[str, Any]:
    earlier = [{"role": role, "content": _SENTENCE * 4} for role in ("user", "assistant")] * (turns - 1)
    messages = [*earlier, {"role": "user", "content": "What is 17 + 26?"}]
    return {"messages": messages, "max_tokens": tokens}


def _clients_calls(served: Served, scale: int) -> Iterator[Timing]:
    turns, words = 5 * scale, 200 * scale
    chat, size = _chat(turns, words), f"{turns} turns in, {words:,} tokens out"
    yield served.time("POST /v1/chat/completions", size, chat)
    yield served.time("POST /v1/chat/completions, streamed", size, chat | {"stream": True}, _REPEATS // 4)
    id = served.call("POST /v1/chat/completions", chat).json()["id"]
    feedback = {"id": id, "rating": "down", "correction": _SENTENCE * 16 * scale}
    yield served.time("POST /v1/feedback", f"a correction of {scale} kB", feedback)
    for name in ("GET /v1/models", "GET /v1/models/{id}", "GET /health", "GET /metrics"):
        yield served.time(name, "no body", repeats=4 * _REPEATS)


def _operators_calls(served: Served, store: Store, scale: int) -> Iterator[Timing]:
    """An order cannot be repeated by itself, so each round takes a rollout of its own through them all."""
    reason = {"reason": _SENTENCE * 3 * scale}
    orders = {"resume": reason, "pause": reason, "promote": reason | {"force": True}, "rollback": reason}
    yield served.time("GET /admin/status", "one rollout")
    rounds: list[list[Timing]] = []
    for number in range(_ORDERS):
        size = f"a reason of {len(reason['reason']):,} characters"
        rounds.append([served.time(f"POST /admin/{name}", size, body, 1) for name, body in orders.items()])
        begin_rollout(store, BASE.model_copy(update={"adapter_hash": str(number)}))
    for timings in zip(*rounds, strict=True):
        seconds, cpu = (sum(getattr(each, key) for each in timings) for key in ("seconds", "cpu_seconds"))
        yield replace(timings[0], seconds=seconds / _ORDERS, cpu_seconds=cpu / _ORDERS)


def _embedded(scale: int, folder: Path) -> Iterator[Timing]:
    write_random_awq(model := folder / "model", TINY | {"num_hidden_layers": scale}, "cpu")
    size, base = f"layers: {scale}", f"--set=model.base={model}"
    with _serve("verdigris serve", f"to the first answer; {size}", folder / "embedded", base) as (
        served,
        start,
    ):
        yield start
        system = {"role": "system", "content": _SENTENCE * 4}
        chat = {"messages": [system, *_chat(1, 8)["messages"]], "max_tokens": 8, "temperature": 0}
        yield served.time("POST /v1/chat/completions, embedded", f"same prompt, 8 out; {size}", chat, 20)


def measure(scale: int, folder: Path) -> Iterator[Timing]:
    yield from _embedded(scale, folder)
    store = Store(folder / "remote" / "state.db")
    begin_rollout(store, FIRST)
    with ExitStack() as stack:
        upstream = f"--upstream={start_stub(stack, 'base')[0].url}"
        served, start = stack.enter_context(
            _serve("verdigris serve --upstream", "to the first answer", folder / "remote", upstream)
        )
        yield start
        served.until(
            lambda: served.call("POST /v1/chat/completions", _chat(1, 1)).json()["model"] == FIRST.name
        )
        yield from _clients_calls(served, scale)
        yield from _operators_calls(served, store, scale)
