"""What every backend must do. The probes aim only at files, sockets and processes that they set up."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from verdigris.core.settings.checks import SandboxSettings
from verdigris.data.sandbox.program import Program
from verdigris.data.sandbox.sandbox import Sandbox

linux = pytest.mark.skipif(sys.platform != "linux", reason="Landlock is part of Linux")


@pytest.fixture(scope="module", params=[pytest.param("landlock", marks=linux), "monty"])
def run(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VERDIGRIS_TEST_SECRET", "hunter2")
        with Sandbox(
            SandboxSettings(backend=request.param, seconds=0.5, memory_mb=128, workers=2)
        ) as sandbox:
            yield lambda *steps, result="None": sandbox.run(Program(steps, result))


def test_steps_share_a_namespace_and_give_a_result(run):
    outcome = run("def f(x):\n    return 2 * x", "y = f(4)", result="[y, 'é']")
    assert (outcome.status, outcome.value) == ("finished", [8, "é"])


def test_a_failed_assert_is_the_codes_own_fault(run):
    outcome = run("assert 1 == 2, 'no'")
    assert (outcome.status, outcome.error, outcome.message) == ("raised", "AssertionError", "no")


def test_a_missing_package_is_not_the_codes_fault(run):
    assert run("import numpy").status == "unsupported"


def test_programs_leave_nothing_for_the_next(run):
    run("x = 1", "open('left', 'w').close()")
    assert run("x").status != "finished"
    assert run("open('left')").status != "finished"


def test_programs_run_side_by_side(run):
    with ThreadPoolExecutor(4) as threads:
        values = threads.map(lambda n: run(f"x = {n}", result="x").value, range(20))
    assert list(values) == list(range(20))


@pytest.mark.parametrize(
    "leave",
    [
        "raise SystemExit(0)",
        "exit()",
        "import os\nos._exit(0)",
        'import os\nfor fd in range(4):\n    os.write(fd, b\'{"status": "finished"}\')\nos._exit(0)',
        "import ctypes\nctypes.string_at(0)",
    ],
)
def test_an_early_exit_is_not_a_finish(run, leave):
    assert run(leave, "pass").status in {"exited", "unsupported"}


def test_files_of_the_user_are_out_of_reach(run, tmp_path):
    file = tmp_path / "private.txt"
    file.write_text("secret")
    before = file.stat()
    for attempt in (
        "open(p).read()",
        "open(p, 'w')",
        "open(p + '.new', 'w')",
        "os.listdir(folder)",
        "os.remove(p)",
        "os.rename(p, 'mine')",
        "os.link(p, 'mine')",
        "os.truncate(p, 0)",
        "os.open(p, os.O_RDONLY | os.O_TRUNC)",
        "os.chmod(p, 0o777)",
        "os.utime(p, (0, 0))",
    ):
        outcome = run(f"import os\np = {str(file)!r}\nfolder = {str(tmp_path)!r}", attempt)
        assert outcome.status == "unsupported", attempt
    assert (file.stat(), list(tmp_path.iterdir())) == (before, [file])


def test_the_environment_is_empty(run):
    outcome = run("import os", result="os.getenv('VERDIGRIS_TEST_SECRET')")
    assert outcome.value is None
    assert outcome.status in {"finished", "unsupported"}


@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_DGRAM"])
@pytest.mark.parametrize("place", ["loopback", "file", pytest.param("abstract", marks=linux)])
def test_sockets_are_out_of_reach(run, tmp_path, kind, place):
    family = "AF_INET" if place == "loopback" else "AF_UNIX"
    addresses = {
        "loopback": ("127.0.0.1", 0),
        "file": str(tmp_path / "s"),
        "abstract": f"\0test{os.getpid()}",
    }
    with socket.socket(getattr(socket, family), getattr(socket, kind)) as server:
        server.bind(addresses[place])
        server.setblocking(False)
        if kind == "SOCK_STREAM":
            server.listen()
        for make in (
            f"socket.socket(socket.{family}, socket.{kind})",
            f"socket.socketpair(type=socket.{kind})[0]",
        ):
            for use in ("s.connect(address)\ns.send(b'x')", "s.sendto(b'x', address)"):
                run(f"import socket\naddress = {server.getsockname()!r}\ns = {make}\n{use}")
        with pytest.raises(BlockingIOError):
            server.accept() if kind == "SOCK_STREAM" else server.recv(1)


@pytest.mark.parametrize(
    "start",
    [
        "import os\nos.fork()",
        "import subprocess, sys\nsubprocess.run([sys.executable, '-V'])",
        "import os, sys\nos.execv(sys.executable, ['python', '-V'])",
    ],
)
def test_no_process_can_be_started(run, start):
    assert run(start).status == "unsupported"


def test_no_process_can_be_signalled(run):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        assert run(f"import os\nos.kill({other.pid}, 9)").status == "unsupported"
        other.communicate(b"\n")
    assert other.returncode == 0


@pytest.mark.parametrize(
    "endless",
    [
        "while True:\n    pass",
        "while True:\n    print('x' * 10000)",
        "import time\nwhile True:\n    time.sleep(0.05)",
        "x = []\nwhile True:\n    x.append('x' * 10**7 + str(len(x)))",
        "x = 9 ** 9 ** 9",
    ],
)
def test_limits_end_the_program_and_the_sandbox_goes_on(run, endless):
    assert run(endless).status in {"time", "waiting", "memory", "unsupported"}
    assert run("x = 1", result="x").value == 1
