import errno
import json
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from verdigris.core import formats
from verdigris.core.errors import InputError
from verdigris.core.formats import FORMAT, mark_format, release, stored_format
from verdigris.core.settings.root import Settings
from verdigris.core.tables import REVISION
from verdigris.pipeline.workspace import Workspace

ROOT = Path("work")
NEWER = json.dumps({"format": FORMAT + 1, "release": "9.1.0", "further": "keys"})


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def opened(**settings):
    workspace = Workspace(Settings(workspace=ROOT, **settings))
    workspace.store.engine.dispose()
    return workspace


def contents():
    files = (path for path in ROOT.rglob("*") if not path.name.endswith((".lock", "-wal", "-shm")))
    return {path: path.is_file() and path.read_bytes() for path in files}


def test_a_new_workspace_is_marked_and_private_however_many_make_it():
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: opened(), range(4)))
    assert json.loads((ROOT / "format.json").read_text()) == {"format": FORMAT, "release": release()}
    assert stat.S_IMODE(ROOT.stat().st_mode) == 0o700


@pytest.mark.parametrize(
    ("mode", "entry", "after"),
    [(0o755, "cycles", 0o700), (0o2775, "cycles", 0o2770), (0o755, "my project", 0o755)],
)
def test_a_folder_that_was_there_is_closed_once_unless_it_has_other_uses(mode, entry, after):
    (ROOT / entry).mkdir(parents=True)
    ROOT.chmod(mode)
    opened()
    assert stat.S_IMODE(ROOT.stat().st_mode) == after
    ROOT.chmod(0o750)
    opened()
    assert stat.S_IMODE(ROOT.stat().st_mode) == 0o750


@pytest.mark.parametrize("command", ["status", "cycle", "rollback", "clean", "serve", "schedule", "mlflow"])
def test_newer_files_are_refused_untouched(command, verdigris):
    ROOT.mkdir()
    (ROOT / "format.json").write_text(NEWER)
    result = verdigris(command, "--set=workspace=work")
    assert result.status == 2 and [path.name for path in ROOT.iterdir()] == ["format.json"]
    for words in (f"format {FORMAT + 1}", "9.1.0", release(), f"format {FORMAT}", "Upgrade"):
        assert words in result.err


@pytest.mark.parametrize("moving", [False, True])
def test_a_newer_database_is_refused_untouched(moving, request):
    database = request.getfixturevalue("postgres_url") if moving else None
    opened()
    (ROOT / "format.json").unlink()
    with closing(sqlite3.connect(ROOT / "state.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '99'")
    before = contents()
    with pytest.raises(InputError, match=f"revision 99.*{release()}.*revision {REVISION}. Upgrade"):
        opened(database=database)
    assert contents() == before


def test_a_newer_postgres_is_refused_by_a_machine_that_has_no_files_yet(postgres_url):
    with Workspace(Settings(workspace=Path("other"), database=postgres_url)).store.engine.begin() as newer:
        newer.exec_driver_sql("UPDATE alembic_version SET version_num = '99'")
    with pytest.raises(InputError, match="revision 99"):
        opened(database=postgres_url)
    assert contents() == {}


def test_a_process_that_began_before_a_newer_one_ran_yields_to_it():
    workspace = opened()
    (ROOT / "format.json").write_text(NEWER)
    with pytest.raises(InputError, match="newer"), workspace.locked():
        pytest.fail("It took the workspace.")
    with pytest.raises(InputError, match="newer"):
        mark_format(ROOT)
    assert (ROOT / "format.json").read_text() == NEWER


@pytest.mark.parametrize("fault", [errno.ENOSPC, errno.EROFS])
def test_a_disk_that_takes_no_mark_is_still_read(fault, monkeypatch):
    def refuse(*_):
        raise OSError(fault, "")

    with monkeypatch.context() as patch:
        patch.setattr(formats, "write_record", refuse)
        assert opened().store.cycles() == [] and stored_format(ROOT) is None
    opened()
    assert stored_format(ROOT) == FORMAT


def test_a_damaged_mark_is_named():
    ROOT.mkdir()
    (ROOT / "format.json").write_text("{")
    with pytest.raises(InputError, match=r"format\.json: damaged.*delete it"):
        opened()
