"""Forks one confined child for each program, and watches it. Never runs a program itself.

Starting Python costs far more than most answers' tests, so it is paid once. This process sees only the
standard library and this folder.
"""

import gc
import importlib
import json
import os
import random
import select
import signal
import site
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from .confinement import Confinement
from .steps import run_steps

_COMMON_MODULES = ("bisect", "collections", "copy", "functools", "heapq", "math", "re", "string", "typing")
_LONGEST_REPORT = 1 << 20
_MOST_BYTES_WRITTEN = 64 << 20
_MOST_FILES = 2000
_MOST_THREADS = 64
_WATCH_SECONDS = 0.02
_REPORT = 3
_CONFINED = b"confined\n"


def serve(scratch_root: str) -> None:
    os.environ.clear()
    sys.argv[:] = ["answer.py"]
    site.setquit()
    for name in _COMMON_MODULES:
        importlib.import_module(name)
    confinement: Confinement | None = None
    for line in sys.stdin.buffer:
        try:
            if confinement is None:
                confinement = Confinement()
                # A collection in a child would touch, and so copy, every page of these objects.
                gc.freeze()
            reply = _run(json.loads(line), confinement, Path(scratch_root, os.urandom(8).hex()))
        except (OSError, RuntimeError, subprocess.SubprocessError) as error:
            reply = {"broken": str(error)}
        print(json.dumps(reply), flush=True)


def _run(job: dict[str, Any], confinement: Confinement, scratch: Path) -> dict[str, Any]:
    # Only a report that carries the seal counts, so printing or exiting cannot imitate one.
    seal = os.urandom(16).hex().encode()
    scratch.mkdir()
    reader, writer = os.pipe()
    try:
        if (child := os.fork()) == 0:
            _be_child(job, confinement, str(scratch), writer, seal)
    finally:
        os.close(writer)
    try:
        report, limit = _watch(child, reader, scratch, time.monotonic() + job["patience"])
    finally:
        os.close(reader)
        os.kill(child, signal.SIGKILL)
        _, ending, usage = os.wait4(child, 0)
        _remove(scratch)
    if not report.startswith(_CONFINED):
        return {"broken": report.decode(errors="replace") or "the child ended before it was confined"}
    with suppress(ValueError):
        if not limit:
            return json.loads(report.partition(seal)[2])
    killer = -os.waitstatus_to_exitcode(ending)
    if killer == signal.SIGPROF or usage.ru_utime + usage.ru_stime >= job["seconds"]:
        return {"status": "time"}
    return {"status": limit or "exited"}


def _be_child(
    job: dict[str, Any], confinement: Confinement, scratch: str, pipe: int, seal: bytes
) -> NoReturn:
    write, encode, leave = os.write, json.JSONEncoder().encode, os._exit
    try:
        os.dup2(pipe, _REPORT)
        nothing = os.open(os.devnull, os.O_RDWR)
        for stream in range(_REPORT):
            os.dup2(nothing, stream)
        os.closerange(_REPORT + 1, max(pipe, nothing) + 1)
        try:
            confinement.enter(scratch, job["seconds"], job["memory_mb"])
        except Exception as error:
            write(_REPORT, f"confinement failed: {error}".encode())
        else:
            write(_REPORT, _CONFINED)
            random.seed(0)
            write(_REPORT, seal + encode(run_steps(job["steps"], job["result"])).encode())
    finally:
        leave(0)


def _watch(child: int, pipe: int, scratch: Path, deadline: float) -> tuple[bytes, str | None]:
    """What the child reported, and the limit that it broke, if any."""
    report = b""
    inspection = time.monotonic() + _WATCH_SECONDS
    while len(report) <= _LONGEST_REPORT:
        if select.select([pipe], [], [], _WATCH_SECONDS)[0]:
            if not (more := os.read(pipe, 1 << 16)):
                return report, None
            report += more
        if (now := time.monotonic()) > deadline:
            return report, "waiting"
        if now > inspection:
            inspection = now + _WATCH_SECONDS
            if _overfull(scratch):
                break
            if len(list(Path(f"/proc/{child}/task").iterdir())) > _MOST_THREADS:
                return report, "memory"
    return report, "output"


def _overfull(scratch: Path) -> bool:
    pending, files, size = [scratch], 0, 0
    while pending and files <= _MOST_FILES:
        try:
            for path in pending.pop().iterdir():
                files, size = files + 1, size + path.stat().st_size
                if path.is_dir():
                    pending.append(path)
        except (FileNotFoundError, NotADirectoryError):
            continue  # The child has just removed it.
        except OSError:
            return True  # A folder too deep or too private to be measured.
    return files > _MOST_FILES or size > _MOST_BYTES_WRITTEN


def _remove(scratch: Path) -> None:
    try:
        scratch.rmdir()
    except OSError:
        # shutil.rmtree fails on deep trees and on unreadable folders, and the child can make both.
        subprocess.run(["chmod", "-R", "u+rwx", scratch], check=False)
        subprocess.run(["rm", "-rf", scratch], check=True)
