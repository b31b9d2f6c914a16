"""All that reads or writes the store, when it holds 100,000 calls and a live rollout."""

import json
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import count, islice
from pathlib import Path

import httpx

from verdigris.core.live import Served
from verdigris.core.rollouts import Rollouts
from verdigris.core.settings.root import Settings
from verdigris.core.store import Store
from verdigris.core.tables.live import interactions
from verdigris.core.traffic import Traffic
from verdigris.pipeline.gathering import gather
from verdigris.pipeline.phases.phase import Cycle
from verdigris.pipeline.routing.examples import examples_of
from verdigris.pipeline.unattended.triggers import drift_reason
from verdigris.pipeline.workspace import Workspace
from verdigris.promotion import rollout
from verdigris.serving.monitor import Monitor

from ..gateway import free_port, running, start_stub
from .store_filling import BASE, DAY, GREEN, fill
from .timing import VERDIGRIS, Timing, time_call, time_command

_CALLS = 100_000
_REPEATS = 50
_FRESH_CALLS = 256
_START_SECONDS = 120
_ROUTED = "--set=routing.specialists=[mathematics, law]"
_CHAT = {"messages": [{"role": "user", "content": "What is 17 + 26?"}]}
Command = Callable[..., Timing]


def measure(scale: int, folder: Path) -> Iterator[Timing]:
    calls, root = _CALLS * scale, folder / "work"
    fill(root, calls)
    (folder / "verdigris.yaml").write_text(json.dumps({"workspace": str(root)}))
    workspace, size = Workspace(Settings(workspace=root)), f"{calls:,} stored calls"

    def command(name: str, *arguments: str, note: str = "") -> Timing:
        timing = time_command(name, size, *arguments, cwd=folder)
        return replace(timing, interface=timing.interface + note)

    for timings in (_at_rest(command), _while_serving(command, workspace.store, folder), _calls(workspace)):
        for timing in timings:
            yield replace(timing, interface=f"{timing.interface} (full store)", size=size)


def _at_rest(command: Command) -> Iterator[Timing]:
    for name in ("audit", "schedule status", "clean", "learnt", "traffic"):
        yield command(name)
    yield command("traffic --user", "user-9")
    yield command("forget --expired")
    command("cycle")  # The first tells MLflow of all the earlier cycles.
    yield command("cycle", note=", while GREEN rolls out")
    yield command("label --out", "labels.csv")
    yield from map(command, ("calibrate", "report"))


def _while_serving(command: Command, store: Store, folder: Path) -> Iterator[Timing]:
    port, environment = free_port(), os.environ | {"VERDIGRIS_GATEWAY_KEY": ""}
    serve = [*VERDIGRIS, "serve", f"--config={folder / 'verdigris.yaml'}", f"--port={port}"]
    with ExitStack() as stack:
        upstream = start_stub(stack, "base")[0].url
        client = stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}/v1", timeout=120))

        def post(path: str, body: object) -> httpx.Response:
            return client.post(path, json=body).raise_for_status()

        chat = partial(post, "/chat/completions", _CHAT)
        stack.enter_context(running([*serve, f"--upstream={upstream}"], environment))
        yield time_call("verdigris serve --upstream", "", partial(_first_answer, chat))
        yield time_call("POST /v1/chat/completions", "", chat, _REPEATS)
        ids = (call.served.interaction.id for call in Traffic(store).read())
        yield time_call(
            "POST /v1/feedback", "", lambda: post("/feedback", {"id": next(ids), "rating": 1}), _REPEATS
        )
        yield command("status")
        yield command("status", _ROUTED, note=", with specialists")
        yield from map(command, ("pause", "resume"))
        yield command("promote --force", "--reason=To be timed.")
        yield command("rollback")
        yield command("forget --id", next(ids))
        yield command("forget --user", "user-9")
        before = datetime.fromtimestamp(store.clock() - 81 * DAY, UTC).isoformat()
        with ThreadPoolExecutor(1) as pool:
            deletion = pool.submit(command, "forget --before", before, note=", a tenth of the calls")
            answers: list[Timing] = []
            while not deletion.done():
                answers.append(time_call("POST /v1/chat/completions, the slowest meanwhile", "", chat))
                time.sleep(0.05)
        yield deletion.result()
        yield max(answers, key=lambda timing: timing.seconds)


def _first_answer(chat: Callable[[], object]) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        with suppress(httpx.HTTPError):
            chat()
            return
        time.sleep(0.02)
    raise RuntimeError("verdigris serve gave no answer.")


def _calls(workspace: Workspace) -> Iterator[Timing]:
    """The parts of a cycle, of `routing fit` and of a gateway that read the store and need no model."""
    store, rollouts, traffic = workspace.store, Rollouts(workspace.store), Traffic(workspace.store)
    cycle = Cycle(workspace, store.begin_cycle("stub", BASE).number, BASE)
    yield time_call("gather()", "", lambda: gather(cycle))
    yield time_call("drift_reason()", "", lambda: drift_reason(cycle))
    yield time_call("examples_of()", "", lambda: examples_of(workspace))
    rollouts.begin(cycle.number, BASE, GREEN, rollout.start(workspace.settings.rollout, store.clock()))
    yield time_call("Rollouts.routes()", "", rollouts.routes, _REPEATS)
    live, ids = rollouts.active()["general"].number, map("fresh-{}".format, count())
    drawn = islice(traffic.read(interactions.c.rollout.is_not(None)), _FRESH_CALLS)
    fresh = [_again(call.served, next(ids), live) for call in drawn]
    with workspace.checker as checker:
        monitor = Monitor(store, workspace.settings, checker, "benchmark")
        while monitor.tick():
            pass
        yield time_call("Monitor.tick(), idle", "", monitor.tick, _REPEATS)
        traffic.record("benchmark", fresh)
        yield time_call(f"Monitor.tick(), {_FRESH_CALLS} new calls", "", monitor.tick)


def _again(served: Served, id: str, live: int) -> Served:
    assert served.draw
    interaction = served.interaction.model_copy(update={"id": id})
    return served.model_copy(
        update={"interaction": interaction, "draw": served.draw.model_copy(update={"rollout": live})}
    )
