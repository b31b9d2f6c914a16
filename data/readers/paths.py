"""From files, globs and folders to a list of files."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from ...core.errors import InputError

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")


def format_suffix(path: Path) -> str:
    """`.csv` for `March.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz").removesuffix(".gzip")).suffix


def find_files(paths: Iterable[str | Path]) -> list[Path]:
    """In the order given, folders and globs sorted by name. A file that is named twice is listed once."""
    found: dict[Path, Path] = {}
    for given in paths:
        for file in _files_for(os.path.expanduser(given)):  # noqa: PTH111 (Path raises on an unknown user)
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _files_for(given: str) -> list[Path]:
    # A real name wins over a pattern, so that `run[1].jsonl` can be read.
    matches = [given] if os.path.exists(given) else sorted(glob.glob(given, recursive=True))  # noqa: PTH110, PTH207
    if not matches:
        raise InputError(f"{given}: no such file or folder. Check the path.")
    files: list[Path] = []
    for match in map(Path, matches):
        if match.is_dir():
            files += sorted(file for file in match.rglob("*") if _is_data(file, match))
        elif match.is_file():
            files.append(match)
        else:
            raise InputError(
                f"{match}: not a regular file, and inputs are read twice. Save it to a file first."
            )
    if not files:
        raise InputError(
            f"{given}: no {', '.join(SUFFIXES)} files in this folder. Name the files themselves."
        )
    return files


def _is_data(file: Path, folder: Path) -> bool:
    hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
    return not hidden and format_suffix(file) in SUFFIXES and file.is_file()
