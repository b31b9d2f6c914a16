"""Clocks for a command and for a call. An area's `measure(scale, folder)` yields what they return."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

VERDIGRIS = (sys.executable, "-m", "verdigris.pipeline.cli")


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
    with tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(
            [*VERDIGRIS, *name.split(), *arguments],
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in exits:
            errors.seek(0)
            raise RuntimeError(f"verdigris {name} exited with {process.returncode}: {errors.read()[-2000:]}")
    return Timing(
        f"verdigris {name}", size, seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024
    )


def time_call(name: str, size: str, call: Callable[[], object], repeats: int = 1) -> Timing:
    """The mean of `repeats` calls. For an endpoint, the processor time is the client's alone."""
    began, cpu_began = time.perf_counter(), time.process_time()
    for _ in range(repeats):
        call()
    return Timing(
        name, size, (time.perf_counter() - began) / repeats, (time.process_time() - cpu_began) / repeats
    )
