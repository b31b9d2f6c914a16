"""Confines the calling process for good: Landlock for files, seccomp for the rest, and resource limits."""

import ctypes
import os
import resource
import signal
import struct
from pathlib import Path

from .file_access import build_ruleset, libc, restrict, succeeded
from .seccomp import build_filter

_LARGEST_FILE = 16 << 20
_OPEN_FILES = 32
_EVERY_DESCRIPTOR = 256  # The fork server opens a handful, and inherits none.
_PR_SET_PDEATHSIG, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _SECCOMP_MODE_FILTER = 1, 22, 38, 2
_CAPABILITY_VERSION_3 = 0x20080522
_M_ARENA_MAX = -8


class Confinement:
    """Prepared once in the fork server, so that each child only has to `enter`."""

    def __init__(self, scratch: Path) -> None:
        self._ruleset = build_ruleset(str(scratch))
        if hasattr(libc, "mallopt"):
            # Each thread's own arena would reserve 64 MB of the address space that is limited below.
            libc.mallopt(_M_ARENA_MAX, 1)
        code = build_filter(os.uname().machine)
        self._filter = ctypes.create_string_buffer(code)
        self._filter_header = struct.pack("HP", len(code) // 8, ctypes.addressof(self._filter))
        self._own_size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()

    def enter(self, last_descriptor: int, seconds: float, memory_mb: int) -> None:
        """Raises if any part cannot be applied."""
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        for limit, most in (
            (resource.RLIMIT_AS, self._own_size + (memory_mb << 20)),
            (resource.RLIMIT_FSIZE, _LARGEST_FILE),
            (resource.RLIMIT_NOFILE, _OPEN_FILES),
            (resource.RLIMIT_CORE, 0),
        ):
            # Only root may raise a limit that the user's shell or scheduler has set lower.
            if (allowed := resource.getrlimit(limit)[1]) != resource.RLIM_INFINITY:
                most = min(most, allowed)
            resource.setrlimit(limit, (most, most))
        _prctl(_PR_SET_NO_NEW_PRIVS, 1)
        restrict(self._ruleset)
        os.closerange(last_descriptor + 1, _EVERY_DESCRIPTOR)
        # Root gives up every capability; other users have none to give up.
        succeeded(libc.capset(struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24)))
        _prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, self._filter_header)
        # Processor time, so that a busy machine does not make an answer look slow.
        signal.setitimer(signal.ITIMER_PROF, seconds)


def _prctl(option: int, value: int, pointer: bytes | None = None) -> None:
    succeeded(libc.prctl(option, ctypes.c_ulong(value), pointer, None, None))
