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
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from .confinement import Confinement
from .steps import compiled, run_steps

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
    # Output goes nowhere, in this process too, so that a child has nothing to redirect.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    os.close(nothing)
    scratch = Path(scratch_root, os.urandom(8).hex())
    scratch.mkdir()
    os.chdir(scratch)
    confinement: Confinement | None = None
    for line in requests:
        try:
            if confinement is None:
                confinement = Confinement(scratch)
                # A collection in a child would touch, and so copy, every page of these objects.
                gc.freeze()
            reply = _run(json.loads(line), confinement, scratch)
        except (OSError, RuntimeError) as error:
            reply = {"broken": str(error)}
        print(json.dumps(reply), file=replies, flush=True)


def _run(job: dict[str, Any], confinement: Confinement, scratch: Path) -> dict[str, Any]:
    # Only a report that carries the seal counts, so printing or exiting cannot imitate one.
    seal = os.urandom(16).hex().encode()
    compiled(job["prelude"])  # Here, so that every child inherits it.
    reader, writer = os.pipe()
    try:
        if (child := os.fork()) == 0:
            _be_child(job, confinement, writer, seal)
    finally:
        os.close(writer)
    try:
        report, limit = _watch(child, reader, scratch, time.monotonic() + job["patience"])
    finally:
        os.close(reader)
        os.kill(child, signal.SIGKILL)
        _, ending, usage = os.wait4(child, 0)
        _empty(scratch)
    if not report.startswith(_CONFINED):
        return {"broken": report.decode(errors="replace") or "the child ended before it was confined"}
    with suppress(ValueError):
        if not limit:
            return json.loads(report.partition(seal)[2])
    killer = -os.waitstatus_to_exitcode(ending)
    if killer == signal.SIGPROF or usage.ru_utime + usage.ru_stime >= job["seconds"]:
        return {"status": "time"}
    return {"status": limit or "exited"}


def _be_child(job: dict[str, Any], confinement: Confinement, pipe: int, seal: bytes) -> NoReturn:
    write, encode, leave = os.write, json.JSONEncoder().encode, os._exit
    try:
        os.dup2(pipe, _REPORT)
        try:
            confinement.enter(_REPORT, job["seconds"], job["memory_mb"])
        except Exception as error:
            write(_REPORT, f"confinement failed: {error}".encode())
        else:
            write(_REPORT, _CONFINED)
            random.seed(0)
            write(
                _REPORT,
                seal + encode(run_steps(compiled(job["prelude"]), job["steps"], job["result"])).encode(),
            )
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


def _empty(scratch: Path) -> None:
    if not any(scratch.iterdir()):
        return
    # shutil.rmtree fails on deep trees and on unreadable folders, and the child can make both.
    for command in (["chmod", "-R", "u+rwx", "."], ["find", ".", "-mindepth", "1", "-delete"]):
        # Not through subprocess, whose import of threading would slow every fork.
        with suppress(OSError):
            os.waitpid(os.posix_spawnp(command[0], command, {}), 0)
    if any(scratch.iterdir()):
        raise SystemExit(1)  # The next program gets a new server, and with it a new folder.
