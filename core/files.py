"""Our own files: each appears whole or not at all."""

import errno
import os
import shutil
import tempfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from .errors import InputError

R = TypeVar("R", bound=BaseModel)

_PARTIAL, _REPLACED = ".partial", ".replaced"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NEXT_TO_NOTHING = 2**16


@contextmanager
def staged(target: Path) -> Generator[Path]:
    """Yield a path to create a file or folder at. It replaces `target` only if the block succeeds."""
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise InputError(f"{target}: a device or a pipe cannot be written whole. Give the name of a file.")
    target = target.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=f".{target.name}.", suffix=_PARTIAL, dir=target.parent))
    except (PermissionError, FileExistsError, NotADirectoryError) as error:
        raise InputError(f"{target}: cannot write there ({error.strerror}). Choose another path.") from error
    try:
        draft = scratch / target.name
        yield draft
        if target.exists() and target.is_dir() != draft.is_dir():
            found = "folder" if target.is_dir() else "file"
            raise InputError(f"{target}: a {found} of that name is in the way. Choose another path.")
        _flush(draft)
        if target.exists():
            shutil.copymode(target, draft)  # What its owner made private stays so.
        if target.is_dir():
            target.rename(scratch / f"{target.name}{_REPLACED}")
        draft.replace(target)
        _flush_names(target.parent)
    except Exception as error:
        # torch and safetensors have errors of their own for this, and soon the draft's room is free again.
        if not is_disk_full(error) and shutil.disk_usage(scratch).free >= _NEXT_TO_NOTHING:
            raise
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(target)) from error
    finally:
        discard(scratch)


def leftovers(folder: Path, *, deep: bool = True) -> list[Path]:
    """What `staged` left below a folder when its process was killed."""
    found = set((folder.rglob if deep else folder.glob)(f".*{_PARTIAL}"))
    return sorted(path for path in found if path.is_dir() and found.isdisjoint(path.parents))


def discard(scratch: Path) -> None:
    """A folder that was moved aside, and never replaced, is put back first."""
    for old in scratch.glob(f"*{_REPLACED}"):
        target = scratch.with_name(old.stem)
        if scratch.name.startswith(f".{old.stem}.") and not target.exists():
            old.rename(target)
    shutil.rmtree(scratch)


def is_disk_full(error: BaseException | None) -> bool:
    """Whether that lies behind the error, in the system's words or a database's."""
    while error:
        if (
            getattr(error, "errno", None) in _NO_ROOM
            or getattr(error, "sqlite_errorname", None) in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")
            or getattr(error, "sqlstate", None) == "53100"
        ):
            return True
        error = error.__cause__
    return False


def _flush(path: Path) -> None:
    for file in filter(Path.is_file, [path, *path.rglob("*")]):
        with file.open("rb+") as handle:
            os.fsync(handle.fileno())


def _flush_names(folder: Path) -> None:
    """Or a power cut could keep the store's claim, and lose the file. Not every system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def require_new_file(out: Path, inputs: Iterable[Path]) -> None:
    if out.is_dir():
        raise InputError(f"{out}: this is a folder. Give --out the name of a file.")
    if out.exists() and any(out.samefile(file) for file in inputs):
        raise InputError(
            f"{out}: this is one of the inputs, and would be overwritten. Give --out another path."
        )


def write_text(path: Path, text: str) -> None:
    with staged(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_record(path: Path, record: BaseModel) -> None:
    write_text(path, record.model_dump_json(indent=2) + "\n")


def write_records(path: Path, records: Iterable[BaseModel]) -> int:
    """Write JSON Lines, and return how many."""
    count = 0
    with staged(path) as draft, draft.open("w", encoding="utf-8") as file:
        for record in records:
            file.write(record.model_dump_json(exclude_none=True) + "\n")
            count += 1
    return count


def read_record(path: Path, kind: type[R]) -> R:
    return _parse(path.read_bytes(), kind, str(path))


def read_records(path: Path, kind: type[R]) -> Iterator[R]:
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            yield _parse(line, kind, f"{path}, line {number}")


def _parse(text: bytes, kind: type[R], place: str) -> R:
    try:
        return kind.model_validate_json(text)
    except ValidationError as error:
        raise InputError(f"{place}: damaged {kind.__name__} record ({error.errors()[0]['msg']}).") from error
