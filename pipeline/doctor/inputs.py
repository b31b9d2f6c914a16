"""The logs, pair files, suites and custom checks, each through the reader that a cycle uses."""

import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from itertools import islice
from pathlib import Path

from rich.filesize import decimal

from ...core.errors import InputError
from ...core.fields import Fields
from ...core.settings.pairs import LogSettings
from ...core.settings.root import Settings
from ...data.checks.custom import CustomCheck
from ...data.readers.paths import find_files
from ...data.readers.set_aside import SetAside
from ...data.suites.suites import LOGS, Suites
from .findings import Check, Note

Reader = Callable[[Sequence[str], LogSettings, SetAside, Fields], Iterator[object]]
_RECORDS_READ = 2000
_MOST_BYTES_COUNTED = 10**7


def check_records(paths: Sequence[str], read: Reader, settings: Settings) -> Check:
    files, set_aside = find_files(paths), SetAside()
    for file in files:
        file.open("rb").close()
    count = sum(1 for _ in islice(read(paths, settings.logs, set_aside, settings.fields), _RECORDS_READ))
    found = f"{len(files):,} file{'s' * (len(files) > 1)} of {decimal(_size(files))}"
    if not count:
        yield Note("warning", f"{found}, with no records yet. Check the paths.")
    else:
        yield Note(
            "ok", f"{found}. {'The first' if count == _RECORDS_READ else 'All'} {count:,} records read well."
        )
    if set_aside.count:
        yield Note("warning", set_aside.summary(shown=3))


def check_suites(settings: Settings, field: str) -> Check:
    if not settings.suites:
        yield Note("warning", "There is none, so no cycle can judge a GREEN. Add one under suites.")
        return
    from huggingface_hub.errors import LocalEntryNotFoundError

    from ..judging import gate_reach

    with _hub_offline():
        try:
            suites = Suites(settings, field=field)
        except InputError as error:
            if not _is_caused_by(error, LocalEntryNotFoundError):
                raise
            yield Note("ok", "Problems were not counted, since the first cycle fetches a suite from the hub.")
            return
        logs = settings.logs.paths if any(suite.source == LOGS for suite in settings.suites) else ()
        if (size := _size([*suites.files(), *find_files(logs)])) > _MOST_BYTES_COUNTED:
            yield Note("ok", f"Found. Problems were not counted, since that would read {decimal(size)}.")
            return
        suites.require_evaluation()
    tasks, least = suites.tasks("evaluation"), settings.gate.min_problems
    if (problems := len({task.problem or task.id for task in tasks})) < least:
        yield Note(
            "broken",
            f"The gate has {problems:,} problems, and promotes nothing on fewer than {least:,}. Raise a "
            "suite's evaluation, or add tasks or logs.",
        )
    else:
        yield Note("ok", gate_reach(tasks, settings.gate, settings.fields))


def check_custom(address: str) -> Check:
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with redirect_stdout(sys.stderr):  # What it prints as it loads is no finding.
            CustomCheck(address)
    finally:
        sys.dont_write_bytecode = before
    yield Note("ok", f"{address} loads.")


@contextmanager
def _hub_offline() -> Generator[None]:
    """Or a suite that is named by its hub name would be downloaded."""
    from huggingface_hub import constants

    before, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
    try:
        yield
    finally:
        constants.HF_HUB_OFFLINE = before


def _is_caused_by(error: BaseException | None, kind: type[Exception]) -> bool:
    return error is not None and (isinstance(error, kind) or _is_caused_by(error.__cause__, kind))


def _size(files: Sequence[Path]) -> int:
    return sum(file.stat().st_size for file in files)
