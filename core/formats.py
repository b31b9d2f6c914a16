"""The version of a workspace's files. Its database has a revision of its own."""

from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from .errors import InputError
from .files import read_record, write_record
from .records import Record

FORMAT = 1
"""Raise it when an earlier release would misread a file, or lose part of one by writing it again."""
MARK = "format.json"


class Mark(Record):
    """Every release reads this, so its keys never change."""

    format: int
    release: str


def release() -> str:
    from importlib.metadata import version

    return version("verdigris")


def too_new(place: object, found: str, known: str) -> InputError:
    return InputError(
        f"{place}: written by a newer Verdigris, in {found}. This is Verdigris {release()}, which reads up "
        f"to {known}. Upgrade it, or restore a backup from before the newer one ran."
    )


def stored_format(root: Path) -> int | None:
    """None for a new workspace, and for those of 0.1.0 and 0.2.0. One that is too new is refused."""
    try:
        mark = read_record(root / MARK, Mark)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except PermissionError as error:
        raise InputError(
            f"workspace {root}: {error.strerror}. Run as its owner, or choose another folder."
        ) from error
    except InputError as error:
        raise InputError(f"{error} Restore it, or delete it if no newer Verdigris has run here.") from error
    if mark.format > FORMAT:
        raise too_new(root, f"format {mark.format} (release {mark.release})", f"format {FORMAT}")
    return mark.format


def mark_format(root: Path) -> None:
    """A full or read-only disk is no reason not to read, and the next run tries again."""
    with suppress(OSError), FileLock(root / f"{MARK}.lock"):
        if stored_format(root) != FORMAT:  # Asked again, since a newer release may have been first.
            with suppress(InputError):
                write_record(root / MARK, Mark(format=FORMAT, release=release()))
