import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from verdigris.core.cycle_lock import BusyError, cycle_lock
from verdigris.core.errors import InputError, VerdigrisError
from verdigris.core.formats import mark_format
from verdigris.core.live import GatewayRecord, Served
from verdigris.core.records import Interaction, ModelVersion
from verdigris.core.relocation import has_store, open_store
from verdigris.core.settings.loading import load_settings
from verdigris.core.store import Store
from verdigris.core.tables import metadata
from verdigris.core.traffic import Traffic

BASE, FIRST, SECOND = (ModelVersion(base_hash="base", adapter_hash=name) for name in (None, "a", "b"))


def call(id):
    return Served(interaction=Interaction(id=id, prompt="Which?", response="7"), time=1)


def used(store):
    store.promote(store.begin_cycle("base", BASE).number, BASE, FIRST, "Better.")
    Traffic(store).record("one", [call("old")])
    return store


def test_migrations_give_the_declared_tables_on_postgres(postgres_url):
    with Store(postgres_url).engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_state_moves_to_postgres_whole_and_is_never_mistaken_for_none(tmp_path, postgres_url):
    before = used(open_store(tmp_path, None))
    history = before.deployments(), before.cycles(), before.events()
    before.engine.dispose()
    store = open_store(tmp_path, postgres_url)
    assert (store.deployments(), store.cycles(), store.events()) == history
    store.promote(store.begin_cycle("base", FIRST).number, FIRST, SECOND, "Better still.")
    Traffic(store).record("one", [call("new")])
    again = open_store(tmp_path, postgres_url)
    assert again.serving().version == SECOND
    assert [each.interaction.id for each in Traffic(again).read()] == ["old", "new"]
    assert not list(tmp_path.glob("state.db")) + list(tmp_path.glob("state.db-*"))
    with pytest.raises(InputError, match="its state is in postgresql"):
        open_store(tmp_path, None)


def test_two_states_are_not_merged(tmp_path, postgres_url):
    used(open_store(tmp_path, None)), used(Store(postgres_url))
    with pytest.raises(InputError, match="both it and"):
        open_store(tmp_path, postgres_url)
    assert open_store(tmp_path, None).serving().version == FIRST


def test_state_does_not_move_from_under_a_gateway(tmp_path, postgres_url):
    store = open_store(tmp_path, None)
    Traffic(store).report(GatewayRecord(id="one", address="", seen=store.clock(), stored_until=0))
    with pytest.raises(InputError, match="a gateway is using it"):
        open_store(tmp_path, postgres_url)


def test_an_absent_server_is_named(tmp_path, unused_port):
    with pytest.raises(VerdigrisError, match=f"127.0.0.1:{unused_port}/state: cannot open it"):
        open_store(tmp_path, f"postgresql://me@127.0.0.1:{unused_port}/state")


@pytest.mark.parametrize(
    "url", ["postgresql://me:hunter2@db/state", "postgresql://db/state?password=hunter2"]
)
def test_a_password_is_kept_out_of_the_settings_and_the_message(url):
    with pytest.raises(InputError, match="PGPASSWORD") as refusal:
        load_settings(None, [f"database={url}"])
    assert "hunter2" not in str(refusal.value)


def test_a_database_that_came_back_empty_is_not_taken_for_a_new_one(tmp_path, postgres_url):
    store = open_store(tmp_path, postgres_url)
    store.begin_cycle("base", ModelVersion(base_hash="base"))
    (tmp_path / "cycles" / "1").mkdir(parents=True)
    assert open_store(tmp_path, postgres_url).cycles()
    with store.engine.begin() as connection:
        connection.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    for _ in range(2):
        with pytest.raises(InputError, match="is empty"):
            open_store(tmp_path, postgres_url)
    (tmp_path / "database.txt").unlink()
    assert open_store(tmp_path, postgres_url).cycles() == open_store(tmp_path, postgres_url).cycles() == []


def test_state_does_not_move_from_under_a_cycle(tmp_path, postgres_url):
    used(open_store(tmp_path, None))
    with cycle_lock(tmp_path), pytest.raises(BusyError):
        open_store(tmp_path, postgres_url)
    assert open_store(tmp_path, None).serving().version == FIRST


def test_a_lost_file_is_not_taken_for_a_new_one(tmp_path):
    mark_format(tmp_path)
    (tmp_path / "cycles" / "1").mkdir(parents=True)
    assert has_store(tmp_path, None)
    with pytest.raises(InputError, match="it is gone"):
        open_store(tmp_path, None)
    assert not (tmp_path / "state.db").exists()
