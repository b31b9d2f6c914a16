"""The gateway against LiteLLM's proxy before one stub upstream, and its requests through a stormy rollout.

Ours splits a live rollout, stores each call durably before it replies, and checks every answer.
"""

import argparse
import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import uvloop
from sqlalchemy import select

from verdigris.core.progress import notice
from verdigris.core.records import ModelVersion
from verdigris.core.rollouts import Rollouts
from verdigris.core.settings.promotion import RolloutSettings
from verdigris.core.store import Store
from verdigris.core.tables.live import interactions
from verdigris.core.traffic import Traffic
from verdigris.promotion import rollout
from verdigris.serving.controls import Controls

from . import gateway_peer as peer
from .gateway_load import USERS, Target, crowd, milliseconds, new_session, throughput

BASE = ModelVersion(base_hash="stub")
FIRST, DOOMED = (ModelVersion(base_hash="stub", adapter_hash=name) for name in ("first", "doomed"))
MODES = {"": False, "streaming_": True}
Figures = dict[str, float]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(command: Sequence[str], environment: dict[str, str] | None = None) -> Generator[int]:
    """Yields its process id, and ends it with its workers."""
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, process_group=0) as process:
        try:
            yield process.pid
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def start_stub(stack: ExitStack, model: str) -> tuple[Target, int]:
    port = free_port()
    pid = stack.enter_context(running([sys.executable, "-m", "benchmarks.gateway_stub", str(port), model]))
    return Target(f"http://127.0.0.1:{port}/v1", model), pid


async def until(condition: Callable[[], object], seconds: float = 120) -> None:
    async with asyncio.timeout(seconds):
        while not await asyncio.to_thread(condition):
            await asyncio.sleep(0.1)


async def until_answered(target: Target, by: ModelVersion | None = None) -> None:
    async with asyncio.timeout(180), new_session() as session:
        while not (outcome := await target.ask(session, False)).whole or (by and outcome.model != by.name):
            await asyncio.sleep(0.1)


def begin_rollout(store: Store, green: ModelVersion) -> None:
    """Held at half the traffic, with its alarms on."""
    state = rollout.pause(rollout.start(RolloutSettings(), store.clock()), "Held for the benchmark.")
    Rollouts(store).begin(
        store.begin_cycle("stub", BASE).number, BASE, green, state.model_copy(update={"share": 0.5})
    )


def all_checked(store: Store) -> bool:
    return not store.rows(select(interactions.c.number).where(interactions.c.verdict.is_(None)).limit(1))


async def added_latency(target: Target, direct: Target, requests: int) -> Figures:
    figures: Figures = {}
    for mode, stream in MODES.items():
        through, bare = (
            await milliseconds(target, requests, stream),
            await milliseconds(direct, requests, stream),
        )
        figures |= {f"{mode}added_p50_ms": through[0] - bare[0], f"{mode}added_p99_ms": through[1] - bare[1]}
    return figures


async def measure_ours(
    target: Target, direct: Target, store: Store, seconds: float, requests: int
) -> Figures:
    """The time that the checks need to catch up counts, so that a backlog buys no speed."""
    figures: Figures = {}
    await throughput(target, 0.5, stream=False)
    for mode, stream in MODES.items():
        await until(lambda: all_checked(store))
        began = time.perf_counter()
        answers, took = await throughput(target, seconds, stream)
        await until(lambda: all_checked(store))
        figures[f"{mode}requests_per_second"] = answers / (time.perf_counter() - began)
        figures[f"{mode}requests_per_second_before_checks_end"] = answers / took
    if {logged.verdict and logged.verdict.status for logged in Traffic(store).read()} != {"passed"}:
        sys.exit("Not every answer was checked and passed, so the time means nothing.")
    return figures | await added_latency(target, direct, requests)


