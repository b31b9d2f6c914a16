"""Content hashes, which name versions and tell whether a phase's inputs have changed."""

import hashlib
import json
from pathlib import Path

from pydantic_core import to_jsonable_python


def digest(*values: object) -> str:
    """SHA-256 of records and plain data, whatever the order of their keys."""
    return hashlib.sha256(json.dumps(to_jsonable_python(values), sort_keys=True).encode()).hexdigest()


def path_digest(path: Path) -> str:
    """SHA-256 of a file, or of the names and contents of a folder's files."""
    if path.is_dir():
        return digest({child.name: path_digest(child) for child in path.iterdir()})
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
