"""Opening the store's database, SQLite or PostgreSQL, and migrating it when it is behind."""

import sqlite3
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import DatabaseError

from .errors import InputError, VerdigrisError
from .tables import REVISION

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


def open_database(place: Path | str) -> Engine:
    """`place` is a SQLite file, or a PostgreSQL URL."""
    return _open_sqlite(place) if isinstance(place, Path) else _open_postgres(place)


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


def compact(engine: Engine) -> None:
    """After a deletion: SQLite's log holds old pages until it is emptied. PostgreSQL vacuums by itself."""
    if engine.dialect.name == "sqlite":
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def _open_sqlite(path: Path) -> Engine:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Parameters hold users' prompts, which do not belong in an error message.
    engine = create_engine(
        URL.create("sqlite", database=str(path)), connect_args={"timeout": 60}, hide_parameters=True
    )
    event.listen(engine, "connect", _erase_what_is_deleted)
    try:
        if _revision(engine) != REVISION:
            with FileLock(f"{path}.lock"):
                with engine.connect() as connection:  # So that readers never wait for the gateway's writes.
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                _migrate(engine, str(path))
    except DatabaseError as error:
        damaged = getattr(error.orig, "sqlite_errorname", "") in ("SQLITE_NOTADB", "SQLITE_CORRUPT")
        if damaged:
            raise InputError(f"{path}: cannot open it ({error.orig}). Restore it from a backup.") from error
        raise VerdigrisError(f"{path}: cannot open it ({error.orig}). Check its disk and rights.") from error
    return engine


def _erase_what_is_deleted(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA secure_delete = ON")


def _open_postgres(url: str) -> Engine:
    try:
        engine = create_engine(
            make_url(url).set(drivername="postgresql+psycopg"),
            connect_args=_PATIENCE,
            pool_pre_ping=True,
            hide_parameters=True,
        )
        if _revision(engine) != REVISION:
            _migrate(engine, url)
    except ImportError as error:
        raise InputError("database: PostgreSQL needs its driver. Install the postgres extra.") from error
    except DatabaseError as error:
        raise VerdigrisError(f"{url}: cannot open it ({str(error.orig).splitlines()[0]}).") from error
    return engine


def _revision(engine: Engine) -> str | None:
    # Asked directly: importing Alembic would double the start-up time of `status`.
    with engine.connect() as connection:
        if not inspect(connection).has_table("alembic_version"):
            return None
        return connection.scalar(text("SELECT version_num FROM alembic_version"))


def _migrate(engine: Engine, place: str) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config()
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    with writing(engine) as connection:  # A migration happens whole or not at all, and once.
        config.attributes["connection"] = connection
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise InputError(
                f"{place}: written by a newer Verdigris ({error}). Upgrade to open it."
            ) from error
