"""BLUE's log-probabilities, computed once and kept by content hash across epochs, resumes and cycles."""

import json
from collections.abc import Callable, Sequence

from torch import Tensor

from ..core.cache import cache_path
from ..core.files import write_text
from .devices import Devices
from .examples import Example

Scores = dict[str, list[float]]


def reference_scores(
    examples: Sequence[Example],
    model_key: str,
    score: Callable[[Sequence[Example]], Tensor],
    devices: Devices,
) -> Scores:
    """Chosen's and rejected's log-probability under each example's key. The cache holds no text."""
    path = cache_path("reference", f"{model_key}.json")
    cached: Scores = json.loads(path.read_bytes()) if devices.rank == 0 and path.exists() else {}
    # Machines have caches of their own, and all must agree on what is left to score.
    known: Scores = devices.from_first(cached)
    if missing := {example.key: example for example in examples if example.key not in known}:
        known.update(zip(missing, score(list(missing.values())).tolist(), strict=True))
        if devices.rank == 0:
            write_text(path, json.dumps(known))
    return known
