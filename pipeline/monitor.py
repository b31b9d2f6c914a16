"""The gateway's second process. Checks are heavy on the CPU, and must not share a lock with requests."""

import json
import subprocess
import sys
import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress

from ..core.progress import notice
from ..core.settings.root import Settings
from ..serving.worker import cause_of
from .workspace import Workspace

_TICK_SECONDS = 0.2
_CHORE_SECONDS = 2.0
_PAUSE_AFTER_FAULT = 3.0
_SECONDS_TO_STOP = 5.0


@contextmanager
def background_monitor(settings: Settings, gateway: str) -> Generator[None]:
    """It starts again if it dies. It ends with its standard input, so also when this process is killed."""
    job = json.dumps({"settings": settings.model_dump(mode="json"), "gateway": gateway}).encode() + b"\n"
    stopping = threading.Event()

    def supervise() -> None:
        while not stopping.is_set():
            # A session of its own keeps Ctrl-C from it until the gateway has stored its last calls.
            command = [sys.executable, "-P", "-m", __name__]
            with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True) as child:
                assert child.stdin
                with suppress(BrokenPipeError):
                    child.stdin.write(job)
                while child.poll() is None and not stopping.wait(_TICK_SECONDS):
                    pass
                child.stdin.close()
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_SECONDS_TO_STOP)
                child.kill()
            if not stopping.is_set():
                notice(f"The checking process ended with status {child.returncode}, and starts again.")
                stopping.wait(_PAUSE_AFTER_FAULT)

    supervisor = threading.Thread(target=supervise, daemon=True)
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        supervisor.join()


def _repeat(work: Callable[[], bool | None], seconds: float, stopping: threading.Event) -> None:
    """At once while `work` says that more is waiting."""
    while not stopping.is_set():
        try:
            if not work():
                stopping.wait(seconds)
        except Exception as error:  # The database may be away for a while, and the store keeps the backlog.
            notice(f"Background work failed, and will be tried again: {cause_of(error)}")
            stopping.wait(_PAUSE_AFTER_FAULT)


def _main() -> None:
    from ..serving.monitor import Monitor
    from .chores import Chores

    job = json.loads(sys.stdin.buffer.readline())
    workspace, stopping = Workspace(Settings.model_validate(job["settings"])), threading.Event()

    def wait_for_parent() -> None:
        sys.stdin.buffer.read()
        stopping.set()

    with workspace.checker as checker:
        threading.Thread(target=wait_for_parent, daemon=True).start()
        chores = (Chores(workspace).tick, _CHORE_SECONDS, stopping)
        threading.Thread(target=_repeat, args=chores, daemon=True).start()
        _repeat(
            Monitor(workspace.store, workspace.settings, checker, job["gateway"]).tick,
            _TICK_SECONDS,
            stopping,
        )


if __name__ == "__main__":
    _main()
