"""Where a workspace's store is. Naming a PostgreSQL database moves the state there, whole and once."""

from pathlib import Path

from filelock import FileLock
from sqlalchemy import Connection, Table, func, insert, select

from .cycle_lock import cycle_lock
from .database import writing
from .errors import InputError
from .files import write_text
from .formats import MARK
from .store import Store
from .tables import metadata
from .traffic import Traffic

_FILE = "state.db"
_SIGNPOST = "database.txt"
_ROWS_AT_ONCE = 2000


def has_store(root: Path, database: str | None) -> bool:
    return bool(database) or (root / _FILE).exists() or (root / _SIGNPOST).exists() or _was_used(root)


def store_place(root: Path, database: str | None) -> Path | str:
    """Never an empty store in place of a used one: that would put the bare base back in service."""
    if database:
        return database
    if earlier := _earlier_database(root):
        raise InputError(f"{root}: its state is in {earlier}. Set database to that.")
    if _was_used(root) and not (root / _FILE).exists():
        raise InputError(
            f"{root / _FILE}: it is gone, and with it the record of what serves. Restore it from a backup, "
            "or choose another workspace."
        )
    return root / _FILE


def open_store(root: Path, database: str | None) -> Store:
    place, signpost = store_place(root, database), root / _SIGNPOST
    if isinstance(place, Path):
        return Store(place)
    if _earlier_database(root) != place:
        with FileLock(f"{signpost}.lock"):
            return _adopt(root, place)
    store = Store(place)
    require_state(root, place, store)
    return store


def require_state(root: Path, database: str, store: Store | None) -> None:
    """Refuse an empty database in place of the one that was used. With no `store`, it has no tables yet."""
    earlier = _earlier_database(root)
    if earlier == database and _has_cycles(root):
        fault = f"though it held the state of {root}. Restore it from a backup"
    elif earlier not in (None, database) and not (root / _FILE).exists():
        fault = f"and the state of {root} is in {earlier}. Copy it with pg_dump"
    else:
        return
    if store is None or _is_empty(store):
        raise InputError(
            f"database: {database} is empty, {fault}, or delete {root / _SIGNPOST} to start afresh."
        )


def _earlier_database(root: Path) -> str | None:
    signpost = root / _SIGNPOST
    return signpost.read_text(encoding="utf-8").strip() if signpost.exists() else None


def _has_cycles(root: Path) -> bool:
    return (root / "cycles").exists()


def _was_used(root: Path) -> bool:
    return (root / MARK).exists() and _has_cycles(root)


def _adopt(root: Path, database: str) -> Store:
    file = root / _FILE
    source = Store(file) if file.exists() else None  # First, so that its refusal leaves the other untouched.
    store = Store(database)
    if source:
        with cycle_lock(root):  # A running cycle would go on writing to the deleted file.
            _move(source, file, store)
    else:
        require_state(root, database, store)
    if _has_cycles(root) and _is_empty(store):  # So that the next run does not take it for lost.
        store.note("afresh", "An empty database was named for a used workspace.", "operator")
    write_text(root / _SIGNPOST, database + "\n")
    return store


def _move(source: Store, file: Path, target: Store) -> None:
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
