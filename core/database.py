"""Opening the store's database, SQLite or PostgreSQL, and taking turns to write to it."""

import sqlite3
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TypeVar

from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, inspect, make_url, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DatabaseError

from .errors import InputError, VerdigrisError
from .formats import too_new
from .tables import REVISION

T = TypeVar("T")

_WRITER_LOCK = int.from_bytes(b"verdigri")
_SILENT_WRITER_SECONDS = 60
"""A machine that freezes or dies while it holds the lock would otherwise keep it for hours."""
# Left to the system, a server that has vanished is waited for as long.
_PATIENCE = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
}
_LOCK_SECONDS = 60
_ITEMS_IN_A_TURN = 250
_LOOK_SECONDS = 0.1
"""SQLite keeps no queue for its lock. A writer that waits looks again at least this often."""


def open_database(place: Path | str) -> Engine:
    """`place` is a SQLite file, or a PostgreSQL URL. A database that is behind is migrated."""
    with _explaining(place):
        if isinstance(place, Path):
            place.parent.mkdir(parents=True, exist_ok=True)
        engine = _engine(place)
        if (found := _revision(engine, place)) != REVISION:
            _migrate(engine, place, is_new=found is None)
    return engine


def stored_revision(place: Path | str) -> str | None:
    """None for a missing file or an empty database. Nothing is created or migrated."""
    if isinstance(place, Path) and not place.exists():
        return None
    with _explaining(place):
        engine = _engine(place)
        try:
            return _revision(engine, place)
        finally:
            engine.dispose()


@contextmanager
def writing(engine: Engine) -> Generator[Connection]:
    """No other such transaction writes between what this one reads and what it writes."""
    with engine.begin() as connection:
        if engine.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            limit = f"set_config('idle_in_transaction_session_timeout', '{_SILENT_WRITER_SECONDS}s', true)"
            connection.exec_driver_sql(f"SELECT {limit}, pg_advisory_xact_lock({_WRITER_LOCK})")
        yield connection


def write_in_turns(
    engine: Engine, items: Iterable[T], write: Callable[[Connection, list[T]], object]
) -> None:
    """Long work in short transactions, with gaps in which a gateway's writes get the lock."""
    held = 0.0
    for batch in batches(items, _ITEMS_IN_A_TURN):
        time.sleep(min(held / 2, _LOOK_SECONDS))
        with writing(engine) as connection:
            began = time.monotonic()
            write(connection, batch)
        held = time.monotonic() - began


def batches(items: Iterable[T], size: int = 2000) -> Iterator[list[T]]:
    """By default, few enough for one statement."""
    items = iter(items)
    while batch := list(islice(items, size)):
        yield batch


def upsert(connection: Connection | Engine, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An insert that has the `on_conflict` methods."""
    return (postgresql if connection.dialect.name == "postgresql" else sqlite).insert(table)


def compact(engine: Engine) -> bool:
    """After a deletion, SQLite's log holds old pages until it is emptied. False if a reader prevented that.

    Emptying it keeps every writer out while it waits for readers, so each try waits only an instant.
    """
    if engine.dialect.name != "sqlite":
        return True
    deadline = time.monotonic() + _LOCK_SECONDS
    with engine.connect() as connection:
        connection.detach()  # So that no one else inherits its impatience.
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {1000 * _LOOK_SECONDS:.0f}")
        while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
            if time.monotonic() > deadline:
                return False
            time.sleep(3 * _LOOK_SECONDS)
    return True


def _engine(place: Path | str) -> Engine:
    # Parameters hold users' prompts, which do not belong in an error message.
    if isinstance(place, Path):
        url = URL.create("sqlite", database=str(place))
        engine = create_engine(url, connect_args={"timeout": _LOCK_SECONDS}, hide_parameters=True)
        event.listen(engine, "connect", _erase_what_is_deleted)
        return engine
    url = make_url(place).set(drivername="postgresql+psycopg")
    # SQLAlchemy lets these override the URL's own.
    patience = {name: value for name, value in _PATIENCE.items() if name not in url.query}
    try:
        return create_engine(url, connect_args=patience, pool_pre_ping=True, hide_parameters=True)
    except ImportError as error:
        raise InputError("database: PostgreSQL needs its driver. Install the postgres extra.") from error


def _erase_what_is_deleted(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA secure_delete = ON")


@contextmanager
def _explaining(place: Path | str) -> Generator[None]:
    try:
        yield
    except DatabaseError as error:
        fault = f"{place}: cannot open it ({str(error.orig).splitlines()[0]})."
        if getattr(error.orig, "sqlite_errorname", "") in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
            raise InputError(f"{fault} Restore it from a backup.") from error
        suspects = "its disk and rights" if isinstance(place, Path) else "the server and its password"
        raise VerdigrisError(f"{fault} Check {suspects}.") from error


def _revision(engine: Engine, place: Path | str) -> str | None:
    # Asked directly: importing Alembic would double the start-up time of `status`.
    with engine.connect() as connection:
        if not inspect(connection).has_table("alembic_version"):
            return None
        found = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if found and not (found.isdecimal() and int(found) <= int(REVISION)):
        raise too_new(place, f"database revision {found}", f"revision {REVISION}")
    return found


def _migrate(engine: Engine, place: Path | str, *, is_new: bool) -> None:
    from .progress import notice

    if not is_new:
        notice(f"Upgrading {place} to revision {REVISION}. A million stored calls take about a minute.")
    if isinstance(place, str):
        _upgrade(engine)
        return
    with FileLock(f"{place}.lock"):
        with engine.connect() as connection:  # So that readers never wait for the gateway's writes.
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        _upgrade(engine)
        compact(engine)  # The log has grown as large as the tables that changed.


def _upgrade(engine: Engine) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    with writing(engine) as connection:  # A migration happens whole or not at all, and once.
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
