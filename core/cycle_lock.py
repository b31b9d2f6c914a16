"""The lock that keeps a second cycle out of a workspace. The system frees it if its process dies."""

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from .errors import VerdigrisError


class BusyError(VerdigrisError):
    """Another process holds the workspace, so nothing was begun."""


@contextmanager
def cycle_lock(root: Path) -> Generator[None]:
    try:
        lock = FileLock(root / "cycle.lock").acquire(timeout=0)
    except Timeout as error:
        raise BusyError(f"{root}: a cycle is running here. Wait for it to end.") from error
    with lock:
        yield
