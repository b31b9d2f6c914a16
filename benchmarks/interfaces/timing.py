"""Clocks for a command and for a call. An area's `measure(scale, folder)` yields what they return."""

import importlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

VERDIGRIS = (sys.executable, "-m", "verdigris.pipeline.cli")
# A child's peak memory starts at its parent's, so a small process stands between.
_STOPWATCH = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
seconds, usage = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
print([status, seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss])
"""


@dataclass(frozen=True)
class Timing:
    interface: str
    """As a user writes it, and the same at each scale: `verdigris check`, `GET /health` or `decide()`."""
    size: str
    seconds: float
    cpu_seconds: float
    peak_mb: int | None = None


def time_command(
    name: str, size: str, *arguments: str | Path, cwd: Path, exits: Collection[int] = (0,)
) -> Timing:
    """`name` is the subcommand, with any flags that tell this row from another."""
    command = [sys.executable, "-c", _STOPWATCH, *VERDIGRIS, *name.split(), *arguments]
    run = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    status, seconds, cpu_seconds, peak_kb = json.loads(run.stdout)
    if status not in exits:
        raise RuntimeError(f"verdigris {name} exited with {status}: {run.stderr[-2000:]}")
    return Timing(f"verdigris {name}", size, seconds, cpu_seconds, peak_kb // 1024)


def time_call(name: str, size: str, call: Callable[[], object], repeats: int = 1) -> Timing:
    """The mean of `repeats` calls. For an endpoint, the processor time is the client's alone."""
    began, cpu_began = time.perf_counter(), time.process_time()
    for _ in range(repeats):
        call()
    return Timing(
        name, size, (time.perf_counter() - began) / repeats, (time.process_time() - cpu_began) / repeats
    )


def measure_area(area: str, scale: int) -> list[Timing]:
    timings = []
    with tempfile.TemporaryDirectory(prefix=f"verdigris-{area}-") as folder:
        for each in importlib.import_module(f"{__package__}.{area}").measure(scale, Path(folder)):
            clocks = f"{each.seconds:9.4f} s {each.cpu_seconds:9.4f} cpu"
            memory = f"{each.peak_mb} MB" if each.peak_mb else ""
            print(f"{each.interface:42} {each.size:40} {clocks} {memory}", file=sys.stderr)
            timings.append(each)
    return timings
