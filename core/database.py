"""Opening the store's database, and migrating it when it is behind."""

from pathlib import Path

from filelock import FileLock
from sqlalchemy import URL, Engine, create_engine, inspect, text
from sqlalchemy.exc import DatabaseError

from .errors import InputError
from .tables import REVISION


def open_database(path: Path) -> Engine:
    path.parent.mkdir(parents=True, exist_ok=True)
    engine = create_engine(URL.create("sqlite", database=str(path)), connect_args={"timeout": 60})
    try:
        revision = _revision(engine)
    except DatabaseError as error:
        raise InputError(f"{path}: cannot open it ({error.orig}). Restore it from a backup.") from error
    if revision != REVISION:
        with FileLock(f"{path}.lock"):
            _migrate(engine, path)
    return engine


def _revision(engine: Engine) -> str | None:
    # Asked directly: importing Alembic would double the start-up time of `status`.
    with engine.connect() as connection:
        if not inspect(connection).has_table("alembic_version"):
            return None
        return connection.scalar(text("SELECT version_num FROM alembic_version"))


def _migrate(engine: Engine, path: Path) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config()
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    with engine.begin() as connection:
        # sqlite3 opens no transaction for DDL, and a migration must happen whole or not at all.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        config.attributes["connection"] = connection
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise InputError(
                f"{path}: written by a newer Verdigris ({error}). Upgrade to open it."
            ) from error