async def measure_peer(folder: Path, direct: Target, seconds: float, requests: int) -> Figures:
    """Each figure is its best over the settings."""
    best: Figures = {}
    for server in peer.SERVERS:
        port = free_port()
        with running(*peer.command(folder, direct.url, port, server)):
            targets = [Target(f"http://127.0.0.1:{port}/v1", name, peer.KEY) for name in peer.PROVIDERS]
            await until_answered(targets[0])
            await throughput(targets[0], seconds / 2, stream=False)  # Until every worker is warm.
            figures: Figures = {}
            for mode, stream in MODES.items():
                trials = [await throughput(target, seconds / 4, stream) for target in targets]
                fastest = max(zip(trials, targets, strict=True), key=lambda each: each[0][0] / each[0][1])[1]
                answers, took = await throughput(fastest, seconds, stream)
                figures[f"{mode}requests_per_second"] = answers / took
                notice(f"LiteLLM, {server}, {fastest.model}: {answers / took:.0f} {mode}requests a second")
                targets.sort(key=lambda target, fastest=fastest: target != fastest)
            figures |= await added_latency(targets[0], direct, requests)
        for name, value in figures.items():
            best[name] = (min if name.endswith("_ms") else max)(value, best.get(name, value))
    return best


async def storm(target: Target, store: Store, doomed_server: int) -> Figures:
    """A promotion, a rollback, and then a second GREEN whose server is killed, all under load.

    A request is lost if it has no whole answer or no record. Streams whose first words GREEN had sent when
    it was killed cannot be taken over: they count apart, if the client was told and the failure is stored.
    """
    over, controls = asyncio.Event(), Controls(store, RolloutSettings(), "benchmark")
    began = store.clock()
    users = asyncio.gather(
        *(crowd(target, USERS // 2, lambda _: not over.is_set(), each, paced=True) for each in MODES.values())
    )
    for act in (
        lambda: controls.promote("Benchmark.", force=True),
        controls.roll_back,
        lambda: begin_rollout(store, DOOMED),
    ):
        await asyncio.sleep(2)
        await asyncio.to_thread(act)
    await until_answered(target, DOOMED)
    await asyncio.sleep(2)
    os.kill(doomed_server, signal.SIGKILL)
    killed = time.perf_counter()
    await until(lambda: Rollouts(store).rolled_back().count(DOOMED))
    seconds = time.perf_counter() - killed
    await asyncio.sleep(1)
    over.set()
    outcomes = [outcome for each in await users for outcome in each]
    drawn = Traffic(store).read(interactions.c.time >= began)
    failed = {logged.served.interaction.id: logged.served.failed for logged in drawn}
    answered = [each.id for each in outcomes if each.whole and each.id in failed]
    cut = sum(
        each.told and each.model == DOOMED.name and failed.get(each.id or "", False) for each in outcomes
    )
    return {
        "storm_requests": len(outcomes),
        "lost_requests": len(outcomes) - len(answered) - cut,
        "streams_cut_by_the_kill": cut,
        "answered_by_blue_for_green": sum(failed[id] for id in answered if id),
        "seconds_from_kill_to_rollback": seconds,
    }


async def run(folder: Path, seconds: float, requests: int) -> dict[str, object]:
    peer.install()
    with ExitStack() as stubs:
        (direct, _), (own, own_pid) = start_stub(stubs, "base"), start_stub(stubs, DOOMED.name)
        upstream = {"url": direct.url, "servers": {DOOMED.name: {"url": own.url}}}
        serve = {"port": (port := free_port()), "upstream": upstream}
        (config := folder / "verdigris.yaml").write_text(
            json.dumps({"workspace": str(folder), "serve": serve})
        )
        store, ours = Store(folder / "state.db"), Target(f"http://127.0.0.1:{port}/v1", key=peer.KEY)
        begin_rollout(store, FIRST)
        await until_answered(direct)
        command = [sys.executable, "-m", "verdigris.pipeline.cli", "serve", "--config", str(config)]
        with running(command, os.environ | {"VERDIGRIS_GATEWAY_KEY": peer.KEY}):
            await until_answered(ours, FIRST)
            our = await measure_ours(ours, direct, store, seconds, requests)
            notice(f"Ours: {our}")
            stormy = await storm(ours, store, own_pid)
        their = await measure_peer(folder, direct, seconds, requests)
    speedups = {
        f"{mode}speedup": our[f"{mode}requests_per_second"] / their[f"{mode}requests_per_second"]
        for mode in MODES
    }
    litellm = {"version": peer.VERSION} | rounded(their)
    return {**rounded(speedups | our | stormy), "litellm": litellm}


def rounded(figures: Figures) -> Figures:
    return {name: round(value, 2) for name, value in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=4, help="Of each run under load.")
    parser.add_argument("--requests", type=int, default=400, help="For each latency.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(uvloop.run(run(Path(folder), arguments.seconds, arguments.requests))))


if __name__ == "__main__":
    main()
