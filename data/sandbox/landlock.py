"""The Linux backend: real CPython, forked and confined once for each program."""

import os
import sys
import tempfile
from pathlib import Path
from queue import LifoQueue

from ...core.settings.checks import SandboxSettings
from .program import Outcome, Program, SandboxError
from .worker import Worker, WorkerError

# Loads this folder as a package of its own, and then leaves only the standard library on the path.
_BOOTSTRAP = """
import sys
scratch, parent = sys.argv[1:]
standard = sys.path[:]
sys.path[:] = [*standard, parent]
from sandbox.fork_server import serve
sys.path[:] = standard
serve(scratch)
"""
_SERVER_GRACE_SECONDS = 60


class LandlockBackend:
    def __init__(self, settings: SandboxSettings, workers: int) -> None:
        if sys.platform != "linux":
            raise SandboxError("it needs Linux")
        self._limits = {
            "seconds": settings.seconds,
            "patience": settings.patience,
            "memory_mb": settings.memory_mb,
        }
        self._scratch = tempfile.TemporaryDirectory(prefix="verdigris-sandbox-", ignore_cleanup_errors=True)
        places = [self._scratch.name, str(Path(__file__).parent.parent)]
        command = [sys.executable, "-S", "-s", "-P", "-B", "-X", "utf8", "-c", _BOOTSTRAP, *places]
        # A fixed hash seed gives the same order of sets, and so the same verdict, on every run.
        environment = {"PYTHONHASHSEED": "0"}
        if libraries := os.environ.get("LD_LIBRARY_PATH"):
            environment["LD_LIBRARY_PATH"] = libraries
        self._servers = [Worker(command, environment) for _ in range(workers)]
        # Last in, first out: a second server starts only when the first is busy.
        self._idle = LifoQueue[Worker]()
        for server in self._servers:
            self._idle.put(server)

    def run(self, program: Program) -> Outcome:
        job = self._limits | vars(program)
        server = self._idle.get()
        try:
            reply = server.ask(job, self._limits["patience"] + _SERVER_GRACE_SECONDS)
        except (WorkerError, OSError) as error:
            raise SandboxError(f"the fork server failed: {error}") from error
        finally:
            self._idle.put(server)
        if "broken" in reply:
            raise SandboxError(reply["broken"])
        place = reply.pop("place", None)
        return Outcome(**reply, place=(place[0], place[1]) if place else None)

    def close(self) -> None:
        for server in self._servers:
            server.close()
        self._scratch.cleanup()
