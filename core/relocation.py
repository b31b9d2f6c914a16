"""Where a workspace's store is. Naming a PostgreSQL database moves the state there, whole and once."""

from pathlib import Path

from filelock import FileLock
from sqlalchemy import Connection, Table, func, insert, select

from .database import writing
from .errors import InputError
from .files import write_text
from .store import Store
from .tables import metadata
from .traffic import Traffic

_FILE = "state.db"
_SIGNPOST = "database.txt"
_ROWS_AT_ONCE = 2000


def has_store(root: Path, database: str | None) -> bool:
    return bool(database) or (root / _FILE).exists() or (root / _SIGNPOST).exists()


def open_store(root: Path, database: str | None) -> Store:
    """Never an empty store in place of a used one: that would put the bare base back in service."""
    file, signpost = root / _FILE, root / _SIGNPOST
    earlier = signpost.read_text(encoding="utf-8").strip() if signpost.exists() else None
    if database is None:
        if earlier:
            raise InputError(f"{root}: its state is in {earlier}. Set database to that.")
        return Store(file)
    store, has_cycles = Store(database), (root / "cycles").exists()
    if earlier == database and has_cycles and _is_empty(store):
        raise InputError(
            f"database: {database} is empty, though it held the state of {root}. Restore it from a backup, "
            f"or delete {signpost} to start afresh."
        )
    if earlier != database:
        with FileLock(f"{signpost}.lock"):
            if file.exists():
                _move(file, store)
            elif earlier and _is_empty(store):
                raise InputError(
                    f"database: {database} is empty, and the state of {root} is in {earlier}. Copy it "
                    f"with pg_dump, or delete {signpost} to start afresh."
                )
            if has_cycles and _is_empty(store):  # So that the next run does not take it for lost.
                store.note("afresh", "An empty database was named for a used workspace.", "operator")
            write_text(signpost, database + "\n")
    return store


def _move(file: Path, target: Store) -> None:
    source = Store(file)
    if Traffic(source).running():
        raise InputError(f"{file}: a gateway is using it. Stop that before the state moves to PostgreSQL.")
    with writing(source.engine) as old, writing(target.engine) as new:
        if not _is_empty(source) and not _is_empty(target):
            raise InputError(
                f"database: both it and {file} hold state. Name an empty one, or remove the file."
            )
        for table in metadata.sorted_tables:
            _copy(table, old, new)
    source.engine.dispose()
    file.unlink()  # A copy left behind would keep prompts past their deletion.


def _copy(table: Table, old: Connection, new: Connection) -> None:
    for rows in old.execute(select(table)).mappings().partitions(_ROWS_AT_ONCE):
        new.execute(insert(table), [dict(row) for row in rows])
    if (counter := table.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(table.name, counter.name)
        new.execute(select(func.setval(sequence, func.coalesce(func.max(counter), 0) + 1, False)))


def _is_empty(store: Store) -> bool:
    return not any(store.rows(select(table).limit(1)) for table in metadata.sorted_tables)
