"""Reports, the dashboard, MLflow syncs and the review functions, on a workspace of many cycles."""

import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import httpx
import psutil

from verdigris.pipeline import api
from verdigris.pipeline.tracking.tracker import Tracker

from .review_cycles import write_cycle
from .timing import VERDIGRIS, Timing, time_call, time_command

_CYCLES, _ITEMS = 5, 300


def measure(scale: int, folder: Path) -> Iterator[Timing]:
    os.environ["VERDIGRIS_CACHE"] = str(folder / "cache")
    (folder / "verdigris.yaml").write_text(f"workspace: {folder / 'work'}")
    workspace = api.open_workspace(folder / "verdigris.yaml")
    for number in range(1, _CYCLES * scale):
        write_cycle(workspace, _ITEMS, better=number % 2 == 1)
    write_cycle(workspace, _ITEMS * scale, better=False)
    size = f"{_CYCLES * scale} cycles, {_ITEMS * scale:,} items and pairs"

    yield time_command("report", size, cwd=folder)
    past, review = api.read_cycle(workspace), api.review_cycle(workspace)
    yield time_call("open_workspace()", size, lambda: api.open_workspace(folder / "verdigris.yaml"), 3)
    yield time_call("read_cycle()", size, lambda: api.read_cycle(workspace).results(), 3)
    yield time_call("review_cycle()", size, lambda: api.review_cycle(workspace), 3)
    yield time_call("render_page()", size, lambda: api.render_page(review))
    yield time_call("render_section()", size, lambda: api.render_section(review.sections[0]), 3)
    yield time_call("quote(), of every pair", size, lambda: [api.quote(pair.chosen) for pair in past.pairs()])
    decision = past.decision
    assert decision
    with redirect_stdout(StringIO()):
        shown = time_call("show_decision()", size, lambda: api.show_decision(decision))
        diagnosed = time_call("diagnose(), with no model", size, lambda: api.diagnose(past))
    yield from (shown, diagnosed)

    def sync() -> None:
        if not Tracker(workspace).sync(running=False):
            raise RuntimeError("MLflow was not updated.")

    yield time_call("MLflow sync, the first", size, sync)
    yield time_call("MLflow sync, idle", size, sync, 3)
    write_cycle(workspace, _ITEMS * scale, better=True)
    yield time_call("MLflow sync, of one more cycle", size, sync)
    yield _time_dashboard(size, folder)


def _time_dashboard(size: str, folder: Path) -> Timing:
    """Until it has served its first page."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command, began = [*VERDIGRIS, "mlflow", "--no-browser", "--port", str(port)], time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            httpx.get(server.stderr.readline().split()[-1], timeout=60).raise_for_status()
            seconds, process = time.perf_counter() - began, psutil.Process(server.pid)
            cpu, memory = process.cpu_times(), process.memory_info()
        finally:
            server.terminate()
    return Timing("verdigris mlflow", size, seconds, cpu.user + cpu.system, memory.rss // 2**20)
