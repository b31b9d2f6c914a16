"""A child process that answers each line of JSON with another."""

import json
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any


class WorkerError(Exception):
    """The process ended, or was stopped for being late. The next request starts another."""


class Worker:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str] | None = None) -> None:
        self._command = command
        self._environment = environment
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, request: object, seconds: float) -> Any:
        if self._process is None:
            # In a session of its own, so that Ctrl-C reaches only the command, which then closes it.
            self._process = subprocess.Popen(
                self._command,
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        process = self._process
        assert process.stdin and process.stdout
        watchdog = threading.Timer(seconds, process.kill)
        watchdog.start()
        try:
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
            return json.loads(process.stdout.readline())
        except BaseException as error:
            # Whatever interrupted the exchange, a late reply must not answer the next request.
            self.close()
            if isinstance(error, OSError | ValueError):
                raise WorkerError(f"its process ended with status {process.returncode}") from error
            raise
        finally:
            watchdog.cancel()

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(OSError), process:
                process.kill()
