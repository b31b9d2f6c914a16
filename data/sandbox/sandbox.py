"""Picks the first backend that proves to work here, when the first program arrives."""

import os
import tempfile
import threading
from collections.abc import Callable
from typing import Self

from ...core.progress import notice
from ...core.settings.checks import SandboxSettings
from .landlock import LandlockBackend
from .monty import MontyBackend
from .program import Backend, Outcome, Program, SandboxError

_BACKENDS: dict[str, Callable[[SandboxSettings, int], Backend]] = {
    "landlock": LandlockBackend,
    "monty": MontyBackend,
}
# Opens a file that is there and that this user may read. Only confinement can refuse it.
_TRIAL = """
try:
    open({canary!r}).close()
    confined = False
except OSError:
    confined = True
"""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Sandbox:
    def __init__(self, settings: SandboxSettings) -> None:
        # The spare one fills a core while another waits for its next answer.
        self.workers = settings.workers or usable_cores() + 1
        self._settings = settings
        self._backend: Backend | None = None
        self._why_not: str | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, program: Program) -> Outcome:
        """Raises SandboxError, and runs nothing, where there is no confinement."""
        with self._lock:
            if self._backend is None and self._why_not is None:
                self._choose_aloud()
        if self._backend is None:
            raise SandboxError(self._why_not)
        return self._backend.run(program)

    def close(self) -> None:
        backend, self._backend = self._backend, None
        if backend is not None:
            backend.close()

    def choose(self) -> tuple[str | None, list[str]]:
        """Opens the first backend that works. Returns its name, and why each before it did not."""
        self.close()
        failures: list[str] = []
        for name in _BACKENDS:
            if self._settings.backend in (name, "auto"):
                try:
                    self._backend = self._open(name)
                    return name, failures
                except SandboxError as error:
                    failures.append(f"{name}: {error}")
        return None, failures or ['checks.sandbox.backend is "off"']

    def _choose_aloud(self) -> None:
        name, failures = self.choose()
        if name is None:
            self._why_not = "; ".join(failures)
            notice(f"Model-written code is not run, so its verdicts are unknown ({self._why_not}).")
        elif failures:
            notice(f"Code runs in {name}, which knows only part of Python ({'; '.join(failures)}).")

    def _open(self, name: str) -> Backend:
        try:
            with tempfile.NamedTemporaryFile(prefix="verdigris-canary-") as canary:
                backend = _BACKENDS[name](self._settings, self.workers)
                try:
                    trial = backend.run(Program((_TRIAL.format(canary=canary.name),), "confined"))
                    if trial.value is not True:
                        raise SandboxError(f"a trial program was not confined ({trial.status})")
                except BaseException:
                    backend.close()
                    raise
        except OSError as error:
            raise SandboxError(str(error)) from error
        return backend
