"""The workspace's own MLflow database, made or brought up to the installed MLflow's schema."""

import sqlite3
import zlib
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory


def migrate(path: Path) -> None:
    """On a copy: a kill between MLflow's migrations would leave a database that it can never open again."""
    import mlflow.db

    stamp = zlib.crc32(mlflow.__version__.encode()) >> 1
    with closing(sqlite3.connect(path, timeout=60)) as database:
        if database.execute("PRAGMA user_version").fetchone() == (stamp,):
            return
        with (
            TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
            closing(sqlite3.connect(draft := Path(scratch, path.name))) as copy,
        ):
            database.backup(copy)
            mlflow.db.commands.main(["upgrade", f"sqlite:///{draft}"], standalone_mode=False)
            copy.execute(f"PRAGMA user_version = {stamp}")
            copy.backup(database)  # One transaction, which also reaches a dashboard that has the file open.
