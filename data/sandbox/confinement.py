"""Confines the calling process for good: Landlock for files, seccomp for the rest, and resource limits."""

import ctypes
import os
import resource
import signal
import struct
import sys
from pathlib import Path

import nono_py

from .seccomp import build_filter

_LARGEST_FILE = 16 << 20
_OPEN_FILES = 32
_PR_SET_PDEATHSIG, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _SECCOMP_MODE_FILTER = 1, 22, 38, 2
_CAPABILITY_VERSION_3 = 0x20080522
_M_ARENA_MAX = -8
# Where the standard library's extension modules find their shared libraries and time zones.
_SYSTEM_FOLDERS = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/share/zoneinfo")


class Confinement:
    """Prepared once in the fork server, so that each child only has to `enter`."""

    def __init__(self) -> None:
        nono_py.detect_abi()
        self._libc = ctypes.CDLL(None, use_errno=True)
        if hasattr(self._libc, "mallopt"):
            # Each thread's own arena would reserve 64 MB of the address space that is limited below.
            self._libc.mallopt(_M_ARENA_MAX, 1)
        code = build_filter(os.uname().machine)
        self._filter = ctypes.create_string_buffer(code)
        self._filter_header = struct.pack("HP", len(code) // 8, ctypes.addressof(self._filter))
        self._access = nono_py.CapabilitySet()
        folders = map(Path, (*sys.path, f"{sys.base_prefix}/lib", *_SYSTEM_FOLDERS))
        for folder in {folder.resolve() for folder in folders if folder.is_dir()}:
            self._access.allow_path(str(folder), nono_py.AccessMode.READ)
        for file in filter(Path.exists, map(Path, ("/etc/ld.so.cache", "/dev/urandom"))):
            self._access.allow_file(str(file), nono_py.AccessMode.READ)
        self._access.allow_file(os.devnull, nono_py.AccessMode.READ_WRITE)
        self._own_size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()

    def enter(self, scratch: str, seconds: float, memory_mb: int) -> None:
        """Raises if any part cannot be applied."""
        self._prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os.chdir(scratch)
        for limit, most in (
            (resource.RLIMIT_AS, self._own_size + (memory_mb << 20)),
            (resource.RLIMIT_FSIZE, _LARGEST_FILE),
            (resource.RLIMIT_NOFILE, _OPEN_FILES),
            (resource.RLIMIT_CORE, 0),
        ):
            resource.setrlimit(limit, (most, most))
        self._prctl(_PR_SET_NO_NEW_PRIVS, 1)
        self._access.allow_path(scratch, nono_py.AccessMode.READ_WRITE)
        nono_py.apply_landlock(self._access)
        # Root gives up every capability; other users have none to give up.
        _require_success(self._libc.capset(struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24)))
        self._prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, self._filter_header)
        # Processor time, so that a busy machine does not make an answer look slow.
        signal.setitimer(signal.ITIMER_PROF, seconds)

    def _prctl(self, option: int, value: int, pointer: bytes | None = None) -> None:
        _require_success(self._libc.prctl(option, ctypes.c_ulong(value), pointer, None, None))


def _require_success(status: int) -> None:
    if status != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
