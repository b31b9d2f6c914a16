"""MLflow stores where artifacts are by absolute address, which a moved or copied workspace must correct."""

import sqlite3
from contextlib import closing
from pathlib import Path

_ADDRESSES = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def follow_move(root: Path) -> None:
    """Or prompts would be written to the old place, and those here would never be deleted."""
    here = (root.resolve() / "artifacts").as_uri()
    with closing(sqlite3.connect(root / "mlflow.db", timeout=60)) as database, database:
        elsewhere = database.execute(
            "SELECT DISTINCT artifact_location FROM experiments "
            "WHERE artifact_location LIKE 'file:%/artifacts' AND artifact_location != ?",
            [here],
        )
        for (old,) in elsewhere.fetchall():
            for table, column in _ADDRESSES:
                database.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column} || '/', :old || '/') = 1",
                    {"old": old, "here": here},
                )
