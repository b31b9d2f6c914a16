"""Reads the filter as the kernel would, which also covers the architecture that is not running."""

import struct
import sys

import pytest

from verdigris.data.sandbox.seccomp import build_filter

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="seccomp is part of Linux")

X86_64, AARCH64, I386 = 0xC000003E, 0xC00000B7, 0x40000003


def allows(machine, architecture, number, *arguments):
    data = struct.pack("IIQ6Q", number, architecture, 0, *arguments, *[0] * (6 - len(arguments)))
    code = list(struct.iter_unpack("HBBI", build_filter(machine)))
    position = value = 0
    while True:
        operation, if_true, if_false, operand = code[position]
        position += 1
        if operation == 0x06:
            return operand == 0x7FFF0000
        if operation == 0x20:
            (value,) = struct.unpack_from("I", data, operand)
        elif operation == 0x54:
            value &= operand
        else:
            position += if_true if {0x15: value == operand, 0x35: value >= operand}[operation] else if_false


@pytest.mark.parametrize(
    ("machine", "architecture", "read", "clone", "prlimit", "refused"),
    [
        # socket, connect, execve, kill, ptrace, fchmodat, io_uring_setup
        ("x86_64", X86_64, 0, 56, 302, [41, 42, 59, 62, 101, 268, 425]),
        ("aarch64", AARCH64, 63, 220, 261, [198, 203, 221, 129, 117, 53, 425]),
    ],
)
def test_only_listed_calls_and_arguments_are_allowed(machine, architecture, read, clone, prlimit, refused):
    assert allows(machine, architecture, read)
    assert not allows(machine, I386, read)
    assert not any(allows(machine, architecture, number) for number in [*refused, 999, 0x40000000 + read])
    assert allows(machine, architecture, clone, 0x10F00)
    assert not allows(machine, architecture, clone, 17)
    assert allows(machine, architecture, prlimit, 0, 9, 0, 1)
    assert not allows(machine, architecture, prlimit, 0, 9, 1 << 32)
