import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from verdigris.core import database
from verdigris.core.errors import InputError, VerdigrisError
from verdigris.core.files import staged
from verdigris.core.records import ModelVersion
from verdigris.core.store import Store
from verdigris.core.tables import REVISION, metadata


def version(name):
    return ModelVersion(base_hash="base", adapter_hash=name)


def test_migrations_give_the_declared_tables_even_when_opened_at_once(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        store, *_ = pool.map(Store, [tmp_path / "a%b ?" / "state.db"] * 4)
    with store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_store_from_a_later_release_is_refused(tmp_path):
    Store(tmp_path / "state.db")
    with sqlite3.connect(tmp_path / "state.db") as connection:
        connection.execute("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(InputError, match="newer Verdigris"):
        Store(tmp_path / "state.db")
    with pytest.raises(InputError, match="newer Verdigris"):
        database.stored_revision(tmp_path / "state.db")


def test_asking_for_the_revision_leaves_nothing_behind(tmp_path):
    assert database.stored_revision(tmp_path / "state.db") is None and not list(tmp_path.iterdir())
    Store(tmp_path / "state.db").engine.dispose()
    before = set(tmp_path.iterdir())
    assert database.stored_revision(tmp_path / "state.db") == REVISION and set(tmp_path.iterdir()) == before


def test_a_reader_that_delays_the_erasure_keeps_no_writer_out(tmp_path, monkeypatch):
    store, reader = Store(tmp_path / "state.db"), sqlite3.connect(tmp_path / "state.db")
    store.note("x", "a secret", "x")
    reader.executescript("BEGIN; SELECT * FROM events")
    with store.engine.begin() as connection:
        connection.exec_driver_sql("DELETE FROM events")

    def between_tries(_):
        store.note("x", "written meanwhile", "x")
        reader.rollback()

    monkeypatch.setattr(database, "time", SimpleNamespace(monotonic=time.monotonic, sleep=between_tries))
    assert database.compact(store.engine)
    assert [event.reason for event in store.events()] == ["written meanwhile"]
    assert not any(b"a secret" in path.read_bytes() for path in tmp_path.iterdir())


def test_rollbacks_walk_back_and_never_return_to_what_was_taken_back(tmp_path):
    store = Store(tmp_path / "state.db")
    store.promote(1, version(None), version("a"), "")
    store.promote(2, version("a"), version("b"), "")
    assert store.roll_back("").version == version("b")
    store.promote(3, version("a"), version("c"), "")
    assert store.roll_back("").version == version("c")
    assert store.serving().version == version("a")
    store.roll_back("")
    assert store.serving() is None


def test_a_green_is_not_promoted_over_a_blue_that_it_never_met(tmp_path):
    store = Store(tmp_path / "state.db")
    store.promote(1, version(None), version("a"), "")
    store.roll_back("")
    with pytest.raises(VerdigrisError, match="rolled back while"):
        store.promote(2, version("a"), version("b"), "")
    assert store.serving() is None


def test_tries_are_counted_by_the_problems_that_they_share(tmp_path):
    store = Store(tmp_path / "state.db")
    tries = [
        ("a", 0, 50),
        ("b", 0, 50),
        ("a", 0, 50),
        ("grown", 0, 900),
        ("fresh", 1000, 1050),
        ("half", 25, 75),
    ]
    numbers = [store.gate_attempt(name, set(map(str, range(*span)))) for name, *span in tries]
    assert numbers == [1, 2, 1, 3, 1, 4]


def test_a_damaged_store_is_named(tmp_path):
    (tmp_path / "state.db").write_text("no database" * 99)
    with pytest.raises(InputError, match=r"state\.db: cannot open it"):
        Store(tmp_path / "state.db")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), staged(tmp_path / "file") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
