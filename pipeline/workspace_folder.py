"""A workspace on disk: its paths, its store, who may enter it, and room for when the disk is full."""

import os
import shutil
import stat
import time
from collections.abc import Generator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from ..core.cycle_lock import cycle_lock
from ..core.errors import InputError, VerdigrisError
from ..core.files import leftovers, staged
from ..core.formats import FORMAT, mark_format, stored_format
from ..core.prompts import weights_of
from ..core.records import ModelVersion
from ..core.relocation import has_store, open_store
from ..core.settings.root import Settings
from ..core.store import Store
from ..inference.adapter_files import adapter_hash

_RESERVE_BYTES = 2**21
_LONGEST_WRITE_SECONDS = 600
# All that a workspace can hold before it is marked.
_OWN_NAMES = (
    *("state.db*", "database.txt", "cycles", "adapters", "baselines", "goals", "admin.token"),
    *("mlflow.db*", "mlflow-refresh", "artifacts", "tracked*", "forgotten.txt"),
    *("reserve", "replies", "running", "schedule.json", "*.lock", ".*.partial", "lost+found"),
)


class WorkspaceFolder:
    def __init__(self, settings: Settings, field: str = "general") -> None:
        """One that a newer release wrote is refused here, before anything reads or changes it."""
        self.settings, self.field = settings, field
        self.root = settings.workspace.expanduser()
        self.format = stored_format(self.root)

    @property
    def exists(self) -> bool:
        return has_store(self.root, self.settings.database)

    @cached_property
    def store(self) -> Store:
        try:
            self.root.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"workspace {self.root}: {error.strerror}. Choose another folder.") from error
        if shutil.disk_usage(self.root).free < _RESERVE_BYTES // 2:
            self.release_reserve()
        store = open_store(self.root, self.settings.database)
        if self.format != FORMAT:
            self._keep_others_out()
            mark_format(self.root)
        return store.of_field(self.field)

    def _keep_others_out(self) -> None:
        """Of a folder that was there, unless it has other uses. A group that may write was let in by hand."""
        with suppress(OSError):  # Only its owner can, and only on a disk that takes changes.
            if all(any(map(entry.match, _OWN_NAMES)) for entry in self.root.iterdir()):
                mode = stat.S_IMODE(self.root.stat().st_mode) & ~stat.S_IRWXO
                self.root.chmod(mode if mode & stat.S_IWGRP else mode & ~stat.S_IRWXG)

    @contextmanager
    def locked(self) -> Generator[None]:
        """Keep cycles out."""
        _ = self.store  # Makes the folder.
        with cycle_lock(self.root):
            stored_format(self.root)  # A newer release may have run since this process began.
            yield

    def keep_reserve(self) -> None:
        """Room that is given up when the disk is full. Without any, SQLite cannot even be read."""
        if not (self.root / "reserve").exists():
            with staged(self.root / "reserve") as draft:
                draft.write_bytes(os.urandom(_RESERVE_BYTES))  # No file system can compress these.

    def release_reserve(self) -> None:
        with suppress(OSError):  # A read-only disk has no free room either.
            (self.root / "reserve").unlink()

    def leftovers(self) -> list[Path]:
        """Half-written files of runs that were killed. Only under the lock is none of them being written."""
        found = [path for name in ("cycles", "adapters", "baselines") for path in leftovers(self.root / name)]
        # The scheduler and the gateway write beside those folders, and take no lock.
        settled = time.time() - _LONGEST_WRITE_SECONDS
        return found + [path for path in leftovers(self.root, deep=False) if path.stat().st_mtime < settled]

    def cycle_folder(self, number: int) -> Path:
        return self.root / "cycles" / str(number)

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
