"""Where things that can be made again are kept: converted checkpoints, hashes, reference scores."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_path(*parts: str) -> Path:
    return Path(os.environ.get("VERDIGRIS_CACHE") or user_cache_path("verdigris"), *parts)
