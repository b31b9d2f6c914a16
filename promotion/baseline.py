"""BLUE's per-item results, written once and checked whenever they are read.

The seal beside the results is written first, and the results appear last and whole. So a seal alone is
an unfinished write, which the next one replaces, and results without a seal are never ours.
"""

from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from ..core.errors import InputError
from ..core.files import read_record, read_records, staged, write_record, write_records
from ..core.hashing import path_digest
from ..core.records import ItemResult, Record

_WAY_OUT = "A baseline is never overwritten: move it away, or choose another path, to measure a new one."


class BaselineKey(Record):
    """Everything that BLUE's results depend on, each as a hash or a short string."""

    model: str
    suite: str
    checker: str
    decoding: str


class _Seal(Record):
    key: BaselineKey
    digest: str


def freeze_baseline(path: Path, key: BaselineKey, results: Sequence[ItemResult]) -> None:
    """Write the baseline. Freezing the same results again does nothing; any others are an error."""
    if not results:
        raise InputError(f"{path}: there are no results to freeze. Evaluate BLUE on at least one item.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(_beside(path, "lock")).acquire()
    except OSError as error:
        raise InputError(f"{path}: cannot write there ({error.strerror}). Choose another path.") from error
    with lock:
        frozen = load_baseline(path, key)
        if frozen is None:
            with staged(path) as draft:
                write_records(draft, results)
                write_record(_beside(path, "seal.json"), _Seal(key=key, digest=path_digest(draft)))
        elif frozen != list(results):
            raise InputError(f"{path}: other results are already frozen under this key. {_WAY_OUT}")


def load_baseline(path: Path, key: BaselineKey) -> list[ItemResult] | None:
    """The frozen results, or None if there are none yet."""
    if not path.exists():
        return None
    seal_path = _beside(path, "seal.json")
    if not seal_path.is_file():
        raise InputError(f"{path}: {seal_path.name} is missing, so this is no frozen baseline. {_WAY_OUT}")
    seal = read_record(seal_path, _Seal)
    now = key.model_dump()
    if changes := [f"{name} (was {was}, now {now[name]})" for name, was in seal.key if was != now[name]]:
        raise InputError(f"{path}: changed since the baseline was frozen: {'; '.join(changes)}. {_WAY_OUT}")
    if path_digest(path) != seal.digest:
        raise InputError(f"{path}: the results were edited after they were frozen. {_WAY_OUT}")
    return list(read_records(path, ItemResult))


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f"{path.name}.{suffix}")
