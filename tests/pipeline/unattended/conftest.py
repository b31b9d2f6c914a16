"""Real processes, forked from this one so that none pays for importing torch."""

import os
import sys
import tempfile
import traceback
from pathlib import Path
from types import SimpleNamespace

import pytest

from verdigris.core.settings.root import Settings
from verdigris.pipeline.workspace import Workspace


@pytest.fixture
def workspace(tmp_path):
    return Workspace(Settings(workspace=tmp_path / "work"))


@pytest.fixture
def in_child():
    """Runs a function in a process of its own, and gives its status and all that it printed."""

    def run(work):
        with tempfile.TemporaryFile("w+") as output:
            if not (child := os.fork()):
                status = 70
                try:
                    sys.stdout = sys.stderr = output
                    output.reconfigure(line_buffering=True)
                    if "torch" in sys.modules:
                        sys.modules["torch"].set_num_threads(1)  # OpenMP's threads do not survive a fork.
                    work()
                    status = 0
                except SystemExit as stop:
                    status = stop.code
                except BaseException:
                    traceback.print_exc()
                finally:
                    output.flush()
                    os._exit(status)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            output.seek(0)
            return SimpleNamespace(status=status, out=output.read())

    return run


@pytest.fixture
def forked(in_child, tmp_path, monkeypatch):
    """The command line in such a process. `before` runs there first, to lay a trap."""
    import verdigris.inference.generation
    import verdigris.pipeline.cycle
    import verdigris.training.trainer  # noqa: F401
    from verdigris.pipeline.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments, before=lambda: None):
        def work():
            sys.argv = ["verdigris", *map(str, arguments)]
            before()
            main()

        return in_child(work)

    return run


@pytest.fixture
def offline(unused_port):
    """Settings for a tracking server that is down, which also spares a test MLflow's start-up."""
    from verdigris.pipeline.tracking.location import silence_mlflow

    silence_mlflow()
    import verdigris.pipeline.tracking.mirror  # noqa: F401

    return {"uri": f"http://127.0.0.1:{unused_port}"}


@pytest.fixture
def look():
    """Reads the store and closes it: a SQLite connection must not be open across a fork."""
    from verdigris.core.store import Store

    def read(question, root="work"):
        store = Store(Path(root, "state.db"))
        try:
            return question(store)
        finally:
            store.engine.dispose()

    return read
