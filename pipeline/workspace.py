"""One model's state on disk, and the parts that the phases share. Heavy parts load when first used."""

import gc
import os
import shutil
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from filelock import FileLock, Timeout

from ..core.errors import InputError, VerdigrisError
from ..core.files import leftovers, staged
from ..core.prompts import weights_of
from ..core.records import ModelVersion, Question, Reply, Task
from ..core.relocation import has_store, open_store
from ..core.settings.root import Settings
from ..core.store import Store
from ..inference.adapter_files import adapter_hash

if TYPE_CHECKING:
    from ..data.checks.checker import Checker
    from ..data.suites.suites import Suites
    from ..inference.checkpoint import Checkpoint
    from ..inference.model import LocalModel
    from .unattended.meter import Meter

_Asked = TypeVar("_Asked", bound=Question)
_RESERVE_BYTES = 2**21
_LONGEST_WRITE_SECONDS = 600


class BusyError(VerdigrisError):
    """Another process holds the workspace, so nothing was begun."""


class Workspace:
    def __init__(self, settings: Settings, field: str = "general") -> None:
        """With a specialist's `field`, its store, suites and logs are that field's alone."""
        self.settings, self.field = settings, field
        self.root = settings.workspace.expanduser()
        self.meter: Meter | None = None
        """Set while a cycle runs under the daily budgets."""

    @property
    def exists(self) -> bool:
        return has_store(self.root, self.settings.database)

    @cached_property
    def store(self) -> Store:
        try:
            self.root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"workspace {self.root}: {error.strerror}. Choose another folder.") from error
        if shutil.disk_usage(self.root).free < _RESERVE_BYTES // 2:
            self.release_reserve()
        return open_store(self.root, self.settings.database).of_field(self.field)

    @cached_property
    def suites(self) -> "Suites":
        from ..data.suites.suites import Suites

        return Suites(self.settings, field=self.field)

    @cached_property
    def checker(self) -> "Checker":
        from ..data.checks.checker import Checker

        return Checker(self.settings.checks, self.settings.fields, self.store.engine)

    @cached_property
    def checkpoint(self) -> "Checkpoint":
        from ..inference.quantize import base_checkpoint

        return base_checkpoint(self.settings.model)

    @cached_property
    def model(self) -> "LocalModel":
        from ..inference.model import LocalModel

        return LocalModel(self.checkpoint, self.settings.model)

    @cached_property
    def precision(self) -> str:
        """As resolved here: "auto" means another format on another machine."""
        from ..inference.precision import choose_device, choose_dtype

        model = self.settings.model
        return f"{str(choose_dtype(model)).removeprefix('torch.')} on {choose_device(model).type}"

    @property
    def decoding(self) -> str:
        """The settings that can change an answer."""
        return f"max_new_tokens={self.settings.decoding.max_new_tokens}, {self.precision}"

    def release_model(self) -> None:
        """Make room for another model or process. It loads again when it is next used."""
        if vars(self).pop("model", None):
            import torch

            gc.collect()
            torch.cuda.empty_cache()

    def keep_reserve(self) -> None:
        """Room that is given up when the disk is full. Without any, SQLite cannot even be read."""
        if not (self.root / "reserve").exists():
            with staged(self.root / "reserve") as draft:
                draft.write_bytes(os.urandom(_RESERVE_BYTES))  # No file system can compress these.

    def release_reserve(self) -> None:
        (self.root / "reserve").unlink(missing_ok=True)

    def leftovers(self) -> list[Path]:
        """Half-written files of runs that were killed. Only under the lock is none of them being written."""
        found = [path for name in ("cycles", "adapters", "baselines") for path in leftovers(self.root / name)]
        # The scheduler and the gateway write beside those folders, and take no lock.
        settled = time.time() - _LONGEST_WRITE_SECONDS
        return found + [path for path in leftovers(self.root, deep=False) if path.stat().st_mtime < settled]

    @contextmanager
    def locked(self) -> Generator[None]:
        """Keep cycles out. The system frees the lock if the process dies."""
        _ = self.store  # Makes the folder.
        try:
            lock = FileLock(self.root / "cycle.lock").acquire(timeout=0)
        except Timeout as error:
            raise BusyError(f"{self.root}: a cycle is running here. Wait for it to end.") from error
        with lock:
            yield

    @contextmanager
    def exclusive(self) -> Generator[None]:
        """Hold the workspace for one cycle."""
        with self.locked(), self.checker:
            yield

    def own(self, records: Iterable[_Asked]) -> Iterator[_Asked]:
        """Those of its field. The general model learns from every field."""
        return (each for each in records if self.store.field in ("general", each.field))

    def cycle_folder(self, number: int) -> Path:
        return self.root / "cycles" / str(number)

    def blue(self) -> ModelVersion:
        serving = self.store.serving()
        if serving and serving.version.base_hash != self.checkpoint.hash:
            raise InputError(
                f"model.base: {self.checkpoint.name} is not the base that BLUE ({serving.version.name}) was "
                "trained on. Restore the setting, or give the new base a workspace of its own."
            )
        return serving.version if serving else ModelVersion(base_hash=self.checkpoint.hash)

    def adapter_folder(self, version: ModelVersion) -> Path:
        """Named by content, so that no version is ever replaced by another."""
        return self.root / "adapters" / weights_of(version).name

    def verified_adapter(self, version: ModelVersion) -> Path | None:
        """None for the bare base."""
        folder = self.adapter_folder(version) if version.adapter_hash else None
        if folder and adapter_hash(folder) != version.adapter_hash:
            raise VerdigrisError(
                f"{folder}: changed since it was trained. Restore it from MLflow's artifacts."
            )
        return folder

    def ask(
        self, version: ModelVersion, tasks: Sequence[Task], label: str | None, temperature: float = 0.0
    ) -> list[Reply]:
        from ..serving.agent.prompt import prompted
        from .answering import ask_local

        if not tasks:
            return []
        adapter, tasks = self.verified_adapter(version), [prompted(task, version) for task in tasks]

        def answer(some: Sequence[Task]) -> list[Reply]:
            self.model.use(adapter)
            return ask_local(self.model, self.settings, some, label, temperature)

        return self.meter.ask(answer, tasks, version, label, temperature) if self.meter else answer(tasks)
