"""Where things that can be made again are kept: converted checkpoints, hashes, reference scores."""

import os
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from .files import staged


def cache_path(*parts: str) -> Path:
    return Path(os.environ.get("VERDIGRIS_CACHE") or user_cache_path("verdigris"), *parts)


def cached_folder(*parts: str, make: Callable[[Path], None]) -> Path:
    """Of several processes that want the folder, one makes it and the others wait."""
    folder = cache_path(*parts)
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                with staged(folder) as draft:
                    make(draft)
    return folder
