import sys
import tempfile

import pytest

from verdigris.core.settings.checks import SandboxSettings
from verdigris.data.sandbox import landlock
from verdigris.data.sandbox.program import Program, SandboxError
from verdigris.data.sandbox.sandbox import Sandbox

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Landlock is part of Linux")


@pytest.fixture(scope="module")
def run():
    with Sandbox(SandboxSettings(backend="landlock", seconds=2)) as sandbox:
        yield lambda *steps, result="None": sandbox.run(Program(steps, result))


@pytest.mark.parametrize(
    "source",
    [
        "import asyncio\nassert asyncio.run(asyncio.sleep(0.001, 3)) == 3",
        "import concurrent.futures as f\nassert sum(f.ThreadPoolExecutor(8).map(abs, range(99))) == 4851",
        "import sqlite3\nc = sqlite3.connect('a.db')\nc.execute('create table t(x)')\nc.commit()",
        "import tempfile\nwith tempfile.TemporaryDirectory() as d:\n    open(d + '/a', 'w').write('x')",
        "import dataclasses, pickle\n@dataclasses.dataclass\nclass A:\n    x: int\npickle.dumps(A(1))",
        "import hashlib, zlib, decimal, statistics, uuid, secrets, datetime, csv, logging, unittest",
        "import os\nassert not os.environ",
        "import os\nassert [n for n in range(300) if os.path.exists(n)] == [0, 1, 2, 3]",
    ],
)
def test_ordinary_standard_library_code_runs(run, source):
    outcome = run(source)
    assert outcome.status == "finished", outcome


def test_an_exception_names_its_step_and_line(run):
    outcome = run("pass", "def f():\n    return [][0]", "f()")
    assert (outcome.error, outcome.place) == ("IndexError", (1, 2))


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("x = bytearray(1 << 30)", "memory"),
        ("import signal\nsignal.setitimer(signal.ITIMER_PROF, 0.01)\nwhile True: pass", "time"),
        ("open('big', 'wb').write(bytes(1 << 25))", "output"),
        ("for n in range(10**6): open(str(n), 'wb').write(bytes(1 << 20))", "output"),
        ("import os\nwhile True: os.mkdir('d'); os.chdir('d')", "output"),
        ("import os\nwhile True: os.write(3, bytes(1 << 16))", "output"),
        ("import resource as r\nr.setrlimit(r.RLIMIT_AS, (-1, -1))", "raised"),
    ],
)
def test_each_limit_is_named(run, source, status):
    assert run(source).status == status


def test_a_limit_that_is_already_lower_stays(monkeypatch):
    lowered = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))\nserve(scratch)"
    monkeypatch.setattr(landlock, "_BOOTSTRAP", landlock._BOOTSTRAP.replace("serve(scratch)", lowered))
    with Sandbox(SandboxSettings()) as sandbox:
        assert sandbox.choose() == ("landlock", [])
        assert sandbox.run(Program(("import resource as r",), "r.getrlimit(r.RLIMIT_FSIZE)[1]")).value == 4096


def test_runs_repeat_exactly(run):
    values = [run("import random", result="[random.random(), list(set('abcdef'))]").value for _ in range(2)]
    assert values[0] == values[1] is not None


def test_nothing_is_left_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with Sandbox(SandboxSettings(backend="landlock")) as sandbox:
        sandbox.run(Program(("import os\nos.mkdir('d', 0)\nopen('f', 'w').close()",)))
        assert [list(folder.iterdir()) for folder in tmp_path.glob("*/*")] == [[]]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("fault", ["raise SystemExit(1)", "sys.modules['sandbox.confinement'].restrict = id"])
def test_a_backend_that_does_not_confine_is_not_used(monkeypatch, capsys, fault):
    broken = landlock._BOOTSTRAP.replace("serve(scratch)", f"{fault}\nserve(scratch)")
    monkeypatch.setattr(landlock, "_BOOTSTRAP", broken)
    with Sandbox(SandboxSettings(backend="landlock")) as sandbox, pytest.raises(SandboxError):
        sandbox.run(Program(("pass",)))
    assert "is not run" in capsys.readouterr().err
    with Sandbox(SandboxSettings()) as sandbox:
        assert sandbox.run(Program((), "1")).value == 1
    assert "runs in monty" in capsys.readouterr().err
