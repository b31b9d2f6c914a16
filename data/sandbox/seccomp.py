"""A seccomp filter that allows the system calls of ordinary computation, and refuses all others.

Landlock governs the contents of files. It leaves open Unix sockets, new processes, signals, and the modes and
times of files; none of those calls is on this list.
"""

import errno
import os
import struct

# name:x86_64:aarch64, from the kernel's unistd headers. aarch64 lacks the older calls.
_ALLOWED = """
    read:0:63 write:1:64 close:3:57 fstat:5:80 lseek:8:62 mmap:9:222 mprotect:10:226 munmap:11:215
    brk:12:214 mremap:25:216 madvise:28:233 futex:202:98 readv:19:65 writev:20:66 pread64:17:67
    pwrite64:18:68 openat:257:56 open:2: newfstatat:262:79 stat:4: lstat:6: statx:332:291 access:21:
    faccessat:269:48 faccessat2:439:439 readlink:89: readlinkat:267:78 getdents64:217:61 getcwd:79:17
    chdir:80:49 mkdir:83: mkdirat:258:34 rmdir:84: unlink:87: unlinkat:263:35 rename:82: renameat:264:38
    ftruncate:77:46 fsync:74:82 fdatasync:75:83 umask:95:166 dup:32:23 dup2:33: dup3:292:24 pipe:22:
    pipe2:293:59 fcntl:72:25 ioctl:16:29 poll:7: ppoll:271:73 select:23: pselect6:270:72
    epoll_create1:291:20 epoll_ctl:233:21 epoll_wait:232: epoll_pwait:281:22 socketpair:53:199 sendto:44:206
    recvfrom:45:207 getsockname:51:204 rt_sigaction:13:134 rt_sigprocmask:14:135 rt_sigreturn:15:139
    sigaltstack:131:132 restart_syscall:219:128 alarm:37: setitimer:38:103 getitimer:36:102 nanosleep:35:101
    clock_nanosleep:230:115 clock_gettime:228:113 clock_getres:229:114 gettimeofday:96:169 times:100:153
    getrusage:98:165 getrandom:318:278 getpid:39:172 gettid:186:178 getuid:102:174 geteuid:107:175
    getgid:104:176 getegid:108:177 sched_yield:24:124 sched_getaffinity:204:123 prlimit64:302:261
    clone:56:220 clone3:435:435 set_robust_list:273:99 rseq:334:293 exit:60:93 exit_group:231:94
    uname:63:160
"""
# The column above, and the kernel's AUDIT_ARCH value.
_MACHINES = {"x86_64": (1, 0xC000003E), "aarch64": (2, 0xC00000B7)}

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16  # Offsets in struct seccomp_data.
_Instruction = tuple[int, int, int, int]  # Operation, jump if true, jump if false, operand.
_ALLOW = (_RETURN, 0, 0, 0x7FFF0000)
_REFUSE = (_RETURN, 0, 0, 0x00050000 | errno.EPERM)
_ABSENT = (_RETURN, 0, 0, 0x00050000 | errno.ENOSYS)
_CLONE_THREAD = 0x10000


def _require(argument: int, *values: int, mask: int = 0xFFFFFFFF, high: bool = False) -> list[_Instruction]:
    """Refuse the call unless one half of an argument, masked, is among `values`."""
    tests = [(_IF_EQUAL, len(values) - index, 0, value) for index, value in enumerate(values)]
    return [(_LOAD, 0, 0, _ARGUMENTS + 8 * argument + 4 * high), (_AND, 0, 0, mask), *tests, _REFUSE]


def _conditions() -> dict[str, list[_Instruction]]:
    import fcntl
    import termios

    # Before Linux 6.2, Landlock lets a read-only open truncate the file.
    modes = (os.O_RDONLY, os.O_WRONLY, os.O_RDWR, os.O_WRONLY | os.O_TRUNC, os.O_RDWR | os.O_TRUNC)
    descriptor_flags = (fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL, fcntl.F_SETFL)
    locks = (fcntl.F_GETLK, fcntl.F_SETLK)
    return {
        "open": _require(1, *modes, mask=os.O_ACCMODE | os.O_TRUNC),
        "openat": _require(2, *modes, mask=os.O_ACCMODE | os.O_TRUNC),
        "clone": _require(0, _CLONE_THREAD, mask=_CLONE_THREAD),
        # A filter cannot read clone3's flags. The C library falls back to clone when it is absent.
        "clone3": [_ABSENT],
        # asyncio needs a connected stream pair. A datagram pair could send to any address.
        "socketpair": _require(0, 1) + _require(1, 1, mask=0xF),
        # F_SETOWN would aim signals at another process.
        "fcntl": _require(1, *descriptor_flags, fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC, *locks),
        "ioctl": _require(1, termios.TCGETS, termios.FIONBIO, termios.FIOCLEX, termios.FIONCLEX),
        # Limits can be read, but not set: the pointer to the new limit must be null.
        "prlimit64": _require(2, 0) + _require(2, 0, high=True),
    }


def build_filter(machine: str) -> bytes:
    """The filter, as an array of struct sock_filter."""
    if machine not in _MACHINES:
        raise RuntimeError(f"there is no system call filter for {machine}")
    column, architecture = _MACHINES[machine]
    code = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, architecture), _REFUSE, (_LOAD, 0, 0, _NUMBER)]
    conditions = _conditions()
    rows = [entry.split(":") for entry in _ALLOWED.split()]
    bodies = {int(row[column]): [*conditions.get(row[0], []), _ALLOW] for row in rows if row[column]}
    # Neighbouring numbers with one body form a range.
    ranges: list[tuple[int, list[_Instruction]]] = []
    for number in range(max(bodies) + 2):
        body = bodies.get(number, [_REFUSE])
        if not ranges or body != ranges[-1][1]:
            ranges.append((number, body))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in code + _search(ranges))


def _search(ranges: list[tuple[int, list[_Instruction]]]) -> list[_Instruction]:
    """Binary, because the kernel tries every call on a filter when it installs it, in each child."""
    if len(ranges) == 1:
        return ranges[0][1]
    middle = len(ranges) // 2
    lower = _search(ranges[:middle])
    return [(_IF_AT_LEAST, len(lower), 0, ranges[middle][0]), *lower, *_search(ranges[middle:])]
