"""Landlock, through its three system calls: a process can give up every file but those named here."""

import ctypes
import os
import struct
import sys
from contextlib import suppress

libc = ctypes.CDLL(None, use_errno=True)

# From linux/landlock.h. The call numbers are the same on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_WRITE_FILE, _READ_FILE, _READ_DIR, _REMOVE_DIR, _REMOVE_FILE = (1 << bit for bit in (1, 2, 3, 4, 5))
_MAKE_DIR, _MAKE_FILE, _MOVE, _TRUNCATE = (1 << bit for bit in (7, 8, 13, 14))
# How many rights the first versions of Landlock can withhold. Later ones add only what seccomp refuses.
_RIGHTS = {1: 13, 2: 14, 3: 15}
_READ = _READ_FILE | _READ_DIR
_OWN = _READ | _WRITE_FILE | _REMOVE_DIR | _REMOVE_FILE | _MAKE_DIR | _MAKE_FILE | _MOVE | _TRUNCATE
# Where the standard library's extension modules find their shared libraries and time zones.
_SYSTEM_FOLDERS = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/share/zoneinfo")


def succeeded(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _call(*arguments: int | bytes | None) -> int:
    return succeeded(
        libc.syscall(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments))
    )


def build_ruleset(scratch: str) -> int:
    """A descriptor for `restrict`: the standard library to read, and `scratch` to write in."""
    try:
        version = _call(_CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError as error:
        raise RuntimeError(f"this kernel or container offers no Landlock ({error.strerror})") from error
    withheld = (1 << _RIGHTS[min(version, 3)]) - 1
    rights = dict.fromkeys((*sys.path, f"{sys.base_prefix}/lib", *_SYSTEM_FOLDERS), _READ)
    rights |= {"/etc/ld.so.cache": _READ_FILE, "/dev/urandom": _READ_FILE}
    rights |= {os.devnull: _READ_FILE | _WRITE_FILE, scratch: _OWN}
    ruleset = _call(_CREATE_RULESET, struct.pack("Q", withheld), 8, 0)
    for path, allowed in rights.items():
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            place = os.open(path, os.O_PATH | (os.O_DIRECTORY if allowed & _READ_DIR else 0))
            _call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", allowed & withheld, place), 0)
            os.close(place)
    return ruleset


def restrict(ruleset: int) -> None:
    _call(_RESTRICT_SELF, ruleset, 0)
